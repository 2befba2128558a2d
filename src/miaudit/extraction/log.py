"""The query log: every query and its label, in order, as Parquet parts in the store."""

import hashlib

import numpy as np
import pyarrow as pa

from miaudit.arrays import Array, Floats, Ints
from miaudit.data.dataset import check_size
from miaudit.extraction.domain import Domain
from miaudit.store.entries import Store
from miaudit.store.query_logs import read_parts, write_part


def fingerprints(packed: Array) -> list[bytes]:
    """Return a short hash of each packed query."""
    return [hashlib.sha256(row).digest()[:12] for row in np.ascontiguousarray(packed)]


class QueryLog:
    """Holds up to `capacity` queries in memory, beginning with those that earlier runs stored."""

    def __init__(self, store: Store, key: str, domain: Domain, capacity: int) -> None:
        self._store, self._key, self.domain = store, key, domain
        row = domain.pack(domain.low[None])
        check_size(f"A log of {capacity:,} queries", capacity * row.nbytes)
        self._packed = np.empty((capacity, row.shape[1]), row.dtype)
        self._labels = np.empty(capacity, np.int64)
        self.count = 0
        parts = read_parts(store, key)
        while self.count < capacity and (table := next(parts, None)):
            table = table[: capacity - self.count]
            packed = table["query"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
            self._keep(packed, table["label"].to_numpy())

    @property
    def packed(self) -> Array:
        return self._packed[: self.count]

    @property
    def labels(self) -> Ints:
        return self._labels[: self.count]

    def append(self, queries: Floats, labels: Ints) -> None:
        """Store the queries and their labels as the log's next part."""
        packed = self.domain.pack(queries)
        column = pa.FixedSizeListArray.from_arrays(packed.ravel(), packed.shape[1])
        about = {
            "features": str(self.domain.width),
            "encoding": "values" if self.domain.numeric.any() else "packed_bits",
        }
        table = pa.table({"query": column, "label": labels.astype(np.int32)})
        write_part(self._store, self._key, self.count, table, about)
        self._keep(packed, labels)

    def _keep(self, packed: Array, labels: Ints) -> None:
        rows = slice(self.count, self.count + len(labels))
        self._packed[rows], self._labels[rows] = packed, labels
        self.count = rows.stop
