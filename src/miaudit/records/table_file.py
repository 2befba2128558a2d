"""A table's file, with its cells typed as the model knows them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from miaudit.config.audit import AuditSettings
from miaudit.config.data import TableFile
from miaudit.data.cells import Cells
from miaudit.data.columns import find_column, plain_name
from miaudit.data.dialect import NoHeaderError
from miaudit.data.sheets import is_parquet, read_cells
from miaudit.data.spelling import NUMBER
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.categories import known_values
from miaudit.records.column_types import typed_columns
from miaudit.records.table import used_columns

log = logging.getLogger(__name__)


def read_table_file(path: Path, settings: AuditSettings, expects: Expectation) -> pd.DataFrame:
    if not settings.label:
        raise AuditError(f"Name the column of {path} that holds the class, with --label.")
    file = TableFile(
        kind="table",
        path=path,
        label=settings.label,
        drop=settings.drop if is_parquet(path) else (),
        decimal=settings.decimal,
        encoding=settings.encoding,
        sheet=settings.sheet,
    )
    spelt = {plain_name(name) for name in (settings.label, settings.id) if name}

    def is_text(name: str) -> bool:
        codes = (value for value in known_values(name, expects) if isinstance(value, str))
        return plain_name(name) in spelt or any(NUMBER.fullmatch(code.strip()) for code in codes)

    cells = _cells(file, is_text, settings, expects)
    frame = cells.frame
    if is_parquet(path):
        return frame
    used = used_columns(frame, path, settings, expects)
    group = {find_column(settings.group, list(frame), path)} if settings.group else set()
    # JSON has no dates, so an endpoint gets them as the file spells them.
    dates = not settings.endpoint
    try:
        typed = typed_columns(cells, used, expects, dates)
        # A group is only a name, so no spelling of it is a fault.
        others = replace(cells, decimal=cells.decimal or ".")
        typed |= typed_columns(others, group - {*used}, Expectation(), dates)
    except AuditError as error:
        raise AuditError(f"{path}: {str(error).replace('`categorical` or ', '')}") from None
    return pd.DataFrame({name: typed.get(name, frame[name]) for name in frame}, copy=False)


def _cells(
    file: TableFile, is_text: Callable[[str], bool], settings: AuditSettings, expects: Expectation
) -> Cells:
    try:
        return read_cells(file, is_text, expects.columns)
    except NoHeaderError as error:
        names = settings.columns or (*expects.columns, file.label)
        if not settings.columns and (len(names) < 2 or _shares_names(error.cells, names)):
            raise
        try:
            cells = read_cells(file.model_copy(update={"columns": names}), is_text)
        except AuditError:
            if settings.columns:
                raise
            raise error from None
    if not settings.columns:
        log.info("%s has no header: taking the model's columns, and then the label", file.path)
    return cells


def _shares_names(cells: Sequence[str], names: Sequence[str]) -> bool:
    return 2 * len({*map(plain_name, cells)} & {*map(plain_name, names)}) >= len(names) - 1
