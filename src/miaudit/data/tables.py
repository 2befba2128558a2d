"""Users' tables, encoded as a matrix of features."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from miaudit.arrays import Array, Floats
from miaudit.config.data import TableFile
from miaudit.data.cells import TextColumn, decimal_mark
from miaudit.data.columns import find_column, plain_name
from miaudit.data.dataset import Dataset, Spans, check_size
from miaudit.data.delimited import read_delimited
from miaudit.errors import AuditError

log = logging.getLogger(__name__)

MAX_CATEGORIES = 1_000
UNNAMED = r"|Unnamed: \d+|__index_level_\d+__"


def read_table(file: TableFile) -> Dataset:
    check_size(file.path, 4 * file.path.stat().st_size)
    is_parquet = file.path.suffix.lower() in {".parquet", ".pq"}
    frame, separator = (_read_parquet(file), ",") if is_parquet else read_delimited(file)
    if frame.empty:
        raise AuditError(f"{file.path} has no records.")
    names = list(frame.columns)
    label = find_column(file.label, names, file.path)
    dropped = {find_column(name, names, file.path) for name in file.drop} - {label}
    categorical = {find_column(name, names, file.path) for name in file.categorical}
    try:
        frame = _without_blanks(frame, dropped)
        columns = _parse(frame, label, categorical, file.decimal, separator)
        labels = _labels(columns.pop(label, None), frame.index, label)
        features, one_hot = _features(columns, len(frame))
        return replace(Dataset.labelled(features, labels), one_hot=one_hot)
    except AuditError as error:
        raise AuditError(f"{file.path}: {error}") from None


def _read_parquet(file: TableFile) -> pd.DataFrame:
    try:
        table = pq.read_table(file.path)
    except pa.ArrowException as error:
        raise AuditError(f"{file.path} is not a readable Parquet file: {error}") from error
    dropped = {find_column(name, table.column_names, file.path) for name in file.drop}
    for field in table.schema:
        if pa.types.is_nested(field.type) and field.name not in dropped:
            raise AuditError(
                f"{file.path}: the column '{field.name}' holds {field.type}. Give each value a "
                "column, list it under `drop`, or use `kind: images`."
            )
    return table.to_pandas(ignore_metadata=True)


def _without_blanks(frame: pd.DataFrame, dropped: set[str]) -> pd.DataFrame:
    """Leave out empty rows and columns, the dropped columns, and a saved index."""
    filled = pd.concat([_is_filled(column) for _, column in frame.items()], axis=1).to_numpy(bool)
    rows, keep = filled.any(axis=1), filled.any(axis=0) & ~frame.columns.isin(dropped)
    for i, name in enumerate(frame.columns):
        if re.fullmatch(UNNAMED, name) and frame.iloc[rows, i].is_unique:
            log.info("Leaving out column %d: it has no name and looks like an index", i + 1)
            keep[i] = False
    frame = frame.loc[rows, keep]
    repeated = frame.columns[frame.columns.duplicated()]
    if len(repeated):
        raise AuditError(f"Two columns are named '{repeated[0]}'. Give each a name of its own.")
    return frame


def _is_filled(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.notna()
    return column.astype("string").fillna("").str.strip() != ""


def _parse(
    frame: pd.DataFrame, label: str, categorical: set[str], mark: str | None, separator: str
) -> dict[str, Floats | TextColumn]:
    """Each column as numbers, NaN where missing, or as text."""
    texts = {
        name: TextColumn.of(column)
        for name, column in frame.items()
        if name in categorical or not pd.api.types.is_numeric_dtype(column)
    }
    numeric = {n: text for n, text in texts.items() if n not in categorical and text.is_numeric}
    mark = mark or decimal_mark(list(numeric.values()), separator)
    if label in numeric and numeric[label].unreadable(mark).any():
        del numeric[label]  # classes such as 1, 2, 3+
    parsed: dict[str, Floats | TextColumn] = {}
    for name, column in frame.items():
        if name in numeric:
            parsed[name] = numeric[name].numbers(mark)
        else:
            parsed[name] = texts[name] if name in texts else column.to_numpy(float, na_value=np.nan)
    return parsed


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


def _features(columns: dict[str, Floats | TextColumn], records: int) -> tuple[Floats, Spans]:
    if not columns:
        raise AuditError("There is no column besides the label.")
    encoded = [_encode(name, columns[name]) for name in sorted(columns, key=plain_name)]
    check_size("Its features", 4 * records * sum(width for _, width in encoded))
    features = np.zeros((records, sum(width for _, width in encoded)), np.float32)
    start, one_hot = 0, []
    for values, width in encoded:
        if values.ndim == 1:
            features[np.arange(records), start + values] = 1
            one_hot.append((start, start + width))
        else:
            features[:, start : start + width] = values
        start += width
    return features, tuple(one_hot)


def _encode(name: str, column: Floats | TextColumn) -> tuple[Array, int]:
    """Codes to spread one-hot, or a block of numbers; and how many features that makes."""
    if isinstance(column, TextColumn):
        categories, codes = np.unique(
            np.where(column.missing, "", column.values.to_numpy(object)), return_inverse=True
        )
        if len(categories) > min(MAX_CATEGORIES, max(2, len(column.codes) // 2)):
            raise AuditError(
                f"The column '{name}' has {len(categories):,} different values, too many for "
                "categories. If it is an id, a date or free text, list it under `drop`."
            )
        return codes[column.codes], len(categories)
    if np.isinf(column).any():
        raise AuditError(f"The column '{name}' holds an infinite number.")
    absent = np.isnan(column)
    known = column[~absent]
    if not np.isin(known, (0, 1)).all():
        column = (column - known.mean()) / (known.std() or 1)
    block = np.column_stack([np.nan_to_num(column), absent][: 1 + int(absent.any())])
    return block.astype(np.float32), block.shape[1]
