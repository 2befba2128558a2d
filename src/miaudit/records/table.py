"""Reading an audit's table, from a file or a frame, and matching its columns to the model's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.config.data import TableFile
from miaudit.config.tasks import DEFAULT_TASK, task_class
from miaudit.data.cells import TextColumn
from miaudit.data.columns import find_column, find_columns, label_names, plain_name
from miaudit.data.spelling import NUMBER
from miaudit.data.table_files import is_parquet, read_cells
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.categories import known_values
from miaudit.records.column_types import typed_columns
from miaudit.records.images import with_images
from miaudit.records.input_columns import image_column, narrowed
from miaudit.records.records import Records


def read_table_file(path: Path, settings: AuditSettings, expects: Expectation) -> pd.DataFrame:
    """Read a table's file, with its columns in the types that the model was trained on."""
    label = _label_column(settings, path)
    options = settings.model_dump(include={"columns", "decimal", "encoding", "sheet"})
    drop = settings.drop if is_parquet(path) else ()
    file = TableFile(kind="table", path=path, label=label, drop=drop, **options)
    named = label, *label.split(","), *settings.id_columns, *expects.text_columns
    text_names = set(map(plain_name, named))
    is_all_text = expects.takes_text or bool(settings.text)

    def is_text(name: str) -> bool:
        known = (value.strip() for value in known_values(name, expects) if isinstance(value, str))
        return is_all_text or plain_name(name) in text_names or any(map(NUMBER.fullmatch, known))

    cells = read_cells(file, is_text, expects.columns)
    frame = cells.frame
    if is_parquet(path):
        return frame
    expects = narrowed(frame, path, settings, expects)
    used = _feature_columns(frame, path, settings, expects)
    own_names = _model_columns(list(frame), expects) or tuple(map(str, range(len(used))))
    to_type = [n for n, own in zip(used, own_names, strict=True) if own not in expects.text_columns]
    group = {find_column(settings.group, list(frame), path)} if settings.group else set()
    numeric = find_columns(label_names(label, list(frame)), list(frame), path)
    task = task_class(settings.task or DEFAULT_TASK)
    if task.predicts_classes or not task.has_direction:  # the labels may be words
        numeric = []
    if weight := _weight_column(frame, path, settings):
        numeric.append(weight)
    # JSON has no dates, so an endpoint gets them as the file spells them.
    parse_dates = not settings.endpoint
    try:
        typed = typed_columns(cells, to_type, expects, parse_dates, numeric)
        # A group's values are only names, so their decimal mark is never ambiguous.
        cells = replace(cells, decimal=cells.decimal or ".")
        typed |= typed_columns(cells, group - {*used}, Expectation(), parse_dates)
    except AuditError as error:
        raise AuditError(f"{path}: {error}") from None
    return pd.DataFrame({name: typed.get(name, frame[name]) for name in frame}, copy=False)


def table_records(
    frame: pd.DataFrame,
    labels: Array | None,
    source: Path | str,
    settings: AuditSettings,
    expects: Expectation,
) -> Records:
    """Return a frame's records. Without `labels`, one of its columns holds them."""
    index_is_id = frame.index.name in settings.id_columns
    frame = frame.rename(columns=str).reset_index(drop=not index_is_id)
    if frame.empty:
        raise AuditError(f"{source} has no records.")

    def column(name: str) -> Array:
        return frame[find_column(name, list(frame), source)].to_numpy()

    if labels is None:
        names = label_names(_label_column(settings, source), list(frame))
        labels = _labels({name: column(name) for name in names}, len(frame))
    of_table = narrowed(frame, source, settings, expects)
    used = _feature_columns(frame, source, settings, of_table)
    inputs = frame[used].set_axis(_model_columns(list(frame), of_table) or used, axis=1)
    about = about_columns(settings) | {"weight": _weight_column(frame, source, settings)}
    records = Records.of(inputs, labels, **{key: column(n) for key, n in about.items() if n})
    if image_column(frame, source, settings, expects):
        return with_images(records, source, settings, expects)
    return records


def about_columns(settings: AuditSettings) -> dict[str, str]:
    """Return the user's names of the columns `id`, `person` and `group`, for those given."""
    columns = {"id": settings.id, "person": settings.person, "group": settings.group}
    return {key: name for key, name in columns.items() if name}


def _weight_column(frame: pd.DataFrame, source: Path | str, settings: AuditSettings) -> str | None:
    """Return the column of sample weights, which only the members' table has to have."""
    if not settings.weight or plain_name(settings.weight) not in map(plain_name, frame):
        return None
    return find_column(settings.weight, list(frame), source)


def _labels(columns: dict[str, Array], count: int) -> Array:
    """Return one column as it is, several as fields of objects, and none as empty rows."""
    if len(columns) == 1:
        return next(iter(columns.values()))
    labels = np.empty(count, [(name, object) for name in columns])
    for name, values in columns.items():
        labels[name] = values
    return labels if columns else np.empty((count, 0))


def _label_column(settings: AuditSettings, source: Path | str) -> str:
    if not settings.label and task_class(settings.task or DEFAULT_TASK).needs_labels:
        raise AuditError(
            f"Name the column of {source} that holds the class, with --label. If the model "
            "trained without labels, add --task outputs."
        )
    return settings.label or ""


def _feature_columns(
    frame: pd.DataFrame, source: Path | str, settings: AuditSettings, expects: Expectation
) -> list[str]:
    """Return the frame's names of the columns that the model takes, in the model's order."""
    names = list(frame)
    if expects.columns:
        return find_columns(_model_columns(names, expects), names, source)
    named = *label_names(settings.label, names), settings.weight, *settings.id_columns
    unused = {plain_name(name) for name in named if name}
    unused |= {plain_name(find_column(name, names, source)) for name in settings.drop}
    used = [name for name in names if plain_name(name) not in unused]
    if settings.group:
        group = find_column(settings.group, names, source)
        is_numeric = frame[group].dtype.kind in "biuf" or TextColumn(frame[group]).is_numeric
        if len(used) - 1 == expects.width or (expects.numbers_only and not is_numeric):
            used = [name for name in used if name != group]
    if not used or len(used) != (expects.width or len(used)):
        raise AuditError(
            f"The model takes {expects.width or 'some'} features, and {source} has {len(used)} "
            "besides the label. Name an id column with --id, sample weights with --weight, and "
            "others to leave out with --drop."
        )
    return used


def _model_columns(names: Sequence[str], expects: Expectation) -> tuple[str, ...]:
    """Return the model's columns under the names that it was trained with, as `--train` expects."""
    return expects.original_names(names) if expects.original_names else expects.columns
