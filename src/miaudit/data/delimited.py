"""Users' CSV and TSV files, read into a frame indexed by line number.

Columns of plain numbers come as numbers, which is many times as fast. All others come as text.
"""

import csv
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from miaudit.config.data import TableFile
from miaudit.data.cells import has_fractions
from miaudit.data.columns import find_column, plain_name
from miaudit.errors import AuditError

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
SAMPLE_LINES = 200
GAPS = ["", "?", "NA", "NaN", "nan", "null"]
PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?")
GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # a thousand, where commas are decimal


class NoHeaderError(AuditError):
    """No line names the label. `cells` are those of the likeliest header."""

    def __init__(self, message: str, cells: list[str]) -> None:
        super().__init__(message)
        self.cells = cells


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
        with file.path.open(encoding=file.encoding) as text:
            top = list(islice(text, MAX_LINES_ABOVE_HEADER + SAMPLE_LINES))
        first = _first_line(top[:MAX_LINES_ABOVE_HEADER], file)
        names = list(file.columns) or [cell.strip() for cell in first.cells]
        sample = list(_rows(top[first.number :], first.separator))
        plain, points_are_decimal = _plain_columns(sample, names, file)
        frame = _read(file, first, len(names), plain)
        if not points_are_decimal and has_fractions(frame):
            frame = _read(file, first, len(names), set())
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{file.path} is not text in the encoding {file.encoding} ({error}). Save it as CSV in "
            "UTF-8, or set `encoding`, for instance to cp1252 or utf-16."
        ) from error
    except csv.Error as error:
        raise AuditError(f"{file.path} is not a CSV file: {error}") from error
    if (overflow := frame.pop(len(names)).fillna("").str.strip() != "").any():
        raise AuditError(
            f"{file.path}: line {overflow.idxmax()} has more than {len(names)} cells. Is there an "
            f"unquoted '{first.separator}' in a value?"
        )
    return _without_headers(frame, names).set_axis(names, axis=1), first.separator


def _read(file: TableFile, first: _Line, width: int, plain: set[int]) -> pd.DataFrame:
    """With a spare column, for rows that end in a separator."""
    above = first.number - bool(file.columns)
    with file.path.open(encoding=file.encoding) as text:
        for _ in range(above):  # as lines, since a title may hold a stray quote
            text.readline()
        try:
            with warnings.catch_warnings(action="ignore"):
                frame = pd.read_csv(
                    text,
                    sep=first.separator,
                    names=range(width + 1),
                    dtype={i: str for i in range(width + 1) if i not in plain},
                    keep_default_na=False,
                    na_values=dict.fromkeys(plain, GAPS),
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + above), cause)
            raise AuditError(f"{file.path}: {cause}") from error
    if not isinstance(frame.index, pd.RangeIndex):  # pandas took surplus cells for an index
        raise AuditError(f"{file.path}: line {above + 1} has more than {width} cells.")
    frame.index += above + 1
    return frame


def _plain_columns(
    sample: list[list[str]], names: list[str], file: TableFile
) -> tuple[set[int], bool]:
    """Those whose first cells are plain numbers, and whether a point is surely decimal."""
    textual = {plain_name(name) for name in file.categorical}
    cells = {
        i: {row[i].strip() for row in sample if len(row) > i} - set(GAPS)
        for i, name in enumerate(names)
        if plain_name(name) not in textual
    }
    numbers = {i: own for i, own in cells.items() if own and all(map(PLAIN_NUMBER.fullmatch, own))}
    fractions = (cell for own in numbers.values() for cell in own if "." in cell)
    has_points = file.decimal != "," and not all(map(GROUPED_NUMBER.fullmatch, fractions))
    return set(numbers), has_points or file.decimal == "."


def _without_headers(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Files that were joined repeat theirs."""
    rows = frame.index
    for i, name in enumerate(names):
        cells = frame.loc[rows, i].astype("string").fillna("")
        rows = rows[(cells.str.strip().str.lower() == name.lower()).to_numpy(bool)]
        if rows.empty:
            return frame
    return frame.drop(rows)


def _first_line(top: list[str], file: TableFile) -> _Line:
    """The header: the fullest line that names the label. Without one, the first whole record."""
    lines = [
        _Line(number, separator, next(_rows([text], separator), []))
        for number, text in enumerate(top, start=1)
        for separator in SEPARATORS
    ]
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
        if headers:
            raise
        hint = "If the file has no header, name its columns in `columns`."
        raise NoHeaderError(f"{error}. {hint}", header.cells) from None
    return header


def _rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
