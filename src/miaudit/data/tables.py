"""Users' tables, encoded as a matrix of features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats
from miaudit.config.data import TableFile
from miaudit.data.cells import TextColumn, parse_columns
from miaudit.data.columns import find_column, plain_name
from miaudit.data.dataset import Dataset
from miaudit.data.encoding import Encoding
from miaudit.data.sheets import is_filled, read_cells
from miaudit.errors import AuditError

MAX_CATEGORIES = 1_000


def read_table(file: TableFile) -> Dataset:
    frame, separator = read_cells(file)
    names = list(frame.columns)
    label = find_column(file.label, names, file.path)
    dropped = {find_column(name, names, file.path) for name in file.drop} - {label}
    categorical = {find_column(name, names, file.path) for name in file.categorical}
    used = [name for name in names if name not in dropped and is_filled(frame[name]).any()]
    try:
        columns = parse_columns(frame[used], label, categorical, file.decimal, separator)
        labels = _labels(columns.pop(label, None), frame.index, label)
        if not columns:
            raise AuditError("There is no column besides the label.")
        tidy = pd.DataFrame({n: _feature(n, columns[n]) for n in sorted(columns, key=plain_name)})
        encoding = Encoding(tidy, MAX_CATEGORIES)
        return replace(Dataset.labelled(encoding.encode(tidy), labels), one_hot=encoding.one_hot)
    except AuditError as error:
        raise AuditError(f"{file.path}: {error}") from None


def _labels(column: Floats | TextColumn | None, rows: pd.Index, name: str) -> Array:
    if column is None:
        raise AuditError(f"No record has a value in the label column '{name}'.")
    if isinstance(column, TextColumn):
        labels = column.values.to_numpy(str)[column.codes]
        # "none" is a fair name for a class.
        absent = column.missing[column.codes] & (labels != "none")
    else:
        labels, absent = column, ~np.isfinite(column)
    if absent.any():
        raise AuditError(
            f"row {rows[absent.argmax()]} has no label in '{name}' ({absent.sum()} rows in all). "
            "Remove such rows, and any totals or notes under the table."
        )
    if len(np.unique(labels)) > max(2, len(labels) // 2):
        raise AuditError(f"Most values of '{name}' occur once, so they are not classes.")
    return labels


def _feature(name: str, column: Floats | TextColumn) -> Array:
    if not isinstance(column, TextColumn):
        if np.isinf(column).any():
            raise AuditError(f"The column '{name}' holds an infinite number.")
        return column
    values = np.where(column.missing, "", column.values.to_numpy(object))
    if (count := len(set(values))) > min(MAX_CATEGORIES, max(2, len(column.codes) // 2)):
        raise AuditError(
            f"The column '{name}' has {count:,} different values, too many for "
            "categories. If it is an id, a date or free text, list it under `drop`."
        )
    return values[column.codes]
