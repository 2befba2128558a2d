"""A query log's files: Parquet parts, each named by the number of queries before it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from miaudit.store.entries import Store, check_format

FORMAT_VERSION = 1
FILE = "queries.parquet"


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
