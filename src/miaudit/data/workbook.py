"""A sheet of an Excel workbook as CSV text, so that one reader serves both formats."""

import csv
import io
import warnings
from contextlib import closing, suppress
from datetime import datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from miaudit.config.data import TableFile
from miaudit.data.columns import plain_name
from miaudit.data.dataset import check_size
from miaudit.data.dialect import MAX_LINES_ABOVE_HEADER, first_line
from miaudit.errors import AuditError, unknown


def sheet_as_csv(file: TableFile) -> str:
    import openpyxl  # type: ignore[import-untyped]

    try:
        with ZipFile(file.path) as archive:
            check_size(file.path, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(file.path, read_only=True, data_only=True)) as book,
        ):
            return _as_csv(_chosen(book.worksheets, file), file)
    except (BadZipFile, ZlibError, ParseError, KeyError, ValueError) as error:
        raise AuditError(f"{file.path} is not a readable Excel file: {error}") from error


def _chosen(sheets: list[Any], file: TableFile) -> Any:
    """The sheet that the user names, or else the only one that holds a table with the label."""
    if file.sheet:
        for sheet in sheets:
            if plain_name(sheet.title) == plain_name(file.sheet):
                return sheet
        raise AuditError(f"{file.path}: {unknown('sheet', file.sheet, (s.title for s in sheets))}")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tables = []
    for sheet in visible:
        top = _as_csv(sheet, file, MAX_LINES_ABOVE_HEADER).splitlines(keepends=True)
        with suppress(AuditError):
            first_line(top, file)
            tables.append(sheet)
    if len(candidates := tables or visible) == 1:
        return candidates[0]
    raise AuditError(
        f"{file.path}: {len(tables) or 'none'} of its sheets have a column '{file.label}'. "
        f"Set `sheet` to one of: {', '.join(sheet.title for sheet in candidates)}."
    )


def _as_csv(sheet: Any, file: TableFile, rows: int | None = None) -> str:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in sheet.iter_rows(max_row=rows, values_only=True):
        # Excel stores a day as its midnight.
        writer.writerow(
            cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
            for cell in row
        )
        check_size(file.path, 4 * text.tell())
    return text.getvalue()
