"""A model's replies as log-probabilities, with a column for each class of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats, Ints, log_softmax
from miaudit.auditing.inputs.labels import Labels, label_key
from miaudit.auditing.subjects.base import Subject, refuse_regressor
from miaudit.errors import AuditError

NEVER = -1e30  # stands for the log of 0 until all the models have answered
HIGHEST_FLOOR, LOWEST_FLOOR = np.log(0.005), -80.0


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


def gives_labels(subject: Subject, replies: Array) -> bool:
    if subject.gives:
        return subject.gives == "labels"
    if replies.size != len(replies):
        return False
    return replies.dtype.kind != "f" or not (replies % 1 > 0).any()


def find_classes(target: Subject, replies: Array, labels: Labels, order: Sequence[str]) -> Classes:
    """`order` is the user's own list of the labels, in the order of the model's outputs."""
    values = _own_classes(target, replies, labels)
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


def _own_classes(target: Subject, replies: Array, labels: Labels) -> Array:
    if target.classes is not None:
        return target.classes
    if gives_labels(target, replies):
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


def log_probabilities(subject: Subject, replies: Array, classes: Classes) -> Floats:
    place = {label_key(value): i for i, value in enumerate(classes.values)}
    table = np.full((len(replies), len(classes.names)), NEVER, np.float32)
    if (broken := pd.isna(replies).reshape(len(replies), -1).any(axis=1)).any():
        raise AuditError(
            f"The model ({subject.name}) gives NaN for {broken.sum():,} of {len(replies):,} "
            "records. Look for missing values in the inputs, or weights that diverged."
        )
    if gives_labels(subject, replies):
        codes, found = pd.factorize(replies.ravel())
        table[np.arange(len(table)), _places(found, place, subject)[codes]] = 0
        return table
    scores = _as_log_probabilities(subject, replies)
    own = classes.values if subject.classes is None else subject.classes
    if subject.classes is None and scores.shape[1] < len(own) and own.dtype.kind == "i":
        own = own[: scores.shape[1]]  # a reference that never met the last classes
    if scores.shape[1] != len(own):
        raise AuditError(
            f"The model ({subject.name}) has {scores.shape[1]} outputs for {len(own)} classes."
        )
    table[:, _places(own, place, subject)] = scores.clip(min=NEVER)
    return table


def _places(values: Any, place: dict[Any, int], subject: Subject) -> Ints:
    if strangers := [value for value in values if label_key(value) not in place]:
        raise AuditError(
            f"The model ({subject.name}) predicts unknown classes: {_some(strangers)}."
        )
    return np.array([place[label_key(value)] for value in values])


def _as_log_probabilities(subject: Subject, replies: Array) -> Floats:
    try:
        scores = replies.astype(float).reshape(len(replies), -1)
    except (ValueError, TypeError):
        raise AuditError(
            f"The model ({subject.name}) should reply with a label, or a number for each class."
        ) from None
    if np.isposinf(scores).any() or np.isinf(scores).all(axis=1).any():
        raise AuditError(f"The model ({subject.name}) gives infinite outputs.")
    within = subject.gives != "logits" and ((scores >= -1e-6) & (scores <= 1 + 1e-6)).all()
    if scores.shape[1] == 1 and (subject.classes is None or len(subject.classes) > 1):
        scores = np.hstack([1 - scores if within else np.zeros_like(scores), scores])
    if not (within and (scores.sum(axis=1) > 0).all()):
        return log_softmax(scores)
    with np.errstate(divide="ignore"):
        return np.log(scores.clip(min=0) / scores.sum(axis=1, keepdims=True))


def as_labels(table: Floats) -> Floats:
    """What is left of log-probabilities if only the predicted class is seen."""
    return np.where(np.arange(table.shape[-1]) == table.argmax(-1)[..., None], 0, NEVER).astype(
        np.float32
    )


def raise_zeros(tables: Sequence[Floats]) -> None:
    """In place, a zero becomes half the least that any of the models gives to that class."""
    if all(each.min() > NEVER / 2 for each in tables):
        return
    least = [np.min(each, axis=(0, 1), where=each > NEVER / 2, initial=0) for each in tables]
    floor = np.clip(np.min(least, axis=0) - np.log(2), LOWEST_FLOOR, HIGHEST_FLOOR)
    for table in tables:
        np.copyto(table, floor, where=table <= NEVER / 2, casting="same_kind")


def _some(values: Any) -> str:
    return ", ".join([*map(str, values[:6]), *["..."] * (len(values) > 6)])
