"""The score table: one model's answers on some records, in Parquet."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from miaudit.arrays import Floats, Ints, Mask, margin
from miaudit.errors import AuditError
from miaudit.store.entries import Store, check_format

FORMAT_VERSION = 1
FILE, MARGINS = "scores.parquet", "margins.safetensors"


@dataclass(frozen=True)
class ScoreTable:
    records: Ints
    labels: Ints
    member: Mask | None
    """Whether the model trained on each record. Never known for a target."""
    values: Floats
    """Of shape (records, views, width)."""
    kind: str = "logits"
    """The kind of query, and the name of the column that holds the values."""


def write_table(path: Path, table: ScoreTable) -> None:
    records, views, width = table.values.shape
    values = pa.array(table.values.astype(np.float32, copy=False).ravel())
    columns = {
        "record": table.records.astype(np.int32).repeat(views),
        "view": np.tile(np.arange(views, dtype=np.int32), records),
        "label": table.labels.astype(np.int32).repeat(views),
        **({} if table.member is None else {"member": table.member.repeat(views)}),
        table.kind: pa.FixedSizeListArray.from_arrays(values, width),
    }
    metadata = {"format_version": str(FORMAT_VERSION), "kind": table.kind}
    pq.write_table(
        pa.table(columns, metadata=metadata), path, use_dictionary=["record", "view", "label"]
    )


def read_table(path: Path) -> ScoreTable:
    table = pq.ParquetFile(path).read()
    metadata = table.schema.metadata or {}
    check_format(metadata.get(b"format_version", b"1").decode(), FORMAT_VERSION, path)
    kind = metadata.get(b"kind", b"logits").decode()
    view = table["view"].to_numpy()
    views = int(view.max()) + 1
    if len(view) % views or (view.reshape(-1, views) != np.arange(views)).any():
        raise AuditError(f"{path}: each record's rows should be together, with views 0, 1, ...")
    column = "probabilities" if kind not in table.column_names else kind
    values = table[column].combine_chunks().flatten().to_numpy()
    if column == "probabilities":
        # A zero stands for something below the least that the model can express.
        values = np.log(np.maximum(values, values[values > 0].min() / 2, dtype=float))
    return ScoreTable(
        records=table["record"].to_numpy()[::views],
        labels=table["label"].to_numpy()[::views].astype(np.int64),
        member=table["member"].to_numpy()[::views] if "member" in table.column_names else None,
        values=values.reshape(len(view) // views, views, -1),
        kind=kind,
    )


def save_table(store: Store, key: str, table: ScoreTable, facts: dict[str, Any]) -> None:
    """Most attacks need only the margins, so those are worked out once and kept beside it."""
    with store.create("scores", key) as entry:
        write_table(entry.folder / FILE, table)
        if table.kind == "logits":
            margins = margin(table.values.astype(np.float32, copy=False), table.labels)
            arrays = vars(replace(table, values=margins[:, :, None])).items()
            present = {name: own.copy() for name, own in arrays if isinstance(own, np.ndarray)}
            save_file(present, entry.folder / MARGINS)
        entry.facts |= facts | {"records": len(table.records)}


def load_table(store: Store, *keys: str) -> ScoreTable:
    """One model's tables, end to end."""
    return _joined([read_table(store.file("scores", key, FILE)) for key in keys])


def load_margins(store: Store, *keys: str) -> ScoreTable:
    """The same, with each view's margin in place of its logits."""
    saved: list[dict[str, Any]] = [load_file(store.file("scores", key, MARGINS)) for key in keys]
    return _joined(
        [ScoreTable(member=own.pop("member", None), kind="margins", **own) for own in saved]
    )


def _joined(tables: list[ScoreTable]) -> ScoreTable:
    first, *rest = tables
    if not rest:
        return first
    arrays = ("records", "labels", "values", *(() if first.member is None else ("member",)))
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(t, name) for t in tables]) for name in arrays
    }
    return replace(first, **joined)
