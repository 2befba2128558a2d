"""Survival labels: whether an event was seen, and the time until it or until censoring."""

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from miaudit.arrays import Array, Floats, Mask

NOT_SURVIVAL = (
    "A survival model's labels are an event (0 or 1) and a time, as in --label event,time, or one "
    "time that is negative if censored. For other labels, add --task outputs."
)


def are_survival_labels(labels: Array) -> bool:
    """Return whether numbers are an event and a time for each record, or a signed time."""
    if labels.ndim == 1:
        return not np.isin(labels, (-1, 0, 1)).all()
    return event_column(labels) is not None


def event_column(labels: Array) -> int | None:
    """Return which of two columns of numbers is the event, if the other could be the time."""
    if labels.shape[1:] != (2,):
        return None
    is_binary = np.isin(labels, (0, 1)).all(axis=0)
    return int(is_binary.argmax()) if is_binary.sum() == 1 else None


def event_and_time(labels: Array) -> tuple[Mask, Floats]:
    """Split two columns or fields, in either order, or XGBoost's time, negative if censored."""
    if labels.dtype.names:
        labels = structured_to_unstructured(labels, float)
    if labels.ndim == 1:
        return labels > 0, np.abs(labels)
    event = event_column(labels) or 0
    return labels[:, event] == 1, labels[:, 1 - event]
