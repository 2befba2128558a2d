"""Converting a sheet of an Excel workbook to CSV text, so that one reader serves both formats."""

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
from miaudit.data.columns import find_column
from miaudit.data.dataset import check_size
from miaudit.data.layout import MAX_TITLE_LINES, find_layout
from miaudit.errors import AuditError


def sheet_as_csv(file: TableFile) -> io.StringIO:
    """Return the sheet that `file` names, or else the only visible one with the label's column."""
    import openpyxl  # type: ignore[import-untyped]

    try:
        with ZipFile(file.path) as archive:
            check_size(file.path, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(file.path, read_only=True, data_only=True)) as book,
        ):
            if not file.sheet:
                return _as_csv(_only_table(book.worksheets, file), file)
            return _as_csv(book[find_column(file.sheet, book.sheetnames, file.path, "sheet")], file)
    except (BadZipFile, ZlibError, ParseError, KeyError, ValueError) as error:
        raise AuditError(f"{file.path} is not a readable Excel file: {error}") from error


def _only_table(sheets: list[Any], file: TableFile) -> Any:
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    tables = []
    for sheet in visible:
        with suppress(AuditError):
            find_layout(list(_as_csv(sheet, file, MAX_TITLE_LINES)), file)
            tables.append(sheet)
    if len(choices := tables or visible) == 1:
        return choices[0]
    raise AuditError(
        f"{file.path}: {len(tables) or 'none'} of its sheets have a column '{file.label}'. "
        f"Set `sheet` to one of: {', '.join(sheet.title for sheet in choices)}."
    )


def _as_csv(sheet: Any, file: TableFile, rows: int | None = None) -> io.StringIO:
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
    text.seek(0)
    return text
