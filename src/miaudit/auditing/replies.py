"""A model's replies as log-probabilities, with a column for each class of the data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats, log_softmax
from miaudit.auditing.classes import Classes
from miaudit.auditing.subjects.base import Subject
from miaudit.errors import AuditError

NEVER = -1e30  # stands for the log of 0 until all the models have answered
HIGHEST_FLOOR, LOWEST_FLOOR = np.log(0.005), -80.0


def gives_labels(subject: Subject, replies: Array) -> bool:
    if subject.gives:
        return subject.gives == "labels"
    if replies.size != len(replies):
        return False
    return replies.dtype.kind != "f" or not (replies % 1 > 0).any()


def log_probabilities(subject: Subject, replies: Array, classes: Classes) -> Floats:
    table = np.full((len(replies), len(classes.names)), NEVER, np.float32)
    if (broken := pd.isna(replies).reshape(len(replies), -1).any(axis=1)).any():
        raise AuditError(
            f"The model ({subject.name}) gives NaN for {broken.sum():,} of {len(replies):,} "
            "records. Look for missing values in the inputs, or weights that diverged."
        )
    if gives_labels(subject, replies):
        codes, found = pd.factorize(replies.ravel())
        table[np.arange(len(table)), classes.places(found, subject.name)[codes]] = 0
        return table
    scores = _as_log_probabilities(subject, replies)
    own = classes.values if subject.classes is None else subject.classes
    if subject.classes is None and scores.shape[1] < len(own) and own.dtype.kind == "i":
        own = own[: scores.shape[1]]  # a reference that never met the last classes
    if scores.shape[1] != len(own):
        raise AuditError(
            f"The model ({subject.name}) has {scores.shape[1]} outputs for {len(own)} classes."
        )
    table[:, classes.places(own, subject.name)] = scores.clip(min=NEVER)
    return table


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
