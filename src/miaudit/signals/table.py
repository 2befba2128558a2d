"""The score table: one model's outputs on some records, in Parquet."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file

from miaudit.arrays import NEVER, Array, Floats, Ints, Mask
from miaudit.config.tasks import DEFAULT_TASK, task_class
from miaudit.data.tokens import Tokens
from miaudit.errors import AuditError
from miaudit.signals.token_columns import TOKENS_VERSION, read_tokens, token_columns
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store, check_format

FORMAT_VERSION = 1
FILE = "scores.parquet"
SIGNALS = "margins.safetensors"
FINDINGS = "findings.json"


@dataclass(frozen=True)
class ScoreTable:
    records: Ints
    labels: Array
    member: Mask | None
    """Whether the model trained on each record. Never known for a target."""
    values: Floats
    """Of shape (records, views, width)."""
    kind: str = "logits"
    """The kind of query, and the name of the column that holds the values."""
    task: str = DEFAULT_TASK
    objection: str = ""
    """Why the query does not apply to the model, if it does not. The values are then 0."""
    tokens: Tokens | None = None
    """The signals of each token, if the task has such. There is one view then."""

    def __getitem__(self, rows: slice | Ints | Mask) -> "ScoreTable":
        """Return the table of some records. A slice copies none of the values."""
        parts: dict[str, Any] = {
            name: own[rows]
            for name, own in vars(self).items()
            if isinstance(own, np.ndarray | Tokens)
        }
        return replace(self, **parts)


def predicted_classes(table: ScoreTable) -> ScoreTable:
    """What the query `Label` gives, from a table of logits."""
    classes = table.values[:, :1].argmax(axis=2)[..., None].astype(np.float32)
    return replace(table, values=classes, kind="prediction")


def write_table(path: Path, table: ScoreTable) -> None:
    records, views, width = table.values.shape
    values = table.values.astype(np.float32, copy=False).reshape(-1, width)
    are_classes = table.labels.dtype.kind != "f"
    labels = table.labels.astype(np.int32 if are_classes else float).repeat(views, axis=0)
    columns = {
        "record": table.records.astype(np.int32).repeat(views),
        "view": np.tile(np.arange(views, dtype=np.int32), records),
        "label": labels if labels.ndim == 1 else _as_lists(labels),
        **({} if table.member is None else {"member": table.member.repeat(views)}),
        table.kind: _as_lists(values),
    }
    metadata = {"format_version": str(FORMAT_VERSION), "kind": table.kind, "task": table.task}
    metadata |= {"objection": table.objection} if table.objection else {}
    if table.tokens:
        columns |= token_columns(table.tokens)
        metadata["tokens_version"] = str(TOKENS_VERSION)
    pq.write_table(
        pa.table(columns, metadata=metadata), path, use_dictionary=["record", "view", "label"]
    )


def _as_lists(rows: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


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
    if pa.types.is_nested(table["label"].type):
        labels = table["label"].combine_chunks().flatten().to_numpy().reshape(len(view), -1)
    else:
        labels = table["label"].to_numpy()
    labels = labels[::views]
    return ScoreTable(
        records=table["record"].to_numpy()[::views],
        labels=labels if labels.dtype.kind == "f" else labels.astype(np.int64),
        member=table["member"].to_numpy()[::views] if "member" in table.column_names else None,
        values=values.reshape(len(view) // views, views, -1),
        kind=kind,
        task=metadata.get(b"task", DEFAULT_TASK.encode()).decode(),
        objection=metadata.get(b"objection", b"").decode(),
        tokens=read_tokens(table, path) if b"tokens_version" in metadata else None,
    )


def save_table(
    store: Store,
    spec: ScoreSpec,
    table: ScoreTable,
    queries: int,
    seconds: float,
    findings: dict[str, Any] | None = None,
) -> None:
    """Store a table. Most attacks need only the task's signal, so that is kept beside it."""
    if not np.isfinite(table.values).all():
        raise AuditError(
            f"The model {store.folder('models', spec.model)} gives outputs that are not finite. "
            "Its training was unstable: lower the recipe's learning_rate."
        )
    with store.create("scores", spec.key) as entry:
        write_table(entry.folder / FILE, table)
        if table.kind == "logits":
            arrays = vars(_signals(table)).items()
            present = {name: own.copy() for name, own in arrays if isinstance(own, np.ndarray)}
            save_file(present, entry.folder / SIGNALS)
        if findings:
            (entry.folder / FINDINGS).write_text(json.dumps(findings), encoding="utf-8")
        entry.facts |= _facts(spec, table, queries) | {"seconds": seconds}


def hold_table(store: Store, spec: ScoreSpec, table: ScoreTable) -> None:
    """Keep a table that the user gave in memory, since copying it would outlast its attacks."""
    queries = table.values.shape[0] * table.values.shape[1]
    store.hold("scores", spec.key, table, _facts(spec, table, queries) | {"seconds": 0.0})


def load_table(store: Store, *keys: str) -> ScoreTable:
    """Load one model's tables, joined end to end."""
    return _joined(
        [store.held("scores", key) or read_table(store.file("scores", key, FILE)) for key in keys]
    )


def load_signals(store: Store, *keys: str) -> ScoreTable:
    """Load one model's tables, with each view's signal in place of its logits."""

    def load(key: str) -> ScoreTable:
        if table := store.held("scores", key):
            return _signals(table)
        arrays: dict[str, Any] = {"member": None} | load_file(store.file("scores", key, SIGNALS))
        task = store.facts("scores", key).get("task", DEFAULT_TASK)
        return ScoreTable(**arrays, kind="signals", task=task)

    return _joined(list(map(load, keys)))


def load_findings(store: Store, key: str) -> dict[str, Any]:
    """Load what a search of the model's contents found, beside its scores."""
    if objection := load_table(store, key).objection:
        return {"rows": [], "strings": [], "unseen": [f"it {objection[:-1]}"], "holds_trees": False}
    return json.loads(store.file("scores", key, FINDINGS).read_bytes())


def _signals(table: ScoreTable) -> ScoreTable:
    values = table.values.astype(np.float32, copy=False)
    signals = task_class(table.task).signal(values, table.labels)
    return replace(table, values=np.atleast_3d(signals), kind="signals", tokens=None)


def _facts(spec: ScoreSpec, table: ScoreTable, queries: int) -> dict[str, Any]:
    zeros = bool(table.values.min() < NEVER / 2)
    facts = {"asked": spec.model, "queries": queries, "records": len(table.records)}
    return facts | {"task": table.task, "zeros": zeros}


def _joined(tables: list[ScoreTable]) -> ScoreTable:
    first, *rest = tables
    if not rest:
        return first
    arrays = ("records", "labels", "values", *(() if first.member is None else ("member",)))
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(t, name) for t in tables]) for name in arrays
    }
    if first.tokens:
        joined["tokens"] = Tokens.joined([t.tokens for t in tables if t.tokens])
    return replace(first, **joined)
