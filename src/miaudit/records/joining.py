"""Several sources as one set of records, with the same columns and types."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs
from miaudit.data.spelling import as_text
from miaudit.errors import AuditError
from miaudit.models.base import Expectation
from miaudit.records.categories import joined_column
from miaudit.records.records import Records
from miaudit.records.table import matched


def join(sources: dict[str, Records], expects: Expectation) -> Records:
    """End to end, with each record's `source` noted."""
    inputs = {name: each.inputs for name, each in sources.items()}
    joined: Inputs
    if all(isinstance(each, pd.DataFrame) for each in inputs.values()):
        joined = _frames(inputs, expects)
    else:
        joined = _arrays(
            {n: each if issparse(each) else np.asarray(each) for n, each in inputs.items()}
        )
    about = pd.concat([each.about.assign(source=name) for name, each in sources.items()])
    about = about.reset_index(drop=True)
    if "group" in about:
        groups = [each.about["group"] for each in sources.values()]
        about["group"] = joined_column(groups, Expectation())
    labels = np.concatenate([_as_texts(each.labels) for each in sources.values()])
    return Records(joined, labels, about)


def _as_texts(labels: Array) -> Array:
    """Text holds the labels of all sources exactly, which no one type of number does."""
    codes, values = pd.factorize(labels.astype(object) if labels.dtype.kind in "SU" else labels)
    return np.array([*map(as_text, values), ""], object)[codes]


def _arrays(arrays: dict[str, Any]) -> Any:
    shapes = {name: each.shape[1:] for name, each in arrays.items()}
    widest = max(shapes.values())
    # A folder may happen to hold only grey images.
    if any(own != widest and (len(own) != 3 or own != (1, *widest[1:])) for own in shapes.values()):
        found = ", ".join(f"{shape} in the {name}" for name, shape in shapes.items())
        raise AuditError(f"The records differ in shape: {found}.")
    if sparse := [each for each in arrays.values() if issparse(each)]:
        return vstack(list(map(type(sparse[0]), arrays.values())), "csr")
    return np.concatenate([np.broadcast_to(each, (len(each), *widest)) for each in arrays.values()])


def _frames(frames: dict[str, Any], expects: Expectation) -> pd.DataFrame:
    names = list(next(iter(frames.values())))
    own = {source: matched(names, list(frame), f"The {source}") for source, frame in frames.items()}
    columns = {}
    for i, name in enumerate(names):
        parts = [frame[own[source][i]].rename(name) for source, frame in frames.items()]
        columns[name] = joined_column(parts, expects)
    return pd.DataFrame(columns, copy=False)
