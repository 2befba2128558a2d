"""The ways in which a stored array may be a table of records, and which column is then which."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from miaudit.arrays import Ints
from miaudit.signals.row_matching import Table, as_table

# A label, a weight or a constant may stand before or after the record.
MOST_EXTRA_COLUMNS = 8
MOST_EXTRA_COLUMNS_IF_FLAT = 1
# Columns in any other order are told by their values, in tables up to this wide.
WIDEST_BY_VALUE = 512
MOST_ANCHOR_COLUMNS = 16
SAMPLED_ROWS = 128
LEAST_PAIRS = 12
LEAST_AGREEMENT = 0.7


class Alignment:
    """Lines stored arrays up with the records in one form."""

    def __init__(self, table: Table, names: Sequence[Any]) -> None:
        self.table, self.width = table, table.shape[1]
        self._places = {name: i for i, name in enumerate(names) if isinstance(name, str)}

    def readings(self, values: Any) -> Iterator[tuple[Any, tuple[int, ...] | None]]:
        """Rows of the array, each time with the records' columns that they hold; None for all."""
        if isinstance(values, pd.DataFrame):
            values = values.loc[:, ~values.columns.duplicated()]
            if named := [name for name in self._places if name in values.columns]:
                yield values[named], self._chosen([self._places[name] for name in named])
        for rows in self._tables(values):
            if 0 <= (extra := rows.shape[1] - self.width) <= MOST_EXTRA_COLUMNS:
                for start in range(extra + 1):
                    yield _cut(rows, slice(None), slice(start, start + self.width)), None
            if pairs := self._by_value(rows):
                yield _cut(rows, slice(None), list(pairs.values())), self._chosen(list(pairs))

    def _chosen(self, columns: list[int]) -> tuple[int, ...] | None:
        return None if len(columns) == self.width else tuple(columns)

    def _tables(self, values: Any) -> Iterator[Any]:
        if isinstance(values, pd.DataFrame):
            yield values
            if len(values) <= self.width + MOST_EXTRA_COLUMNS:
                yield values.to_numpy().T
        elif issparse(values):
            if values.ndim == 2:
                yield from (csr_array(each) for each in (values, values.T))
        elif (values := np.asarray(values)).size:
            size, shape = values.size, values.shape
            widths = {int(np.prod(shape[axis:])) for axis in range(1, len(shape))}
            if size == max(shape, default=1):
                widths = {*range(self.width, self.width + MOST_EXTRA_COLUMNS_IF_FLAT + 1)}
                heights = widths
            else:
                heights = {size // width for width in widths}
            yield from (values.reshape(-1, each) for each in sorted(widths) if size % each == 0)
            yield from (values.reshape(each, -1).T for each in sorted(heights) if size % each == 0)

    def _by_value(self, rows: Any) -> dict[int, int]:
        """From a record's column to the stored one, by rows that share a value with one record."""
        count, width = rows.shape
        if count < LEAST_PAIRS or min(width, self.width) < 2:
            return {}
        if max(width, self.width) > WIDEST_BY_VALUE:
            return {}
        sample = as_table(_cut(rows, slice(None, None, max(1, count // SAMPLED_ROWS)), slice(None)))
        sample = sample.toarray() if issparse(sample) else sample
        values, owners = self._anchors
        places = values.get_indexer(sample.ravel()).reshape(sample.shape)
        best: dict[int, int] = {}
        for column in np.argsort(-(places >= 0).sum(axis=0))[:3]:
            if (is_paired := places[:, column] >= 0).sum() >= LEAST_PAIRS:
                records = self.table[owners[places[is_paired, column]]]
                best = max(best, _agreeing(sample[is_paired], records), key=len)
        return best if len(best) > 1 else {}

    @cached_property
    def _anchors(self) -> tuple[pd.Index, Ints]:
        """Values that only one record has in its most varied columns, each with that record."""
        head = self.table[: SAMPLED_ROWS * 8]
        head = np.sort(head.toarray() if issparse(head) else head, axis=0)
        varied = np.argsort(-(head[1:] != head[:-1]).sum(axis=0))[:MOST_ANCHOR_COLUMNS]
        chosen = self.table[:, varied]
        values = pd.Index((chosen.toarray() if issparse(chosen) else chosen).ravel())
        alone = np.flatnonzero(~values.duplicated(keep=False))
        return values[alone], alone // len(varied)


def _agreeing(stored: Table, records: Table) -> dict[int, int]:
    records = records.toarray() if issparse(records) else records
    pairs: dict[int, int] = {}
    for i, column in enumerate(records.T):
        # Columns that are mostly 0 agree anyway, so the unusual values must agree too.
        is_equal, is_unusual = stored == column[:, None], column != np.median(column)
        if is_unusual.sum() > 2:
            agreement = np.minimum(is_equal.mean(axis=0), is_equal[is_unusual].mean(axis=0))
            if agreement.max() >= LEAST_AGREEMENT and agreement.argmax() not in pairs.values():
                pairs[i] = int(agreement.argmax())
    return pairs


def _cut(table: Any, rows: slice, columns: slice | list[int]) -> Any:
    return table.iloc[rows, columns] if isinstance(table, pd.DataFrame) else table[rows][:, columns]
