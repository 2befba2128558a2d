"""One column from several sources, with its categories as the model knows them.

A model silently takes any other spelling of a category, or another kind of gap, as unknown.
"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from miaudit.arrays import Array
from miaudit.data.columns import plain_name
from miaudit.data.spelling import AMBIGUOUS, ISO_DATE, as_text, match
from miaudit.errors import AuditError
from miaudit.models.base import Expectation

log = logging.getLogger(__name__)

NUMBER_OBJECTS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


def names_column(name: str, expects: Expectation) -> bool:
    """Whether the model gives categories for this very column."""
    return bool(_own_name(name, expects))


def known_values(name: str, expects: Expectation) -> Sequence[Any]:
    """The column's categories, or else those that the model gives for no one column."""
    return expects.categories.get(_own_name(name, expects), ())


def _own_name(name: str, expects: Expectation) -> str:
    if name in expects.categories or name in expects.columns:
        return name if name in expects.categories else ""
    return next((each for each in expects.categories if plain_name(each) == plain_name(name)), "")


def joined_column(parts: list[pd.Series], expects: Expectation) -> pd.Series:
    """The parts end to end. Equal values get one type, whichever format they came in."""
    name, first = str(parts[0].name), parts[0].dtype
    parts = _with_dates_alike(parts)
    words = [part.dropna() for part in parts if _has_words(part)]
    if words and expects.numbers_only:
        raise AuditError(
            f"The model takes numbers only, and the column '{name}' holds text such as "
            f"'{words[0].iloc[0]}'. Give the records as the model was trained on them, "
            "or leave the column out with --drop."
        )
    is_named = names_column(name, expects)
    known = list(known_values(name, expects)) if is_named or words else []
    if words and not is_named:  # the first source then stands in for the model
        known = [value for value in known if isinstance(value, str) or value is None]
        own = pd.unique(words[0].to_numpy(object))
        known = [*own[match(own, known) < 0], *known]
    if known:
        parts = [_respelled(part, known, bool(words)) for part in parts]
    if is_named:
        _warn_of_unknown(parts[0], known)
    filled = next((part for part in parts if part.notna().any()), parts[0])
    # A part with only gaps has no type of its own, and must not change that of the others.
    parts = [
        part if part.notna().any() or part.dtype == object else filled[:0].reindex(part.index)
        for part in parts
    ]
    joined = pd.concat(parts, ignore_index=True)
    if isinstance(first, pd.CategoricalDtype) and not (is_named and expects.wants_category_type):
        return _as_categorical(joined, first.categories, first.ordered)
    if expects.wants_category_type and (is_named or words):
        return _as_categorical(joined, known if is_named else [], False)
    if known and joined.dtype == object:
        return joined
    return _plain_type(joined, expects.numbers_only or expects.wants_category_type)


def _with_dates_alike(parts: list[pd.Series]) -> list[pd.Series]:
    """A file's dates take the type that another source has for them: text, or Python's dates."""
    others = [part for part in parts if part.dtype.kind != "M" and part.notna().any()]
    if not others or all(part.dtype.kind != "M" for part in parts):
        return parts
    if not all(part.dropna().astype(str).str.fullmatch(ISO_DATE).all() for part in others):
        raise AuditError(
            f"The column '{parts[0].name}' holds dates in one source and not in another. Write "
            "dates as 2024-01-31, and times as 2024-01-31 13:45:00."
        )

    def converted(part: pd.Series) -> pd.Series:
        return (part.dt.date if infer_dtype(others[0]) == "date" else part.astype(str)).where(
            part.notna()
        )

    return [converted(part) if part.dtype.kind == "M" else part for part in parts]


def _has_words(part: pd.Series) -> bool:
    values = part.cat.categories if isinstance(part.dtype, pd.CategoricalDtype) else part
    return values.dtype.kind == "O" and infer_dtype(values) == "string" and part.notna().any()


