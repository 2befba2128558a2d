"""A query log's files: Parquet parts, each named by the number of queries before it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from miaudit.store.entries import Store, check_format

FORMAT_VERSION = 1
FILE = "queries.parquet"


def read_parts(store: Store, key: str) -> Iterator[pa.Table]:
    """Yield the log's parts in order, up to the first that is missing."""
    count = 0
    while store.has("queries", part := _part(key, count)):
        path = store.file("queries", part, FILE)
        table = pq.ParquetFile(path).read()
        check_format(table.schema.metadata[b"format_version"].decode(), FORMAT_VERSION, path)
        yield table
        count += len(table)


def write_part(store: Store, key: str, start: int, table: pa.Table, about: dict[str, str]) -> None:
    """Store the part that follows `start` queries, with `about` as its Parquet metadata."""
    metadata = {"format_version": str(FORMAT_VERSION), **about}
    store.discard("queries", _part(key, start))  # left over if an earlier part was lost
    with store.create("queries", _part(key, start)) as entry:
        pq.write_table(table.replace_schema_metadata(metadata), entry.folder / FILE)


def _part(key: str, start: int) -> str:
    return f"{key}/{start:010d}"
