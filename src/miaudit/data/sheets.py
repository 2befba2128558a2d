"""A user's table, from a text, Excel or Parquet file, before any cell is interpreted."""

import io
import logging
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.io.common import get_handle, infer_compression

from miaudit.arrays import Mask
from miaudit.config.data import TableFile
from miaudit.data.cells import Cells
from miaudit.data.columns import find_column
from miaudit.data.dataset import check_size
from miaudit.data.delimited import read_delimited
from miaudit.data.workbook import sheet_as_csv
from miaudit.errors import AuditError

log = logging.getLogger(__name__)

UNNAMED = r"|Unnamed: \d+|__index_level_\d+__"
MEMORY_PER_BYTE = 4
UNPACKING_ERRORS = (
    *(OSError, EOFError, ValueError, ImportError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
)


def is_parquet(path: Path) -> bool:
    return path.name.lower().endswith((".parquet", ".pq", ".parquet.gzip"))


def read_parquet(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise AuditError(f"{path} is not a readable Parquet file: {error}") from error


def read_cells(
    file: TableFile, is_text: Callable[[str], bool], features: Collection[str] = ()
) -> Cells:
    """The cells without empty rows, and without a saved index unless it is among the `features`.

    `is_text` tells by its name whether a column keeps its spelling, whatever it holds.
    """
    cells = _read(file, is_text)
    frame = cells.frame
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        if blank.any():
            blank[blank] = ~is_filled(column[blank])
    frame = frame[~blank] if blank.any() else frame
    if frame.empty:
        raise AuditError(f"{file.path} has no records.")
    keep = np.ones(frame.shape[1], bool)
    if frame.columns[0] == "" and "Unnamed: 0" in features:  # as pandas named it for the model
        frame = frame.set_axis(["Unnamed: 0", *frame.columns[1:]], axis=1)
    for i, name in enumerate(frame.columns):
        if re.fullmatch(UNNAMED, name) and name not in features:
            keep[i] = is_filled(column := frame.iloc[:, i]).any() and not column.is_unique
            if column.is_unique:
                log.info("Leaving out column %d: it has no name and looks like an index", i + 1)
    frame = frame if keep.all() else frame.loc[:, keep]
    for name in frame.columns[frame.columns.duplicated()]:
        raise AuditError(f"{file.path}: two columns are named '{name}'. Rename one.")
    return replace(cells, frame=frame)


def is_filled(column: pd.Series) -> Mask:
    if pd.api.types.is_numeric_dtype(column):
        return column.notna().to_numpy()
    return (column.astype("string").fillna("").str.strip() != "").to_numpy(bool)


def _read(file: TableFile, is_text: Callable[[str], bool]) -> Cells:
    check_size(file.path, MEMORY_PER_BYTE * file.path.stat().st_size)
    suffix = file.path.suffix.lower()
    if is_parquet(file.path):
        return Cells(_parquet(file), file.decimal)
    if suffix in {".xls", ".xlsb", ".ods"}:
        raise AuditError(f"{file.path}: {suffix} files are not read. Save it as .xlsx or CSV.")
    if suffix in {".xlsx", ".xlsm"}:
        file = file.model_copy(update={"decimal": None})  # Excel stores numbers with a point
        return read_delimited(partial(io.StringIO, sheet_as_csv(file)), file, is_text)
    if infer_compression(file.path, "infer"):
        _check_unpacked_size(file.path)
    try:
        return read_delimited(partial(_open_text, file), file, is_text)
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{file.path} is not text in the encoding {file.encoding} ({error}). Save it as CSV in "
            "UTF-8, or set `encoding`, for instance to cp1252 or utf-16."
        ) from error


@contextmanager
def _open_text(file: TableFile) -> Iterator[TextIO]:
    with get_handle(file.path, "rb", compression="infer", is_text=False) as opened:
        yield io.TextIOWrapper(opened.handle, file.encoding)


def _check_unpacked_size(path: Path) -> None:
    """The bytes are counted, since an archive may state no size or a wrong one."""
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            size = 0
            while block := opened.handle.read(2**24):
                size += len(block)
                check_size(path, MEMORY_PER_BYTE * size)
    except UNPACKING_ERRORS as error:
        raise AuditError(f"{path} cannot be unpacked to one table: {error}") from error


def _parquet(file: TableFile) -> pd.DataFrame:
    table = read_parquet(file.path)
    dropped = {find_column(name, table.column_names, file.path) for name in file.drop}
    for field in table.schema:
        if pa.types.is_nested(field.type) and field.name not in dropped:
            raise AuditError(
                f"{file.path}: the column '{field.name}' holds {field.type}. Give each value a "
                "column, list it under `drop`, or use `kind: images`."
            )
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # even beside gaps
    return table.to_pandas(
        ignore_metadata=True, split_blocks=True, self_destruct=True, types_mapper=exact.get
    )
