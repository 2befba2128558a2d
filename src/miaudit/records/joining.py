"""Joining several sources into one set of records, with the same columns and types."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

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
    # Text holds the labels of all sources exactly, which no single type of number does.
    distinct = [distinct_labels(each.labels) for each in sources.values()]
    labels = np.concatenate([np.array(texts, object)[codes] for codes, texts in distinct])
    return Records(joined, labels, about)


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
