"""Reading a text table into a frame that is indexed by line number.

pandas parses the columns that start with plain numbers, which is several times as fast as keeping
their text. All other columns stay text.
"""

import csv
import re
import warnings
from collections.abc import Callable, Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import pandas as pd

from miaudit.config.data import TableFile
from miaudit.data.cells import Cells, has_fractions
from miaudit.data.layout import ALIGNED, MAX_TITLE_LINES, Layout, find_layout
from miaudit.errors import AuditError

SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 2**18
MISSING_NUMBERS = {"", "?", "NA", "NaN", "nan", "null"}
PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|inf)")
POINT_MAY_MARK_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


def read_delimited(
    text: TextIO, file: TableFile, is_text: Callable[[str], bool], model_columns: Sequence[str]
) -> Cells:
    """Read a text table. `is_text` tells by its name whether a column must keep its spelling."""
    top = [*islice(text, MAX_TITLE_LINES + SAMPLE_LINES), *text.readlines(SAMPLE_CHARACTERS)]
    try:
        layout = find_layout(top, file, model_columns)
        sample = list(zip_longest(*layout.rows(top[layout.lines_above :]), fillvalue=""))
    except csv.Error as error:
        raise AuditError(f"{file.path} is not a CSV file: {error}") from error
    numeric, markers = {}, set()
    for i, (name, cells) in enumerate(zip(layout.names, sample, strict=False)):
        values = set(map(str.strip, set(cells)))
        numbers = values - MISSING_NUMBERS
        if numbers and all(map(PLAIN_NUMBER.fullmatch, numbers)) and not is_text(name):
            numeric[i] = numbers
            markers |= values & MISSING_NUMBERS
    if layout.separator == ALIGNED:  # only as text do the outer columns show a short row
        numeric = {i: each for i, each in numeric.items() if 0 < i < len(layout.names) - 1}
    frame = _parse(text, layout, numeric, file.path)
    if _points_may_mark_thousands(numeric.values(), file.decimal) and has_fractions(frame):
        frame = _parse(text, layout, (), file.path)
    elif codes := {i for i in numeric if _lost_spelling(frame[i], numeric[i])}:
        frame = _parse(text, layout, numeric.keys() - codes, file.path)
    _check_widths(frame, layout, file.path)
    frame = frame.iloc[:, :-1].drop(_repeated_headers(frame, layout.names))
    if layout.padded:
        frame = frame.apply(lambda cells: cells.str.strip() if cells.dtype.kind == "O" else cells)
    return Cells(frame.set_axis(layout.names, axis=1), file.decimal, layout.separator, markers)


def _parse(text: TextIO, layout: Layout, numeric: Collection[int], path: Path) -> pd.DataFrame:
    """Parse the records into numbered columns, with a spare one for a trailing separator."""
    above, columns = layout.lines_above, range(len(layout.names) + 1)
    text.seek(0)
    for _ in range(above):  # `skiprows` would take a stray quote in a title for an open cell
        text.readline()
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                text,
                sep=layout.separator,
                quotechar=layout.quote,
                skipinitialspace=layout.padded,
                names=columns,
                dtype={i: str for i in columns if i not in numeric},
                dtype_backend="numpy_nullable",  # keeps integers exact beside missing values
                float_precision="round_trip",
                keep_default_na=False,
                na_values=dict.fromkeys(numeric, MISSING_NUMBERS),
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + above), cause)
        raise AuditError(f"{path}: {cause}") from error
    if not isinstance(frame.index, pd.RangeIndex):  # pandas took surplus cells for an index
        raise AuditError(f"{path}: line {above + 1} has more than {len(layout.names)} cells.")
    return frame.set_axis(frame.index + above + 1)


def _points_may_mark_thousands(samples: Collection[set[str]], decimal: str | None) -> bool:
    """Return whether every point in the sampled numbers could be one like that of 1.200."""
    with_points = (cell for numbers in samples for cell in numbers if "." in cell)
    is_open = not decimal and all(map(POINT_MAY_MARK_THOUSANDS.fullmatch, with_points))
    return is_open or decimal == ","


def _lost_spelling(column: pd.Series, sample: set[str]) -> bool:
    """Return whether a column that starts with numbers goes on with text or zero-padded codes."""
    width, *other_widths = {len(cell) for cell in sample}
    if column.dtype.kind in "iu":
        return not other_widths and width > 1 and column.min() < 10 ** (width - 1)
    return column.dtype.kind != "f"


def _check_widths(frame: pd.DataFrame, layout: Layout, path: Path) -> None:
    """Refuse a row with a cell too many or too few, whose values would be in the wrong columns."""
    width, is_aligned = len(layout.names), layout.separator == ALIGNED
    if (long := frame[width].fillna("").str.strip() != "").any():
        raise AuditError(
            f"{path}: line {long.idxmax()} has more than {width} cells. Is there an unquoted "
            f"'{' ' if is_aligned else layout.separator}' in a value?"
        )
    if is_aligned:
        starts, ends = (frame[i].fillna("") != "" for i in (0, width - 1))
        if (short := starts & ~ends).any():
            raise AuditError(
                f"{path}: line {short.idxmax()} has fewer than {width} cells. Where spaces "
                "separate the cells, write a missing value as ?."
            )


def _repeated_headers(frame: pd.DataFrame, names: Sequence[str]) -> pd.Index:
    """Return the lines that repeat the header, as in files that were concatenated."""
    lines = frame.index
    for i, name in enumerate(names):
        could_hold_name = frame[i].dtype.kind == "O" or PLAIN_NUMBER.fullmatch(name or "0")
        if lines.empty or not could_hold_name:
            return lines[:0]
        cells = frame.loc[lines, i].astype("string").fillna("")
        lines = lines[(cells.str.strip().str.lower() == name.lower()).to_numpy(bool)]
    return lines
