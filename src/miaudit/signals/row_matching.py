"""Which records equal a stored table's rows, and whether chance could explain it.

Chance is measured with decoys: the records with each column shuffled on its own.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array, issparse
from scipy.spatial import KDTree
from scipy.stats import hypergeom

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.seeds import generator

Table = Any
"""A float32 array or CSR matrix, as `as_table` gives it."""

MISSING = np.float32(-0.7310586)  # stands for NaN, which equals nothing
# Of a column's typical size. A step's float32 arithmetic may round otherwise than in training.
TOLERANCE = 3e-5
PROJECTIONS = 6
NUMBERS_AT_ONCE = 2**20
# A large table is read in full only if this many of its rows, evenly spaced, hold a match.
SCREENED_ROWS = 20_000
SIGNIFICANCE = 1e-6
# Correlated columns beat the decoys a little. So most rows must match, or this many times more.
LEAST_RATIO = 20
# Up to this many matches may be too few to beat the decoys, so their values' rarity is judged too.
FEW = 32
RARE_SHARE = 0.05
# A row of minima, medians or maxima has about the same rank in every column.
LEAST_RANK_SPREAD = 0.25
# With one column, decoys equal the records. Thresholds match half of the time at most.
LEAST_SHARE_OF_ONE_COLUMN = 0.9
INSPECTED_ROWS = 256


def as_table(values: Any) -> Table:
    """Rows of float32, so that both precisions match. A string becomes a hash of itself."""
    if issparse(values):
        table = csr_array(values, dtype=np.float32, copy=True)
        table.sum_duplicates()
        table.data = _numbers(table.data)
        table.eliminate_zeros()
        return table
    if isinstance(values, pd.DataFrame):
        table = np.empty(values.shape, np.float32, order="F")
        for i, (_, column) in enumerate(values.items()):
            table[:, i] = _numbers(column.to_numpy())
        return table
    values = np.asarray(values)
    return _numbers(values).reshape(len(values), -1)


class Records:
    """The candidates in one form, indexed. Equal records make one group."""

    def __init__(self, table: Table, is_computed: bool) -> None:
        self.table, self.is_computed = table, is_computed
        self.groups, hashes = pd.factorize(_hashes(table))
        self._index = pd.Index(hashes)
        self._firsts = np.unique(self.groups, return_index=True)[1]

    def stored_in(self, rows: Any) -> Mask | None:
        """Which records are among the rows, or None unless chance is ruled out."""
        step = rows.shape[0] // SCREENED_ROWS
        if step > 1 and (self._match(as_table(_every(rows, step))) < 0).all():
            return None
        stored = as_table(rows)
        if ((matches := self._match(stored)) < 0).all():
            return None
        distinct = np.flatnonzero(~pd.Index(_hashes(stored)).duplicated())
        if not self._is_beyond_chance(stored[distinct], matches[distinct]):
            return None
        return np.isin(self.groups, matches)

    def _is_beyond_chance(self, stored: Table, matches: Ints) -> bool:
        if _is_one_dimensional(stored[np.flatnonzero(matches >= 0)[:INSPECTED_ROWS]]):
            if self._holds_a_column(stored):
                return True
            if (matches >= 0).sum() > FEW:  # a table of quantiles, say
                return False
            return self._are_rare(matches)
        # Rows of zeros and of an identity matrix are in many models, and many data sets.
        telling = np.flatnonzero((stored != 0).sum(axis=1) > 1)
        stored, matches = stored[telling], matches[telling]
        if not (real := _count(matches)):
            return False
        rows, decoys = len(matches), _count(self._decoys._match(stored))
        chance = hypergeom.sf(real - 1, 2 * rows, real + decoys, rows)  # Fisher's exact test
        if chance < SIGNIFICANCE and (2 * real >= rows or real >= LEAST_RATIO * (decoys + 1)):
            return True
        return not decoys and self._are_rare(matches)

    def _holds_a_column(self, stored: Table) -> bool:
        """Bins and quantiles are sorted, and indices and counts are whole numbers."""
        if stored.shape[0] < FEW or issparse(stored):
            return False
        steps = np.diff(stored, axis=0)
        is_sorted = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all()
        is_exact = self._index.get_indexer(_hashes(stored)) >= 0
        return bool(
            not is_sorted and (stored % 1).any() and is_exact.mean() >= LEAST_SHARE_OF_ONE_COLUMN
        )

    def _are_rare(self, matches: Ints) -> bool:
        """Whether a decoy would hardly ever equal the matched records, by their values' shares."""
        groups, count = np.unique(matches[matches >= 0]), self.table.shape[0]
        trials = np.log(count * len(matches) / len(groups))
        surprises = [max(0.0, self._surprise(self._firsts[g]) - trials) for g in groups[:FEW]]
        total = sum(surprises) if 2 * len(groups) >= len(matches) else max(surprises)
        return bool(total > -np.log(SIGNIFICANCE))

    def _surprise(self, row: int) -> float:
        record = _dense(self.table[[row]])[0]
        # A value counts once, since a copy of a column adds nothing.
        sizes, columns = np.unique(np.abs(record), return_index=True)
        columns = columns[sizes > 0][:FEW]
        gaps = _dense(self.table[:, columns]) - record[columns]
        reach = PROJECTIONS * TOLERANCE * self._scales[columns] if self.is_computed else 0
        shares, ranks = (np.abs(gaps) <= reach).mean(axis=0), (gaps < 0).mean(axis=0)
        is_rare = shares <= max(RARE_SHARE, 1 / len(gaps))
        if not is_rare.any() or np.ptp(ranks[is_rare]) < LEAST_RANK_SPREAD:
            return 0.0
        return float(-np.log(shares[is_rare]).sum())

    def _match(self, stored: Table) -> Ints:
        """Each row's group, or −1."""
        matches = self._index.get_indexer(_hashes(stored))
        if self.is_computed and len(rest := np.flatnonzero(matches < 0)):
            points = _project(stored[rest], self._directions)
            _, near = self._tree.query(points, distance_upper_bound=TOLERANCE)
            matches[rest] = np.where(near < len(self._index), near, -1)
        return matches

    @cached_property
    def _scales(self) -> Floats:
        sample = abs(_every(self.table, 1 + self.table.shape[0] // SCREENED_ROWS))
        sizes = sample.sum(axis=0, dtype=float) / np.maximum(1, (sample != 0).sum(axis=0))
        # A column may hold nothing but rounding errors, as PCA's last ones do.
        return np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1)

    @cached_property
    def _directions(self) -> Floats:
        """Scaled so that a distance is about the mean relative error of a row's values."""
        filled = max(1, self.table.size / self.table.shape[0])
        directions = generator("projections").normal(size=(len(self._scales), PROJECTIONS))
        return directions / self._scales[:, None] / np.sqrt(filled * PROJECTIONS)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(_project(self.table, self._directions)[self._firsts], balanced_tree=False)

    @cached_property
    def _decoys(self) -> "Records":
        """Shifting each column of the shuffled records is a shuffle that also suits sparse ones."""
        (count, width), rng = self.table.shape, generator("decoys")
        table, shifts = self.table[rng.permutation(count)], rng.integers(count, size=width)
        if issparse(table):
            table = csc_array(table)
            rows = (table.indices + shifts.repeat(np.diff(table.indptr))) % count
            table = csr_array(csc_array((table.data, rows, table.indptr), table.shape))
        else:
            table = np.asfortranarray(table)
            for column, shift in zip(table.T, shifts, strict=True):
                column[:] = np.roll(column, shift)
        return Records(table, self.is_computed)


def _is_one_dimensional(rows: Table) -> bool:
    """Whether one order of the rows sorts every column, upwards or downwards."""
    rows = rows[:, np.unique(rows.indices)].toarray() if issparse(rows) else rows
    if not rows.size:
        return True
    steps = np.diff(rows[np.lexsort(rows.T)], axis=0)
    return bool(((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all())


def _hashes(table: Table) -> Array:
    """A sum over a row's values to which 0 adds nothing, so sparse and dense rows agree."""
    weights = _weights(table.shape[1])
    if issparse(table):
        sums = np.cumsum(_mixed(table.data) * weights[table.indices])
        return np.diff(np.concatenate([np.zeros(1, np.uint64), sums])[table.indptr])
    return np.concatenate([_mixed(block) @ weights for block in _blocks(table)])


def _weights(width: int) -> Array:
    return generator("hashes").integers(2**64, size=width, dtype=np.uint64) | np.uint64(1)


def _mixed(values: Floats) -> Array:
    bits = values.view(np.uint32).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


def _project(table: Table, directions: Floats) -> Floats:
    if issparse(table):
        return table @ directions
    return np.concatenate([block @ directions for block in _blocks(table)])


def _blocks(table: Array) -> list[Array]:
    return np.array_split(table, 1 + table.size // NUMBERS_AT_ONCE)


def _numbers(values: Array) -> Floats:
    if values.dtype.kind in "OUT":
        try:
            codes, distinct = pd.factorize(values.ravel().astype(object, copy=False))
        except TypeError:  # cells that are lists, say
            codes, distinct = pd.factorize(np.array(list(map(str, values.flat)), object))
        values = np.array([*map(_number, distinct), np.nan])[codes].reshape(values.shape)
    elif values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[s]").astype(np.int64)
    with np.errstate(all="ignore"):
        numbers = values.real.astype(np.float32)
    numbers += 0  # turns −0 into 0
    numbers[~np.isfinite(numbers)] = MISSING
    return numbers


def _number(cell: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        return float(cell)
    return 1 + crc32(str(cell).encode(errors="replace")) % 2**23 / 2**23


def _count(matches: Ints) -> int:
    return len(np.unique(matches[matches >= 0]))


def _every(rows: Any, step: int) -> Any:
    return rows.iloc[::step] if isinstance(rows, pd.DataFrame) else rows[::step]


def _dense(table: Table) -> Array:
    return table.toarray() if issparse(table) else table
