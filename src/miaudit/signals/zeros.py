"""Probabilities of 0, as trees give them. Their log would outweigh every other difference."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from miaudit.arrays import NEVER, Floats
from miaudit.signals.table import ScoreTable

HIGHEST_FLOOR, LOWEST_FLOOR = np.log(0.005), -80.0


def least_values(table: ScoreTable) -> Floats:
    """For each class, the least log-probability that is not that of 0."""
    return np.min(table.values, axis=(0, 1), where=table.values > NEVER / 2, initial=0)


def common_floor(least: Iterable[Floats]) -> Floats:
    """For each class, half the least probability that any of the models gives it."""
    return np.clip(np.min(list(least), axis=0) - np.log(2), LOWEST_FLOOR, HIGHEST_FLOOR)


def floored(table: ScoreTable, floor: Floats) -> ScoreTable:
    values = np.where(table.values > NEVER / 2, table.values, floor.astype(table.values.dtype))
    return replace(table, values=values)
