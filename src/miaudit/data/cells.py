"""Deciding whether a column's cells are numbers or categories."""

import re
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


def parse_columns(
    frame: pd.DataFrame, label: str, categorical: set[str], mark: str | None, separator: str
) -> dict[str, Floats | TextColumn]:
    """Each column as numbers, NaN where missing, or as text."""
    texts = {
        name: TextColumn.of(column)
        for name, column in frame.items()
        if name in categorical or not pd.api.types.is_numeric_dtype(column)
    }
    numeric = {n: text for n, text in texts.items() if n not in categorical and text.is_numeric}
    mark = mark or _decimal_mark(list(numeric.values()), separator, frame)
    if label in numeric and numeric[label].unreadable(mark).any():
        del numeric[label]  # classes such as 1, 2, 3+
    parsed: dict[str, Floats | TextColumn] = {}
    for name, column in frame.items():
        if name in numeric:
            parsed[name] = numeric[name].numbers(mark)
        else:
            parsed[name] = texts[name] if name in texts else column.to_numpy(float, na_value=np.nan)
    return parsed


def has_fractions(frame: pd.DataFrame) -> bool:
    """Among the columns that are numbers already."""
    return any(cells.dtype.kind == "f" and (cells % 1 > 0).any() for _, cells in frame.items())


def _decimal_mark(columns: list[TextColumn], separator: str, frame: pd.DataFrame) -> str:
    """The mark under which more of a file's numbers can be read."""
    faults = {
        mark: sum(int(column.unreadable(mark)[column.codes].sum()) for column in columns)
        for mark in DECIMAL_MARKS
    }
    if faults["."] != faults[","]:
        return min(faults, key=faults.__getitem__)
    for column in columns:
        differ = np.abs(column.readings["."] - column.readings[","]) > 0
        if separator == ",":  # such a file's points are decimal points
            differ &= column.values.str.contains(",").to_numpy(bool)
        if differ.any() and not has_fractions(frame):
            raise AuditError(
                f"{column.first(differ)} can be read in two ways. Set `decimal` to '.' or ','."
            )
    return "."


def _numbers(values: pd.Series, mark: str) -> Floats:
    grouping = f"[{DECIMAL_MARKS[mark]} '’]"  # noqa: RUF001
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{2,3}})*{grouping}\d{{3}})"
    point = re.escape(mark)
    number = rf"[+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?"
    bare = values.str.replace("−", "-").str.replace(" ?[$€£¥%] ?", "", regex=True)
    bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # as accountants write a loss
    digits = bare.where(bare.str.fullmatch(number)).str.replace(grouping, "", regex=True)
    numbers = digits.str.replace(mark, ".").fillna("nan").to_numpy(object).astype(float)
    return numbers / np.where(values.str.endswith("%").to_numpy(bool), 100, 1)
