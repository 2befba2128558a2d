"""Categories as the model spells them. It would silently take any other spelling as unknown."""

import numpy as np
import pandas as pd

from miaudit.auditing.subjects.base import Expectation
from miaudit.data.columns import plain, plain_name


def respelled(column: pd.Series, expects: Expectation, first: pd.Series) -> pd.Series:
    """Text as the model spells it or, where the model does not say, as the column `first` does."""
    known = known_values(str(column.name), expects)
    others = [] if known else [v for v in first.unique() if isinstance(v, str)]
    exact = {*known, *others}
    spelling = {loosely(value): value for value in [*others, *known]}
    codes, values = pd.factorize(column)
    changed = [
        spelling.get(loosely(v), v) if isinstance(v, str) and v not in exact else v for v in values
    ]
    if changed == list(values):
        return column
    return pd.Series(np.array([*changed, np.nan], object)[codes], name=column.name)


def known_values(name: str, expects: Expectation) -> list[str]:
    own = (
        known for each, known in expects.categories.items() if plain_name(each) == plain_name(name)
    )
    known = next(own, expects.categories.get("", ()))
    return [value for value in known if isinstance(value, str)]


def loosely(value: str) -> str:
    return plain(value).removesuffix(".")
