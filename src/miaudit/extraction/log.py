"""The query log: every query and its answer, in order, as Parquet parts in the store."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from miaudit.arrays import Array, Floats, Ints
from miaudit.data.dataset import check_size
from miaudit.extraction.domain import Domain
from miaudit.store.entries import Store, check_format

FORMAT_VERSION = 1
FILE = "queries.parquet"


def fingerprints(packed: Array) -> list[bytes]:
    return [hashlib.sha256(row).digest()[:12] for row in np.ascontiguousarray(packed)]


class QueryLog:
    """Opens with what earlier runs recorded, up to `capacity` queries."""

    def __init__(self, store: Store, key: str, domain: Domain, capacity: int) -> None:
        self._store, self._key, self.domain = store, key, domain
        row = domain.pack(domain.low[None])
        check_size(f"A log of {capacity:,} queries", capacity * row.nbytes)
        self._packed = np.empty((capacity, row.shape[1]), row.dtype)
        self._labels = np.empty(capacity, np.int64)
        self.count = 0
        while self.count < capacity and store.has("queries", part := self._next_part()):
            path = store.file("queries", part, FILE)
            table = pq.ParquetFile(path).read()
            check_format(table.schema.metadata[b"format_version"].decode(), FORMAT_VERSION, path)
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
        packed = self.domain.pack(queries)
        column = pa.FixedSizeListArray.from_arrays(packed.ravel(), packed.shape[1])
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "features": str(self.domain.width),
            "encoding": "values" if self.domain.numeric.any() else "packed_bits",
        }
        table = pa.table({"query": column, "label": labels.astype(np.int32)}, metadata=metadata)
        with self._store.create("queries", self._next_part()) as entry:
            pq.write_table(table, entry.folder / FILE)
        self._keep(packed, labels)

    def _next_part(self) -> str:
        return f"{self._key}/{self.count:010d}"

    def _keep(self, packed: Array, labels: Ints) -> None:
        rows = slice(self.count, self.count + len(labels))
        self._packed[rows], self._labels[rows] = packed, labels
        self.count = rows.stop