def _respelled(part: pd.Series, known: list[Any], is_text: bool) -> pd.Series:
    """The part with each value, and its gaps, as the model knows them."""
    gaps = [value for value in known if pd.isna(value)]
    known = [value for value in known if not pd.isna(value)]
    if part.dtype.kind == "f" and known and isinstance(known[0], np.float32):
        part = part.astype(np.float32)
    codes, found = pd.factorize(part)
    values = list(np.asarray(found) if found.dtype == np.float32 else found)
    places = match(values, known)
    if (unclear := places == AMBIGUOUS).any():
        log.warning(
            "In the column '%s', '%s' resembles a known category, but those differ in just such "
            "ways. It is left as it is.",
            *(part.name, values[unclear.argmax()]),
        )
    changed = [known[i] if i >= 0 else value for value, i in zip(values, places, strict=True)]
    if (is_text or (places >= 0).any()) and all(isinstance(value, str) for value in known):
        # One file may happen to hold only those categories that look like numbers.
        changed = [v if isinstance(v, str) else as_text(v).removesuffix(".0") for v in changed]
    if (codes < 0).any() and any(gap is None for gap in gaps):
        cells = np.array([*changed, None], object)[codes]
        cells[codes < 0] = _gaps_with_none(part[codes < 0], knows_nan=len(gaps) > 1)
        return pd.Series(cells, part.index, object, part.name)
    if all(isinstance(value, str) for value in values) and changed == values:
        return part.where(codes >= 0) if gaps else part
    column = pd.Series(changed, dtype=None if changed else float).reindex(codes)
    return column.set_axis(part.index).rename(part.name)


def _gaps_with_none(gaps: pd.Series, knows_nan: bool) -> Array | None:
    """The gaps for a model that knows None as a category. No file tells None from NaN."""
    own = gaps.to_numpy(object)
    if len(set(map(type, own))) > 1:
        return own
    if not knows_nan:
        return None
    log.warning(
        "The model tells None from NaN in the column '%s', and these records have only one kind "
        "of gap. If a file has merged the two, give the data frame.",
        gaps.name,
    )
    return own


def _warn_of_unknown(members: pd.Series, known: list[Any]) -> None:
    """A model knows its members' categories, so an unknown one was probably changed in saving."""
    values = members.dropna().unique()
    unknown = match(values, known) < 0
    # If none is known, the model has derived its categories from the column.
    if unknown.any() and not unknown.all():
        log.warning(
            "The model does not know %d of the members' categories in the column '%s', such as "
            "'%s'. Check that the records are as it was trained on them.",
            *(unknown.sum(), members.name, values[unknown.argmax()]),
        )


def _as_categorical(column: pd.Series, known: Sequence[Any], ordered: bool) -> pd.Series:
    """The known categories keep their codes, which a model may have been trained on."""
    categories = pd.Index(known).dropna().unique()
    values = column.astype(object)
    unseen = pd.Index(sorted(values[~values.isin(categories)].dropna().unique(), key=as_text))
    if categories.dtype.kind in "iu" and unseen.dtype.kind == "f" and not (unseen % 1).any():
        unseen = unseen.astype(categories.dtype)  # a gap has made them floats
    categories = pd.Index([*categories, *unseen]) if len(unseen) else categories
    codes = categories.astype(object).get_indexer(values)
    return pd.Series(pd.Categorical.from_codes(codes, categories, ordered), name=column.name)


def _plain_type(column: pd.Series, numbers_only: bool) -> pd.Series:
    """NumPy's types in place of pandas' nullable ones, as `read_csv` gives them."""
    column = column.infer_objects() if column.dtype == object else column
    kind = column.dtype.kind
    if isinstance(column.dtype, np.dtype) and kind != "O":
        return column
    if kind in "biuf" and not column.hasnans:
        return column.astype(column.dtype.numpy_dtype)
    if kind in "iu" and column.abs().max() >= 2**53:
        return column  # a float would round these
    if kind == "b" and not numbers_only:
        return column.astype(object).where(column.notna(), np.nan)
    if kind in "biuf" or (numbers_only and infer_dtype(column) in NUMBER_OBJECTS):
        return pd.Series(column.to_numpy(float, na_value=np.nan), name=column.name)
    return column
