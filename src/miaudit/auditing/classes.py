"""Matching the data's labels with the model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints
from miaudit.auditing.inputs.labels import Labels, label_key
from miaudit.auditing.subjects.base import Subject, refuse_regressor
from miaudit.errors import AuditError


@dataclass(frozen=True)
class Classes:
    """The model's classes, and then any that only the data have."""

    values: Array
    """The model's own, as its references are to be trained on them."""
    of_label: Ints
    """For each of the data's labels, its class."""
    names: list[str]
    by_position: bool
    """Whether the model numbers its classes, and the data's labels were matched to those."""

    def places(self, predicted: Any, model: str) -> Ints:
        """The column of each class that the model named `model` has predicted."""
        place = {label_key(value): i for i, value in enumerate(self.values)}
        if strangers := [value for value in predicted if label_key(value) not in place]:
            raise AuditError(f"The model ({model}) predicts unknown classes: {_some(strangers)}.")
        return np.array([place[label_key(value)] for value in predicted])


def find_classes(
    target: Subject, replies: Array, labels_only: bool, labels: Labels, order: Sequence[str]
) -> Classes:
    """`order` is the user's own list of the labels, in the order of the model's outputs."""
    values = _own_classes(target, replies, labels_only, labels)
    keys, by_position = [label_key(value) for value in values], False
    if order:
        keys = [label_key(name) for name in order]
        if len(set(keys)) != len(values) or not set(labels.keys) <= set(keys):
            raise AuditError(
                f"--classes should list the model's {len(values)} classes once each, and so every "
                f"label: {_some(labels.names)}."
            )
    elif keys == [label_key(i) for i in range(len(labels.keys))] and keys != list(labels.keys):
        keys, by_position = list(labels.keys), True
    strangers = [key for key in labels.keys if key not in keys]
    place = {key: i for i, key in enumerate([*keys, *strangers])}
    of_label = np.array([place[key] for key in labels.keys])
    if (of_label[labels.codes] >= len(keys)).mean() >= 0.4:
        raise AuditError(
            f"The labels ({_some(labels.names)}) do not match the model's classes "
            f"({_some(values)}). List the labels in the model's order, with --classes."
        )
    written = dict(zip(labels.keys, labels.names, strict=True))
    names = [written.get(key, str(values[min(i, len(values) - 1)])) for key, i in place.items()]
    return Classes(values, of_label, names, by_position)


def _own_classes(target: Subject, replies: Array, labels_only: bool, labels: Labels) -> Array:
    if target.classes is not None:
        return target.classes
    if labels_only:
        found = pd.unique(replies.ravel())
        if set(map(label_key, found)) <= set(labels.keys):
            spelt = {label_key(value): value for value in found}
            pairs = zip(labels.keys, labels.names, strict=True)
            return np.array(
                [spelt.get(key, (key[1] and name) or type(found[0])(key[0])) for key, name in pairs]
            )
        if replies.dtype.kind in "iuf" and 0 <= found.min() <= found.max() < len(labels.keys):
            return np.arange(len(labels.keys))
        if replies.dtype.kind == "f" or len(found) > 2 * len(labels.keys):
            raise refuse_regressor(target.name)
        return np.sort(found)
    if set(labels.keys) <= set(map(label_key, target.column_names)):
        return np.array(target.column_names)
    width = replies.size // len(replies)
    if width == 1 and len(labels.keys) > 2:
        raise refuse_regressor(target.name)
    return np.arange(max(2, width))


def _some(values: Any) -> str:
    return ", ".join([*map(str, values[:6]), *["..."] * (len(values) > 6)])
