"""A frame's columns, matched by name to those of the model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from miaudit.arrays import Array
from miaudit.config.audit import AuditSettings
from miaudit.data.cells import TextColumn
from miaudit.data.columns import find_column, plain_name
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.records import Records


def table_records(
    frame: pd.DataFrame,
    labels: Array | None,
    source: Path | str,
    settings: AuditSettings,
    expects: Expectation,
) -> Records:
    """Without `labels`, they are one of the columns."""
    frame = frame.rename(columns=str).reset_index(
        drop=settings.id != frame.index.name or not settings.id
    )
    if frame.empty:
        raise AuditError(f"{source} has no records.")
    if labels is None and not settings.label:
        raise AuditError(f"Name the column of {source} that holds the class, with --label.")

    def column(name: str | None) -> Array | None:
        return frame[find_column(name, list(frame), source)].to_numpy() if name else None

    if labels is None:
        labels = column(settings.label)
    used = used_columns(frame, source, settings, expects)
    inputs = frame[used].set_axis(_wanted(list(frame), expects) or used, axis=1)
    assert labels is not None
    return Records.of(inputs, labels, id=column(settings.id), group=column(settings.group))


def used_columns(
    frame: pd.DataFrame, source: Path | str, settings: AuditSettings, expects: Expectation
) -> list[str]:
    names = list(frame)
    if expects.columns:
        return matched(_wanted(names, expects), names, source)
    spare = {plain_name(name) for name in (settings.label, settings.id) if name}
    spare |= {plain_name(find_column(name, names, source)) for name in settings.drop}
    used = [name for name in names if plain_name(name) not in spare]
    if settings.group:
        group = find_column(settings.group, names, source)
        is_text = (
            frame[group].dtype.kind not in "biuf" and not TextColumn.of(frame[group]).is_numeric
        )
        if len(used) - 1 == expects.width or (is_text and expects.numbers_only):
            used = [name for name in used if name != group]
    if not used or len(used) != (expects.width or len(used)):
        raise AuditError(
            f"The model takes {expects.width or 'some'} features, and {source} has {len(used)} "
            "besides the label. Name an id column with --id, and others to leave out with --drop."
        )
    return used


def _wanted(names: Sequence[str], expects: Expectation) -> tuple[str, ...]:
    """The model's columns under the names that it was trained with, which `--train` expects."""
    return expects.original_names(names) if expects.original_names else expects.columns


def matched(wanted: Sequence[str], names: Sequence[str], source: Path | str) -> list[str]:
    present = set(names)
    return [name if name in present else find_column(name, names, source) for name in wanted]
