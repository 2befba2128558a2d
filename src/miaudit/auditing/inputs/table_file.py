"""A table's file, with its cells typed as the model knows them."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from miaudit.auditing.inputs.spelling import known_values, loosely
from miaudit.auditing.inputs.table import used_columns
from miaudit.auditing.subjects.base import Expectation
from miaudit.config.audit import AuditSettings
from miaudit.config.data import TableFile
from miaudit.data.cells import MISSING, TextColumn, parse_columns
from miaudit.data.columns import find_column, plain, plain_name
from miaudit.data.delimited import NoHeaderError
from miaudit.data.sheets import is_parquet, read_cells
from miaudit.errors import AuditError

log = logging.getLogger(__name__)

# What pandas takes for missing. A "?" may be a category, unless the model knows its categories.
BLANK = {"", "na", "n/a", "#n/a", "nan", "null"}


def read_table_file(path: Path, settings: AuditSettings, expects: Expectation) -> pd.DataFrame:
    if not settings.label:
        raise AuditError(f"Name the column of {path} that holds the class, with --label.")
    worded = [name for name, known in expects.categories.items() if name and _has_text(known)]
    file = TableFile(
        kind="table",
        path=path,
        label=settings.label,
        drop=settings.drop if is_parquet(path) else (),
        categorical=(*worded, *filter(None, [settings.id])),
        decimal=settings.decimal,
        encoding=settings.encoding,
    )
    frame, separator = _cells(file, settings, expects)
    if is_parquet(path):
        return frame
    textual = {name for name in frame if plain_name(name) in map(plain_name, file.categorical)}
    label = find_column(settings.label, list(frame), path)
    used = used_columns(frame, path, settings, expects)
    words = frame[[name for name in frame if name in used or frame[name].dtype.kind == "f"]]
    try:
        parsed = parse_columns(words, label, textual, settings.decimal, separator)
    except AuditError as error:
        raise AuditError(f"{path}: {str(error).replace('`categorical` or ', '')}") from None
    typed = {name: _typed(frame[name], parsed[name], expects) for name in used}
    return pd.DataFrame({name: typed.get(name, frame[name]) for name in frame}, copy=False)


def _cells(
    file: TableFile, settings: AuditSettings, expects: Expectation
) -> tuple[pd.DataFrame, str]:
    try:
        return read_cells(file)
    except NoHeaderError as error:
        names = settings.columns or (*expects.columns, file.label)
        if not settings.columns and (len(names) < 2 or _shares_names(error.cells, names)):
            raise
        try:
            cells = read_cells(file.model_copy(update={"columns": names}))
        except AuditError:
            if settings.columns:
                raise
            raise error from None
    if not settings.columns:
        log.info("%s has no header: taking the model's columns, and then the label", file.path)
    return cells


def _shares_names(cells: Sequence[str], names: Sequence[str]) -> bool:
    return 2 * len({*map(plain_name, cells)} & {*map(plain_name, names)}) >= len(names) - 1


def _typed(cells: pd.Series, parsed: Any, expects: Expectation) -> Any:
    """As pandas would have read a clean file."""
    if isinstance(parsed, TextColumn):
        return _as_text(cells, expects)
    if cells.dtype.kind in "biu":
        return cells
    words = set() if cells.dtype.kind == "f" else {plain(str(c)) for c in cells.unique()} - MISSING
    if words and words <= {"yes", "no"} and not expects.numbers_only:
        return _as_text(cells, expects)
    if words and words <= {"true", "false"} and np.isfinite(parsed).all():
        return parsed.astype(bool)
    is_whole = (np.abs(parsed) < 2**53).all() and not (parsed % 1).any()
    return parsed.astype(int) if is_whole else parsed


def _as_text(cells: pd.Series, expects: Expectation) -> Any:
    known = known_values(str(cells.name), expects)
    codes, values = pd.factorize(cells.astype("string").fillna("").str.strip())
    gaps = MISSING if known else BLANK
    spellings = {loosely(value) for value in known}
    absent = [plain(v) in gaps and loosely(v) not in spellings for v in values]
    return np.where(absent, np.nan, values.to_numpy(object))[codes]


def _has_text(values: Sequence[Any]) -> bool:
    return any(isinstance(value, str) for value in values)
