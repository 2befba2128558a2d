"""A user's CSV, TSV or Parquet file as a frame, before any cell is interpreted."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from miaudit.arrays import Mask
from miaudit.config.data import TableFile
from miaudit.data.columns import find_column
from miaudit.data.dataset import check_size
from miaudit.data.delimited import read_delimited
from miaudit.errors import AuditError

log = logging.getLogger(__name__)

UNNAMED = r"|Unnamed: \d+|__index_level_\d+__"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in {".parquet", ".pq"}


def read_parquet(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise AuditError(f"{path} is not a readable Parquet file: {error}") from error


def read_cells(file: TableFile) -> tuple[pd.DataFrame, str]:
    """Without empty rows or a saved index. Also the separator."""
    check_size(file.path, 4 * file.path.stat().st_size)
    frame, separator = (_parquet(file), ",") if is_parquet(file.path) else read_delimited(file)
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        if blank.any():
            blank[blank] = ~is_filled(column[blank])
    frame = frame[~blank] if blank.any() else frame
    if frame.empty:
        raise AuditError(f"{file.path} has no records.")
    keep = np.ones(frame.shape[1], bool)
    for i, name in enumerate(frame.columns):
        if re.fullmatch(UNNAMED, name):
            keep[i] = is_filled(column := frame.iloc[:, i]).any() and not column.is_unique
            if column.is_unique:
                log.info("Leaving out column %d: it has no name and looks like an index", i + 1)
    frame = frame if keep.all() else frame.loc[:, keep]
    for name in frame.columns[frame.columns.duplicated()]:
        raise AuditError(f"{file.path}: two columns are named '{name}'. Rename one.")
    return frame, separator


def is_filled(column: pd.Series) -> Mask:
    if pd.api.types.is_numeric_dtype(column):
        return column.notna().to_numpy()
    return (column.astype("string").fillna("").str.strip() != "").to_numpy(bool)


def _parquet(file: TableFile) -> pd.DataFrame:
    table = read_parquet(file.path)
    dropped = {find_column(name, table.column_names, file.path) for name in file.drop}
    for field in table.schema:
        if pa.types.is_nested(field.type) and field.name not in dropped:
            raise AuditError(
                f"{file.path}: the column '{field.name}' holds {field.type}. Give each value a "
                "column, list it under `drop`, or use `kind: images`."
            )
    return table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
