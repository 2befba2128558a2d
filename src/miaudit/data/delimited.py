"""Users' CSV and TSV files, read into a frame of strings indexed by line number."""

import csv
from dataclasses import dataclass
from io import StringIO
from itertools import islice

import pandas as pd

from miaudit.config.data import TableFile
from miaudit.data.columns import find_column, plain_name
from miaudit.errors import AuditError

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50


@dataclass(frozen=True)
class _Line:
    number: int
    separator: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def read_delimited(file: TableFile) -> tuple[pd.DataFrame, str]:
    """The cells, and the separator."""
    try:
        text = StringIO(file.path.read_text(encoding=file.encoding))
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{file.path} is not text in the encoding {file.encoding} ({error}). Save it as CSV in "
            "UTF-8, or set `encoding`, for instance to cp1252 or utf-16."
        ) from error
    top = list(islice(text, MAX_LINES_ABOVE_HEADER))
    first = _first_line(top, file)
    names = list(file.columns) or [cell.strip() for cell in first.cells]
    # Blank lines stand in for the title, so that the parser's errors count lines as users do.
    text.seek(sum(map(len, top[: first.number - 1])))
    spare = len(names)  # a column for rows that end in a separator
    try:
        frame = pd.read_csv(
            StringIO("\n" * (first.number - 1) + text.read()),
            sep=first.separator,
            skiprows=first.number - 1,
            names=range(spare + 1),
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise AuditError(f"{file.path}: {str(error).rpartition('error: ')[2].strip()}") from error
    frame.index += first.number
    frame = frame.fillna("")
    if (overflow := frame.pop(spare).str.strip() != "").any():
        raise AuditError(
            f"{file.path}: line {overflow.idxmax()} has more than {spare} cells. Is there an "
            f"unquoted '{first.separator}' in a value?"
        )
    is_header = pd.concat(
        [frame[i].str.strip().str.lower() == name.lower() for i, name in enumerate(names)], axis=1
    ).all(axis=1)
    return frame[~is_header].set_axis(names, axis=1), first.separator


def _first_line(top: list[str], file: TableFile) -> _Line:
    """The header: the fullest line that names the label. Without one, the first whole record."""
    try:
        lines = [
            _Line(number, separator, _split(text, separator))
            for number, text in enumerate(top, start=1)
            for separator in SEPARATORS
        ]
    except csv.Error as error:
        raise AuditError(f"{file.path} is not a CSV file: {error}") from error
    lines = [line for line in lines if line.filled > 1]
    if not lines:
        raise AuditError(f"{file.path} has no columns separated by , ; | or tabs.")
    if file.columns:
        for line in lines:
            if len(line.cells) == len(file.columns):
                return line
        raise AuditError(f"{file.path} has no line of {len(file.columns)} cells, as `columns` has.")
    label = plain_name(file.label)
    headers = [line for line in lines if label in map(plain_name, line.cells)]
    header = max(headers or lines, key=lambda line: line.filled)
    try:
        find_column(file.label, header.cells, file.path)
    except AuditError as error:
        hint = "" if headers else ". If the file has no header, name its columns in `columns`."
        raise AuditError(f"{error}{hint}") from None
    return header


def _split(text: str, separator: str) -> list[str]:
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
