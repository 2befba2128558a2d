"""Pooling the results of fold models, each of which left out one fold of the records."""

from dataclasses import replace

import numpy as np

from miaudit.arrays import Array, Mask
from miaudit.signals.table import ScoreTable, load_table
from miaudit.store.entries import Store


def paired(values: Array, inside: Mask, as_members: Array | None = None) -> Array:
    """Return two rows for each record: as a member of one model, then as a non-member of another.

    `values` and `inside` have the shape (models, records, ...). Every other model trained on the
    record too, but one is taken, so that no record counts twice on either side. `as_members`
    replaces the first row of each pair.
    """
    records, left_out_by = np.arange(inside.shape[1]), inside.argmin(axis=0)
    if as_members is None:
        as_members = values[(left_out_by + 1) % len(values), records]
    pairs = np.stack([as_members, values[left_out_by, records]], axis=1)
    return pairs.reshape(-1, *pairs.shape[2:])


def sides(count: int) -> Mask:
    """Return the membership of the rows that `paired` gives for so many records or people."""
    return np.tile([True, False], count)


def load_paired_table(store: Store, target: str, folds: tuple[str, ...]) -> ScoreTable:
    """Load the target's table. With fold models, each row is followed by its out-of-fold twin."""
    table = load_table(store, target)
    if not folds:
        return table
    tables = [load_table(store, key) for key in folds]
    inside = np.array([each.member for each in tables])
    values = paired(np.array([each.values for each in tables]), inside, table.values)
    return replace(table[np.arange(len(table.records)).repeat(2)], values=values)
