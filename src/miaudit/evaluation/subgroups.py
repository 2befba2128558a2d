"""The classes and groups whose leak is measured apart, and which of them a report may name."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints, Mask
from miaudit.data.people import Units

SMALLEST_GROUP = 20
MOST_GROUPS = 1_000

Kind = Literal["class", "group"]


@dataclass(frozen=True, eq=False)
class Subgroup:
    kind: Kind
    name: str | None
    """None for several pooled groups, and for one whose name would point to a few people."""
    rows: Ints
    listed: bool
    """Whether a report may give its size and its figures."""


def rarest_values(values: Array, people: Units) -> Array:
    """Return a value for each person: of those that their records have, the rarest overall."""
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    order = np.lexsort((codes, np.bincount(codes)[codes], people.numbers()))
    return values[order[people.starts]]


def find_subgroups(kind: Kind, values: Array, member: Mask, ids: Array | None) -> list[Subgroup]:
    """Each value of `values` that enough members have, and the rarer ones pooled."""
    codes, names = pd.factorize(pd.Series(values).astype(object).fillna("(missing)").map(str))
    rows = pd.Series(codes).groupby(codes).indices
    people = sizes = np.bincount(codes[member], minlength=len(names))
    if ids is not None:
        distinct = pd.DataFrame({"code": codes, "id": ids})[member].drop_duplicates()
        people = np.bincount(distinct["code"], minlength=len(names))
    large = [
        code
        for code in np.argsort(-sizes, kind="stable")[:MOST_GROUPS]
        if SMALLEST_GROUP <= sizes[code] < len(rows[code])
    ]
    named = {code: names[code] for code in large if people[code] >= SMALLEST_GROUP}
    listed = list(named)
    # The size of a small remainder could be worked out from the totals.
    while listed and 0 < sizes.sum() - sizes[listed].sum() < SMALLEST_GROUP:
        listed.pop()
    found = [Subgroup(kind, named.get(code), rows[code], code in listed) for code in large]
    if listed:
        found.append(Subgroup(kind, None, np.flatnonzero(~np.isin(codes, listed)), True))
    if large and large != listed:
        found.append(Subgroup(kind, None, np.flatnonzero(~np.isin(codes, large)), False))
    return [each for each in found if 0 < member[each.rows].sum() < len(each.rows)]
