"""Reading numbers from a table's text cells, for studies and audits alike."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from miaudit.arrays import Mask
from miaudit.data.columns import plain_text
from miaudit.errors import AuditError

MISSING = {"", "?", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
THOUSANDS_MARKS = {".": ",", ",": "."}  # by the decimal mark


@dataclass(frozen=True)
class Cells:
    """A table whose text is not yet interpreted, and what is known of how it writes its values."""

    frame: pd.DataFrame
    decimal: str | None = None
    separator: str = ","
    missing_markers: Collection[str] = ()
    """What stands for a missing value in the columns of numbers."""


class TextColumn:
    """A column of text, as its distinct `values` and each row's index into them, `codes`."""

    def __init__(self, column: pd.Series) -> None:
        self.name, self._lines = str(column.name), column.index
        self.codes, values = pd.factorize(column.astype("string").fillna(""))
        # A final full stop, as in UCI Adult's test file, does not make another value.
        values = [plain_text(value).removesuffix(".") for value in values]
        self.values = pd.Series(values, dtype="string")
        self.missing: Mask = self.values.isin(MISSING).to_numpy()
        self.present = self.values[~self.missing]

    @cached_property
    def digits(self) -> dict[str, pd.Series]:
        """For each decimal mark, the values as Python writes numbers, or NA where they are none."""
        values = self.values.replace(BOOLEANS) if self.present.isin(BOOLEANS).all() else self.values
        return {mark: _digits(values, mark) for mark in THOUSANDS_MARKS}

    def unreadable(self, *marks: str) -> Mask:
        """Mark the values that are not missing, and are numbers under none of the decimal marks."""
        return np.all([self.digits[mark].isna() for mark in marks], axis=0) & ~self.missing

    @cached_property
    def is_numeric(self) -> bool:
        """Whether numbers are the majority both of the cells and of the distinct values."""
        words = self.unreadable(".", ",")
        numbers = ~words & ~self.missing
        most_cells = numbers[self.codes].sum() > words[self.codes].sum()
        return bool(most_cells and numbers.sum() > words.sum())

    def numbers(self, mark: str) -> pd.Series:
        """Return the column as booleans, exact integers or floats, as its cells are written."""
        if self.unreadable(mark).any():
            raise AuditError(
                f"{self.first(self.unreadable(mark))} is not a number with '{mark}' as the decimal "
                "mark, as the others are. Correct it, or list the column under `drop` or, in a "
                "study, `categorical`."
            )
        digits, is_percent = self.digits[mark], self.values.str.endswith("%").to_numpy(bool)
        is_whole = digits.dropna().str.fullmatch(r"[+-]?\d{1,18}").all()
        if is_whole and len(self.present) and not is_percent.any():
            dtype = "boolean" if self.present.isin(["true", "false"]).all() else "Int64"
            numbers = pd.array([None if each is pd.NA else int(each) for each in digits], dtype)
        else:
            numbers = digits.fillna("nan").to_numpy(object).astype(float)
            numbers[is_percent] /= 100
        return pd.Series(numbers[self.codes], self._lines, name=self.name)

    def first(self, chosen: Mask) -> str:
        """Describe, for a message, the first cell that holds one of the chosen values."""
        row = chosen[self.codes].argmax()
        return f"row {self._lines[row]}, column '{self.name}': '{self.values[self.codes[row]]}'"


def read_numbers(columns: Collection[TextColumn], cells: Cells) -> dict[str, pd.Series]:
    """Return text columns of one table as numbers, all read with the same decimal mark."""
    mark = cells.decimal or _decimal_mark(columns, cells)
    return {column.name: column.numbers(mark) for column in columns}


def is_filled(column: pd.Series) -> Mask:
    """Mark the cells that are not blank."""
    if pd.api.types.is_numeric_dtype(column):
        return column.notna().to_numpy()
    return (column.astype("string").fillna("").str.strip() != "").to_numpy(bool)


def has_fractions(frame: pd.DataFrame) -> bool:
    """Return whether a column that is already numeric holds a fraction."""
    return any(cells.dtype.kind == "f" and (cells % 1 > 0).any() for _, cells in frame.items())


def _decimal_mark(columns: Collection[TextColumn], cells: Cells) -> str:
    """Return the mark under which more cells are numbers. Refuse a tie that changes a value."""
    faults = {
        mark: sum(int(column.unreadable(mark)[column.codes].sum()) for column in columns)
        for mark in THOUSANDS_MARKS
    }
    if faults["."] != faults[","]:
        return min(faults, key=faults.__getitem__)
    for column in columns:
        differ = (column.digits["."] != column.digits[","]).to_numpy(bool, na_value=False)
        if cells.separator == ",":  # such a file's points are decimal points
            differ = differ & column.values.str.contains(",").to_numpy(bool)
        if differ.any() and not has_fractions(cells.frame):
            raise AuditError(
                f"{column.first(differ)} can be read in two ways. Set `decimal` to '.' or ','."
            )
    return "."


def _digits(values: pd.Series, mark: str) -> pd.Series:
    """Remove currency signs and thousands marks, and give NA for a value that is no number."""
    thousands, point = f"[{THOUSANDS_MARKS[mark]} '’]", re.escape(mark)  # noqa: RUF001
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}})"
    number = rf"(?:[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?|[+-]?inf)"
    bare = values.str.replace("−", "-").str.replace(" ?[$€£¥%] ?", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # a spreadsheet's negative amount
    digits = bare.where(bare.str.fullmatch(number)).str.replace(thousands, "", regex=True)
    return digits.str.replace(mark, ".")
