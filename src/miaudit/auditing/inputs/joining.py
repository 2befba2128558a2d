"""Several sources as one set of records, with the same columns and types."""

from typing import Any

import numpy as np
import pandas as pd

from miaudit.auditing.inputs.records import Records
from miaudit.auditing.inputs.spelling import respelled
from miaudit.auditing.inputs.table import matched
from miaudit.auditing.subjects.base import Expectation, Inputs
from miaudit.errors import AuditError


def join(sources: dict[str, Records], expects: Expectation) -> Records:
    """End to end, with each record's `source` noted."""
    inputs = {name: each.inputs for name, each in sources.items()}
    joined: Inputs
    if all(isinstance(each, pd.DataFrame) for each in inputs.values()):
        joined = _frames(inputs, expects)
    else:
        joined = _arrays({name: np.asarray(each) for name, each in inputs.items()})
    about = pd.concat([each.about.assign(source=name) for name, each in sources.items()])
    labels = np.concatenate([each.labels.astype(object) for each in sources.values()])
    return Records(joined, labels, about.reset_index(drop=True))


def _arrays(arrays: dict[str, Any]) -> Any:
    shapes = {name: each.shape[1:] for name, each in arrays.items()}
    widest = max(shapes.values())
    # A folder may happen to hold only grey images.
    if any(own != widest and (len(own) != 3 or own != (1, *widest[1:])) for own in shapes.values()):
        found = ", ".join(f"{shape} in the {name}" for name, shape in shapes.items())
        raise AuditError(f"The records differ in shape: {found}.")
    return np.concatenate([np.broadcast_to(each, (len(each), *widest)) for each in arrays.values()])


def _frames(frames: dict[str, Any], expects: Expectation) -> pd.DataFrame:
    names = list(next(iter(frames.values())))
    own = {source: matched(names, list(frame), f"The {source}") for source, frame in frames.items()}
    columns = {}
    for i, name in enumerate(names):
        parts = [frame[own[source][i]].rename(name) for source, frame in frames.items()]
        columns[name] = _column(parts, expects)
    return pd.DataFrame(columns, copy=False)


def _column(parts: list[pd.Series], expects: Expectation) -> pd.Series:
    name, first = parts[0].name, parts[0]
    texts = [part for part in parts if part.dtype.kind == "O" and part.notna().any()]
    if not texts:
        joined = pd.concat(parts, ignore_index=True).infer_objects()
        is_coded = expects.wants_category_type and name in expects.categories
        return joined.astype("category") if is_coded else joined
    has_words = pd.api.types.infer_dtype(texts[0].dropna().astype(object)) == "string"
    if has_words and expects.numbers_only:
        raise AuditError(
            f"The model takes numbers only, and the column '{name}' holds text such as "
            f"'{texts[0].dropna().iloc[0]}'. Give the records as the model was trained on them, "
            "or leave the column out with --drop."
        )
    if has_words:
        parts = [
            respelled(part if part.dtype.kind == "O" else _as_text(part), expects, first)
            for part in parts
        ]
    joined = pd.concat(parts, ignore_index=True)
    is_category = isinstance(first.dtype, pd.CategoricalDtype) or expects.wants_category_type
    return joined.astype("category") if is_category else joined


def _as_text(numbers: pd.Series) -> pd.Series:
    """One file may happen to hold only those of a column's categories that look like numbers."""
    return numbers.map(lambda number: f"{number:.15g}", na_action="ignore").astype(object)
