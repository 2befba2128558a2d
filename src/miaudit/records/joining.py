"""Joining several sources into one set of records, with the same columns and types."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

from miaudit.arrays import Array
from miaudit.data.columns import find_columns
from miaudit.data.labels import distinct_labels
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.categories import joined_column
from miaudit.records.records import Records


def join(sources: dict[str, Records], expects: Expectation) -> Records:
    """Concatenate the sources, and note each record's `source` in `about`."""
    inputs = {name: each.inputs for name, each in sources.items()}
    are_frames = all(isinstance(each, pd.DataFrame) for each in inputs.values())
    joined = _join_frames(inputs, expects) if are_frames else _join_arrays(inputs)
    abouts = [each.about.assign(source=name) for name, each in sources.items()]
    about = pd.concat(abouts, ignore_index=True)
    if "group" in about:
        about["group"] = joined_column([each["group"] for each in abouts], Expectation())
    label_type = next(iter(sources.values())).labels.dtype
    return Records(joined, _join_labels(sources), about, label_type=label_type)


def _join_labels(sources: dict[str, Records]) -> Array:
    """Return all the labels as text, which holds them exactly, as no single type of number does."""
    tables = {name: _as_texts(each.labels) for name, each in sources.items()}
    if len({each.shape[1] for each in tables.values()}) > 1:
        found = ", ".join(f"{each.shape[1]} in the {name}" for name, each in tables.items())
        raise AuditError(f"The records differ in their number of labels: {found}.")
    labels = np.concatenate(list(tables.values()))
    return labels[:, 0] if labels.shape[1] == 1 else labels


def _as_texts(labels: Array) -> Array:
    """Return a table of texts, with a column for each of the labels' columns or fields."""
    fields = [labels[name] for name in labels.dtype.names or ()]
    columns = fields or list(labels.T if labels.ndim == 2 else [labels])
    table = np.empty((len(labels), len(columns)), object)
    for i, (codes, texts) in enumerate(map(distinct_labels, columns)):
        table[:, i] = np.array(texts, object)[codes]
    return table


def _join_arrays(inputs: dict[str, Any]) -> Any:
    arrays = {name: each if issparse(each) else np.asarray(each) for name, each in inputs.items()}
    shapes = {name: each.shape[1:] for name, each in arrays.items()}
    widest = max(shapes.values())
    # A folder may happen to hold only grey images.
    if any(own != widest and (len(own) != 3 or own != (1, *widest[1:])) for own in shapes.values()):
        found = ", ".join(f"{shape} in the {name}" for name, shape in shapes.items())
        raise AuditError(f"The records differ in shape: {found}.")
    if sparse := [each for each in arrays.values() if issparse(each)]:
        return vstack(list(map(type(sparse[0]), arrays.values())), "csr")
    return np.concatenate([np.broadcast_to(each, (len(each), *widest)) for each in arrays.values()])


def _join_frames(frames: dict[str, Any], expects: Expectation) -> pd.DataFrame:
    """Concatenate frames, whose columns are matched by name to those of the first."""
    names = list(next(iter(frames.values())))
    ordered = [frame[find_columns(names, list(frame), f"The {n}")] for n, frame in frames.items()]
    columns = {
        name: joined_column([frame.iloc[:, i] for frame in ordered], expects)
        for i, name in enumerate(names)
    }
    return pd.DataFrame(columns, copy=False)
