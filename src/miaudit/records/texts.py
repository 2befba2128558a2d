"""Reading one source of a language model's records: a file, a frame, or a list."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from miaudit.config.audit import AuditSettings
from miaudit.config.data import TextFile
from miaudit.data.columns import find_column
from miaudit.data.text_files import read_text_file, table_of
from miaudit.data.texts import text_frame
from miaudit.errors import AuditError
from miaudit.records.records import Records
from miaudit.records.table import about_columns


def read_text_source(source: Any, name: str, settings: AuditSettings) -> Records:
    """Read the members, non-members or population. `name` says which, for messages."""
    for option in ("label", "weight", "image"):
        if getattr(settings, option):
            raise AuditError(f"A language model's records have no --{option}. Leave it out.")
    if isinstance(source, str | os.PathLike):
        options = settings.model_dump(include={"text", "columns", "encoding"})
        name, table = str(source), read_text_file(TextFile(kind="text", path=source, **options))
    elif isinstance(source, pd.DataFrame):
        has_id = source.index.name in settings.id_columns
        table = table_of(source.reset_index(drop=not has_id).to_dict("records"), name)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping):
        table = table_of(list(source), name)
    else:
        raise AuditError(
            f"`{name}` should be a path, a data frame or a list of texts. It is a "
            f"{type(source).__name__}."
        )
    columns = {
        key: find_column(own, list(table), name) for key, own in about_columns(settings).items()
    }
    about = {key: table[own].infer_objects().to_numpy() for key, own in columns.items()}
    unclaimed = table if settings.text else table.drop(columns=list(columns.values()))
    return Records.of(
        text_frame(unclaimed, settings.text, name), np.empty((len(table), 0)), **about
    )
