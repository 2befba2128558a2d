"""Giving a text file's columns the types of the data frame that was saved in it."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from miaudit.data.cells import MISSING, Cells, TextColumn, decimal_mark
from miaudit.data.columns import plain
from miaudit.data.spelling import ISO_DATE, match
from miaudit.models.base import Expectation
from miaudit.records.categories import known_values, names_column

log = logging.getLogger(__name__)

DURATION = r"-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?"
PANDAS_GAPS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"}
FLOATS_SAMPLED = 64
MOST_SLIPS = 3


def typed_columns(
    cells: Cells, names: Collection[str], expects: Expectation, dates: bool
) -> dict[str, pd.Series]:
    """The named columns. Without `dates`, dates stay text."""
    frame = cells.frame
    texts = {name: TextColumn.of(frame[name]) for name in names if frame[name].dtype.kind == "O"}
    known = {name: _known_categories(frame[name], expects) for name in texts}
    numeric = {
        name: text
        for name, text in texts.items()
        if not known[name] and _holds_numbers(text, expects)
    }
    mark = decimal_mark(numeric.values(), cells)
    typed = {}
    for name in names:
        column = frame[name]
        if name in numeric:
            column = _as_numbers(column, numeric[name], mark)
        elif name in texts:
            column = _with_gaps(column, known[name], cells)
            column = _as_dates(column) if dates and not known[name] else column
        typed[name] = column.astype(np.float32) if _was_float32(column) else column
    return typed


def _known_categories(column: pd.Series, expects: Expectation) -> list[Any]:
    """The model's categories, if it knows this column's cells as text."""
    known = [value for value in known_values(str(column.name), expects) if isinstance(value, str)]
    if not known:
        return []
    found = match(column[column.str.strip() != ""].dropna().unique(), known) >= 0
    # Categories that the model gives for no one column may be another column's.
    enough = (
        found.any() if names_column(str(column.name), expects) else 2 * found.sum() > len(found)
    )
    return known if enough else []


def _holds_numbers(text: TextColumn, expects: Expectation) -> bool:
    """Whether the model takes the column as numbers or booleans, rather than as codes."""
    words = text.values[~text.missing]
    if words.empty:  # only a model that says nothing of its columns may take "?" as a category
        return expects.numbers_only or bool(expects.categories) or not any(text.values)
    if not text.is_numeric:
        return False
    known = known_values(text.name, expects) if names_column(text.name, expects) else []
    knows_numbers = len(known) and not any(isinstance(value, str) for value in known)
    if expects.numbers_only or expects.wants_category_type or knows_numbers:
        return True
    if words.isin(["yes", "no"]).all():
        return False
    if (padded := text.values.str.fullmatch(r"0\d+(?:\.\d+)?").to_numpy(bool)).any():
        log.info("Codes with leading zeros stay text: %s", text.first(padded))
        return False
    stray = text.unreadable(".") & text.unreadable(",")
    # Where the model lists categories for other columns, a few words among numbers are slips.
    if stray.sum() > (MOST_SLIPS if expects.categories else 0):
        log.warning("The column stays text, because %s is no number", text.first(stray))
        return False
    return True


def _as_numbers(column: pd.Series, text: TextColumn, mark: str) -> pd.Series:
    numbers = pd.Series(text.numbers(mark), column.index, name=column.name)
    words = text.values[~text.missing]
    if words.empty:
        return numbers
    if words.isin(["true", "false"]).all():
        return numbers.astype("boolean")
    if words.str.fullmatch(r"[+-]?\d{1,18}").all():  # a float would round the longest
        exact = pd.array(
            [None if gap else int(v) for v, gap in zip(text.values, text.missing, strict=True)],
            "Int64",
        )
        return pd.Series(exact[text.codes], column.index, name=column.name)
    is_whole = ((numbers.abs() < 2**53) & (numbers % 1 == 0)).all()
    has_decimals = words.str.contains(rf"{re.escape(mark)}|e").any()
    return numbers.astype(int) if is_whole and not has_decimals else numbers


def _with_gaps(column: pd.Series, known: list[Any], cells: Cells) -> pd.Series:
    """A marker such as "NA" is a gap if the model lacks that category, or numbers use it so."""
    codes, values = pd.factorize(
        column.fillna("").str.strip() if cells.padded else column.fillna("")
    )
    if known:
        gaps = np.array([plain(value) in MISSING for value in values]) & (match(values, known) < 0)
    else:
        gaps = values.str.strip().isin(["", *cells.gap_markers])
        if markers := sorted(PANDAS_GAPS.intersection(values[~gaps])):
            log.warning(
                "In the column '%s', '%s' is taken as a category. If it means missing, leave those "
                "cells empty.",
                *(column.name, markers[0]),
            )
    words = np.where(gaps, np.nan, values.to_numpy(object))
    return pd.Series(words[codes], column.index, name=column.name)


def _as_dates(column: pd.Series) -> pd.Series:
    """Only the forms that pandas writes are read, since 01/02/2024 has two meanings."""
    values = pd.Series(column.dropna().unique(), dtype="string").str.strip()
    with suppress(ValueError):  # such as a thirteenth month
        if len(values) and values.str.fullmatch(ISO_DATE).all():
            log.info("The column '%s' is read as dates", column.name)
            offsets = values.str.extract(r"([+-]\d\d:\d\d)$")[0].nunique()
            return pd.to_datetime(column.str.strip(), format="ISO8601", utc=offsets > 1)
        if len(values) and values.str.fullmatch(DURATION).all():
            return pd.to_timedelta(column)
    return column


def _was_float32(column: pd.Series) -> bool:
    """Whether many long numbers each have just the digits that a float32 is written with."""
    if column.dtype.kind != "f":
        return False
    sample = column.iloc[:: 1 + len(column) // FLOATS_SAMPLED].dropna().to_numpy(float)
    with np.errstate(over="ignore"):
        if (sample.astype(np.float32).astype(str).astype(float) != sample).any():
            return False
    long = {number for number in sample if number % 1 and float(f"{number:.7g}") != number}
    return len(long) >= FLOATS_SAMPLED // 8
