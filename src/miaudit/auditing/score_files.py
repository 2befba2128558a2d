"""Reading score tables as users write them: in any order of rows, with any kind of record id."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from miaudit.arrays import NEVER, Array, Floats, Ints, Mask
from miaudit.data.columns import find_column, plain_name
from miaudit.data.dataset import MAX_CLASSES
from miaudit.data.table_files import read_parquet
from miaudit.errors import AuditError
from miaudit.signals.table import FORMAT_VERSION
from miaudit.store.entries import check_format


@dataclass(frozen=True)
class ScoreFile:
    """One model's outputs on its records, sorted by record id."""

    path: Path
    records: pd.Index
    labels: Ints
    member: Mask
    logits: Floats
    """Of shape (records, views, classes)."""
    groups: Array | None
    people: Array | None


def read_score_file(path: Path, group: str | None = None, person: str = "person") -> ScoreFile:
    """Read a table. Its column `person` is optional."""
    table = read_parquet(path)
    check_format(
        (table.schema.metadata or {}).get(b"format_version", b"1").decode(), FORMAT_VERSION, path
    )
    if not len(table):
        raise AuditError(f"{path} has no records.")
    present = set(map(plain_name, table.column_names))

    def column(name: str) -> pa.ChunkedArray:
        cells = table[find_column(name, table.column_names, path)]
        if cells.null_count and name not in (group, person):
            raise AuditError(f"{path}: the column '{name}' has {cells.null_count:,} empty cells.")
        return cells

    codes, records = pd.factorize(column("record").to_numpy(), sort=True)
    view = column("view").to_numpy() if "view" in present else np.zeros(len(table), int)
    rows = _by_record_and_view(codes, view, path)
    kind = "probabilities" if "probabilities" in present and "logits" not in present else "logits"
    logits = _logits(column(kind), kind, path)
    labels, member = (
        _per_record(column(name).to_numpy(), rows, name, path) for name in ("label", "member")
    )
    if labels.dtype.kind not in "biuf" or not np.isin(labels, np.arange(logits.shape[1])).all():
        raise AuditError(f"{path}: `label` should number the {logits.shape[1]} classes from 0.")
    if member.dtype.kind not in "biuf" or not np.isin(member, (0, 1)).all():
        raise AuditError(f"{path}: `member` should be true or false.")
    groups = column(group).to_numpy()[rows[:, 0]] if group else None
    people = column(person).to_numpy()[rows[:, 0]] if plain_name(person) in present else None
    labels, member = labels.astype(int), member.astype(bool)
    return ScoreFile(path, pd.Index(records), labels, member, logits[rows], groups, people)


def _by_record_and_view(codes: Ints, view: Array, path: Path) -> Ints:
    """Return the file's row for each record and view, of shape (records, views)."""
    views, names = pd.factorize(view, sort=True)
    records = codes.max() + 1
    rows = np.full(len(codes), -1)
    if len(codes) == records * len(names):
        rows[codes * len(names) + views] = np.arange(len(codes))
    if (rows < 0).any():
        raise AuditError(f"{path}: every record needs exactly one row for each view.")
    return rows.reshape(records, -1)


def _per_record(values: Array, rows: Ints, name: str, path: Path) -> Array:
    """Return a column's value for each record, which all its views must share."""
    if (values[rows] != values[rows[:, :1]]).any():
        raise AuditError(f"{path}: `{name}` differs between the views of a record.")
    return values[rows[:, 0]]


def _logits(cells: pa.ChunkedArray, kind: str, path: Path) -> Floats:
    """Return logits from a column of logits or probabilities. A lone number is for class 1."""
    are_logits = kind == "logits"
    try:
        width = 1
        if pa.types.is_nested(cells.type):
            width, most = pc.min_max(pc.list_value_length(cells)).as_py().values()
            if not 0 < width == most <= MAX_CLASSES:
                raise AuditError(
                    f"{path}: `{kind}` should have one length, of up to {MAX_CLASSES:,}."
                )
            cells = pc.list_flatten(cells)
        values = np.asarray(cells.to_numpy(), np.float32 if are_logits else float)
        values = values.reshape(-1, width)
    except (pa.ArrowException, ValueError, TypeError):
        raise AuditError(f"{path}: `{kind}` should hold a list of numbers in each row.") from None
    least, most = values.min(), values.max()
    if not most < np.inf:
        raise AuditError(f"{path}: `{kind}` holds NaN or infinite values.")
    in_unit_range = least >= 0 and most <= 1
    if not are_logits and not in_unit_range:
        raise AuditError(f"{path}: `probabilities` should lie between 0 and 1.")
    if width == 1:
        values = np.hstack([0 * values if are_logits else 1 - values, values])
    if not are_logits or (in_unit_range and np.allclose(values.sum(axis=1), 1, atol=1e-3)):
        with np.errstate(divide="ignore"):
            values, least = np.log(values), -np.inf
    return (values.clip(min=NEVER) if least < NEVER else values).astype(np.float32, copy=False)
