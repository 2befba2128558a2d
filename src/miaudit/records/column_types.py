"""Giving a text file's columns the types of the data frame that was saved in it."""

import logging
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from miaudit.data.cells import MISSING, Cells, TextColumn, is_filled, read_numbers
from miaudit.data.columns import plain_text
from miaudit.data.spelling import ISO_DATE, match
from miaudit.models.base import Expectation
from miaudit.records.categories import known_values, lists_categories

log = logging.getLogger(__name__)

DURATION = r"-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?"
PANDAS_MARKERS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"}
FLOATS_SAMPLED = 64
MAX_TYPOS = 3  # words in a column that is still taken to hold numbers


def typed_columns(
    cells: Cells,
    features: Collection[str],
    expects: Expectation,
    parse_dates: bool,
    always_numeric: Collection[str] = (),
) -> dict[str, pd.Series]:
    """Return the `features` as the model takes them, and `always_numeric` as numbers."""
    columns = {name: cells.frame[name] for name in features}
    texts = {name: column for name, column in columns.items() if column.dtype.kind == "O"}
    known = {name: _known_categories(column, expects) for name, column in texts.items()}
    unknown = (TextColumn(column) for name, column in texts.items() if not known[name])
    numeric = [text for text in unknown if _holds_numbers(text, expects)]
    numeric += [TextColumn(cells.frame[name]) for name in always_numeric]
    numbers = read_numbers(numeric, cells)
    for name in texts:
        if name not in numbers:
            column = _with_nan(texts[name], known[name], cells.missing_markers)
            columns[name] = _as_dates(column) if parse_dates and not known[name] else column
    return {
        name: column.astype(np.float32) if name in features and _was_float32(column) else column
        for name, column in (columns | numbers).items()
    }


def _known_categories(column: pd.Series, expects: Expectation) -> list[str]:
    """Return the model's categories for a column, if the model knows its cells as text."""
    name = str(column.name)
    known = [value for value in known_values(name, expects) if isinstance(value, str)]
    if not known:
        return []
    found = match(column[is_filled(column)].unique(), known) >= 0
    # Categories that the model does not tie to a column may belong to another one.
    enough = found.any() if lists_categories(name, expects) else 2 * found.sum() > len(found)
    return known if enough else []


def _holds_numbers(text: TextColumn, expects: Expectation) -> bool:
    """Return whether the model takes the column as numbers or booleans, rather than as codes."""
    if text.present.empty:  # only a model that says nothing of its columns may know "?"
        return expects.numbers_only or bool(expects.categories) or not any(text.values)
    if not text.is_numeric:
        return False
    known = known_values(text.name, expects) if lists_categories(text.name, expects) else []
    knows_numbers = len(known) and not any(isinstance(value, str) for value in known)
    if expects.numbers_only or expects.wants_category_type or knows_numbers:
        return True
    if text.present.isin(["yes", "no"]).all():
        return False
    if (padded := text.values.str.fullmatch(r"0\d+(?:\.\d+)?").to_numpy(bool)).any():
        log.info("Codes with leading zeros stay text: %s", text.first(padded))
        return False
    words = text.unreadable(".", ",")
    # Where the model lists categories for other columns, a few words among numbers are typos.
    if words.sum() > (MAX_TYPOS if expects.categories else 0):
        log.warning("The column stays text, because %s is no number", text.first(words))
        return False
    return True


def _with_nan(column: pd.Series, known: list[str], markers: Collection[str]) -> pd.Series:
    """Replace by NaN a marker that the model does not know, or else one that the numbers use."""
    codes, values = pd.factorize(column.fillna(""))
    if known:
        missing = values.map(plain_text).isin(MISSING) & (match(values, known) < 0)
    else:
        missing = values.str.strip().isin(["", *markers])
        if kept := PANDAS_MARKERS.intersection(values[~missing]):
            log.warning(
                f"In the column '{column.name}', '{min(kept)}' is taken as a category. If it "
                "means missing, leave those cells empty."
            )
    words = np.where(missing, np.nan, values.to_numpy(object))
    return pd.Series(words[codes], column.index, name=column.name)


def _as_dates(column: pd.Series) -> pd.Series:
    """Parse dates and durations as pandas writes them. Others stay text: 01/02 is ambiguous."""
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
    """Return whether many long numbers have just the digits that a float32 is written with."""
    if column.dtype.kind != "f":
        return False
    sample = column.iloc[:: 1 + len(column) // FLOATS_SAMPLED].dropna().to_numpy(float)
    with np.errstate(over="ignore"):
        if (sample.astype(np.float32).astype(str).astype(float) != sample).any():
            return False
    long = {each for each in sample if not each.is_integer() and float(f"{each:.7g}") != each}
    return len(long) >= FLOATS_SAMPLED // 8
