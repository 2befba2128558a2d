"""The query log: every query and its answer, in order, as Parquet parts in the store."""

import hashlib
from collections.abc import Iterator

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


def read_parts(store: Store, key: str) -> Iterator[pa.Table]:
    """Up to the first that is missing."""
    count = 0
    while store.has("queries", part := _part(key, count)):
        path = store.file("queries", part, FILE)
        table = pq.ParquetFile(path).read()
        check_format(table.schema.metadata[b"format_version"].decode(), FORMAT_VERSION, path)
        yield table
        count += len(table)


def write_part(store: Store, key: str, start: int, table: pa.Table, about: dict[str, str]) -> None:
    metadata = {"format_version": str(FORMAT_VERSION), **about}
    store.discard("queries", _part(key, start))  # one may be left from beyond a lost part
    with store.create("queries", _part(key, start)) as entry:
        pq.write_table(table.replace_schema_metadata(metadata), entry.folder / FILE)


def _part(key: str, start: int) -> str:
    return f"{key}/{start:010d}"


class QueryLog:
    """Opens with what earlier runs recorded, up to `capacity` queries."""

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
