"""Keeping each person's records together, when rows are shuffled, divided or summarised.

The unit of an audit or a study is the record or the person. An array `units` numbers each row's.
"""

import numpy as np

from miaudit.arrays import Array, Floats, Ints


class Units:
    """The units of some rows, in which each person's records are next to each other."""

    def __init__(self, units: Array) -> None:
        self.starts: Ints = np.flatnonzero(np.r_[True, units[1:] != units[:-1]][: len(units)])
        """Each unit's first row."""
        self.sizes: Ints = np.diff(self.starts, append=len(units))
        """Each unit's number of rows."""

    def __len__(self) -> int:
        return len(self.starts)

    def numbers(self) -> Ints:
        """Return each row's unit, counted from 0."""
        return np.arange(len(self)).repeat(self.sizes)

    def sum(self, values: Array) -> Floats:
        """Add up each unit's values, along the first axis."""
        return np.add.reduceat(values, self.starts, dtype=np.result_type(values, np.float32))

    def mean(self, values: Array) -> Floats:
        """Average each unit's values, along the first axis."""
        sums = self.sum(values)
        return (sums.T / self.sizes.astype(sums.dtype)).T

    def rows_within(self, limit: int) -> int:
        """Return how many rows the first units have, if they are to have at most `limit`."""
        ends = self.starts + self.sizes
        return int(ends[ends <= limit].max(initial=0))


def shuffled(rows: Ints, units: Array, rng: np.random.Generator) -> Ints:
    """Return the rows with their units in random order, and each unit's rows together."""
    distinct, own = np.unique(units[rows], return_inverse=True)
    places = np.argsort(rng.permutation(len(distinct)))
    return rows[np.argsort(places[own], kind="stable")]


def whole_units(rows: Ints, units: Array, limit: int) -> Ints:
    """Return at most `limit` of the first rows, without parting a person's records."""
    return rows[: Units(units[rows]).rows_within(limit)]


def halves_by_person(rows: Ints, people: Array, rng: np.random.Generator) -> list[Ints]:
    """Divide the people at random into two halves, with about equally many records."""
    rows = shuffled(rows, people, rng)
    units = Units(people[rows])
    # Of each two people with about as many records, a coin sends one to each half.
    place = np.argsort(np.argsort(units.sizes, kind="stable"))
    coins = rng.integers(2, size=len(units))
    side = ((place + coins[place // 2]) % 2).repeat(units.sizes)
    return [rows[side == 0], rows[side == 1]]
