"""Users' text tables, read into a frame indexed by line number.

Columns of plain numbers come as numbers, which is many times as fast. All others come as text.
"""

import csv
import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import islice, zip_longest
from typing import TextIO

import pandas as pd

from miaudit.config.data import TableFile
from miaudit.data.cells import Cells, has_fractions
from miaudit.data.dialect import MAX_LINES_ABOVE_HEADER, SPACES, Line, first_line
from miaudit.errors import AuditError

SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 2**18
GAPS = {"", "?", "NA", "NaN", "nan", "null"}
PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|inf)")
GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")  # a thousand, where commas are decimal

Opener = Callable[[], AbstractContextManager[TextIO]]


def read_delimited(open_text: Opener, file: TableFile, is_text: Callable[[str], bool]) -> Cells:
    """`is_text` tells by its name whether a column keeps its spelling, whatever it holds."""
    with open_text() as text:
        top = [*islice(text, MAX_LINES_ABOVE_HEADER + SAMPLE_LINES)]
        top += text.readlines(SAMPLE_CHARACTERS)
    try:
        first = first_line(top, file)
        rows = list(first.dialect.rows(top[first.number - bool(file.columns) :]))
    except csv.Error as error:
        raise AuditError(f"{file.path} is not a CSV file: {error}") from error
    names = list(file.columns) or [cell.strip() for cell in first.cells]
    sample = [set(map(str.strip, set(cells))) for cells in zip_longest(*rows, fillvalue="")]
    plain = {
        i: numbers
        for i, (name, cells) in enumerate(zip(names, sample, strict=False))
        if (numbers := cells - GAPS) and all(map(PLAIN_NUMBER.fullmatch, numbers))
        if not is_text(name)
    }
    if first.dialect.separator == SPACES:  # as text, the outer columns show a short row
        plain = {i: numbers for i, numbers in plain.items() if 0 < i < len(names) - 1}
    frame = _read(open_text, file, first, len(names), set(plain))
    if _points_may_group(plain, file) and has_fractions(frame):
        frame = _read(open_text, file, first, len(names), set())
    elif spelt := {i for i, numbers in plain.items() if _lost_spelling(frame[i], numbers)}:
        frame = _read(open_text, file, first, len(names), plain.keys() - spelt)
    _check_widths(frame, first, file)
    frame = _without_headers(frame.drop(columns=len(names)), names).set_axis(names, axis=1)
    markers = {marker for i in plain for marker in sample[i] & GAPS}
    return Cells(frame, file.decimal, first.dialect.separator, first.dialect.padded, markers)


def _read(
    open_text: Opener, file: TableFile, first: Line, width: int, plain: set[int]
) -> pd.DataFrame:
    """The frame has a spare column, for rows that end in a separator."""
    above = first.number - bool(file.columns)
    with open_text() as text:
        for _ in range(above):  # as lines, since a title may hold a stray quote
            text.readline()
        try:
            with warnings.catch_warnings(action="ignore"):
                frame = pd.read_csv(
                    text,
                    sep=first.dialect.separator,
                    quotechar=first.dialect.quote,
                    skipinitialspace=first.dialect.padded,
                    names=range(width + 1),
                    dtype={i: str for i in range(width + 1) if i not in plain},
                    dtype_backend="numpy_nullable",  # keeps integers exact beside gaps
                    float_precision="round_trip",
                    keep_default_na=False,
                    na_values=dict.fromkeys(plain, GAPS),
                    skip_blank_lines=False,
                )
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + above), cause)
            raise AuditError(f"{file.path}: {cause}") from error
    if not isinstance(frame.index, pd.RangeIndex):  # pandas took surplus cells for an index
        raise AuditError(f"{file.path}: line {above + 1} has more than {width} cells.")
    frame.index += above + 1
    return frame


def _points_may_group(plain: dict[int, set[str]], file: TableFile) -> bool:
    """Whether a point in the sampled numbers could mark thousands, as in 1.200."""
    fractions = (cell for numbers in plain.values() for cell in numbers if "." in cell)
    return file.decimal == "," or (
        not file.decimal and all(map(GROUPED_NUMBER.fullmatch, fractions))
    )


def _lost_spelling(column: pd.Series, sampled: set[str]) -> bool:
    """Whether a column that begins with plain numbers goes on with text or zero-padded codes."""
    if column.dtype.kind not in "iuf":
        return True
    width, *others = {len(cell) for cell in sampled}
    return (
        column.dtype.kind != "f" and not others and width > 1 and column.min() < 10 ** (width - 1)
    )


def _check_widths(frame: pd.DataFrame, first: Line, file: TableFile) -> None:
    """A row with a cell too many or too few would put values under the wrong columns."""
    width, separator = frame.shape[1] - 1, first.dialect.separator
    if (long := frame[width].fillna("").str.strip() != "").any():
        raise AuditError(
            f"{file.path}: line {long.idxmax()} has more than {width} cells. Is there an unquoted "
            f"'{' ' if separator == SPACES else separator}' in a value?"
        )
    if separator == SPACES:
        opens, closes = (frame[i].fillna("") != "" for i in (0, width - 1))
        if (short := opens & ~closes).any():
            raise AuditError(
                f"{file.path}: line {short.idxmax()} has fewer than {width} cells. Where spaces "
                "separate the cells, write a missing value as ?."
            )


def _without_headers(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Files that were joined repeat their header."""
    rows = frame.index
    for i, name in enumerate(names):
        if frame[i].dtype.kind in "iuf" and not PLAIN_NUMBER.fullmatch(name or "0"):
            return frame
        cells = frame.loc[rows, i].astype("string").fillna("")
        rows = rows[(cells.str.strip().str.lower() == name.lower()).to_numpy(bool)]
        if rows.empty:
            return frame
    return frame.drop(rows)
