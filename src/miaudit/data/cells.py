"""Deciding whether a column's cells are numbers or categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from miaudit.arrays import Floats, Ints, Mask
from miaudit.data.columns import plain
from miaudit.errors import AuditError

MISSING = {"", "?", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
DECIMAL_MARKS = {".": ",", ",": "."}  # each with the mark that then groups thousands


@dataclass(frozen=True)
class Cells:
    """A table's file before its text is interpreted, and how the file writes its values."""

    frame: pd.DataFrame
    decimal: str | None = None
    separator: str = ","
    padded: bool = False
    """Whether spaces around a cell are layout, and no part of the value."""
    gap_markers: Collection[str] = ()
    """What stands for a missing value in the columns of numbers."""


@dataclass(frozen=True)
class TextColumn:
    """A column of text, worked on through its distinct values."""

    name: str
    lines: Ints
    codes: Ints
    values: pd.Series

    @classmethod
    def of(cls, column: pd.Series) -> "TextColumn":
        codes, values = pd.factorize(column.astype("string").fillna(""))
        # A full stop after a word, as in UCI Adult's test file, makes no other category.
        tidy = pd.Series([plain(value).removesuffix(".") for value in values], dtype="string")
        return cls(str(column.name), column.index.to_numpy(), codes, tidy)

    @cached_property
    def missing(self) -> Mask:
        return self.values.isin(MISSING).to_numpy()

    @cached_property
    def readings(self) -> dict[str, Floats]:
        """The distinct values as numbers under each decimal mark; NaN where they are not."""
        values = self.values
        if values[~self.missing].isin(TRUTH).all():
            values = values.replace(TRUTH)
        return {mark: _numbers(values, mark) for mark in DECIMAL_MARKS}

    def unreadable(self, mark: str) -> Mask:
        return np.isnan(self.readings[mark]) & ~self.missing

    @cached_property
    def is_numeric(self) -> bool:
        """Whether numbers are most of both its cells and its distinct values."""
        words = self.unreadable(".") & self.unreadable(",")
        numbers = ~words & ~self.missing
        most_cells = numbers[self.codes].sum() > words[self.codes].sum()
        return bool(most_cells and numbers.sum() > words.sum())

    def numbers(self, mark: str) -> Floats:
        if self.unreadable(mark).any():
            raise AuditError(
                f"{self.first(self.unreadable(mark))} is not a number with '{mark}' as the decimal "
                "mark, as the others are. Correct it, or list the column under `categorical` or "
                "`drop`."
            )
        return self.readings[mark][self.codes]

    def first(self, chosen: Mask) -> str:
        """Where the first cell with one of the chosen values is, and what it holds."""
        row = chosen[self.codes].argmax()
        return f"row {self.lines[row]}, column '{self.name}': '{self.values[self.codes[row]]}'"


def has_fractions(frame: pd.DataFrame) -> bool:
    """Whether a column that is numbers already holds a fraction."""
    return any(cells.dtype.kind == "f" and (cells % 1 > 0).any() for _, cells in frame.items())


def decimal_mark(columns: Collection[TextColumn], cells: Cells) -> str:
    """The mark that the user gave, or else the one under which more numbers can be read."""
    if cells.decimal:
        return cells.decimal
    faults = {
        mark: sum(int(column.unreadable(mark)[column.codes].sum()) for column in columns)
        for mark in DECIMAL_MARKS
    }
    if faults["."] != faults[","]:
        return min(faults, key=faults.__getitem__)
    for column in columns:
        differ = np.abs(column.readings["."] - column.readings[","]) > 0
        if cells.separator == ",":  # such a file's points are decimal points
            differ &= column.values.str.contains(",").to_numpy(bool)
        if differ.any() and not has_fractions(cells.frame):
            raise AuditError(
                f"{column.first(differ)} can be read in two ways. Set `decimal` to '.' or ','."
            )
    return "."


def _numbers(values: pd.Series, mark: str) -> Floats:
    grouping = f"[{DECIMAL_MARKS[mark]} '’]"  # noqa: RUF001
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}})"
    point = re.escape(mark)
    number = rf"[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?|[+-]?inf"
    bare = values.str.replace("−", "-").str.replace(" ?[$€£¥%] ?", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # as accountants write a loss
    digits = bare.where(bare.str.fullmatch(f"(?:{number})")).str.replace(grouping, "", regex=True)
    numbers = digits.str.replace(mark, ".").fillna("nan").to_numpy(object).astype(float)
    return numbers / np.where(values.str.endswith("%").to_numpy(bool), 100, 1)
