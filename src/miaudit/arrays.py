"""Array types, and the arithmetic on logits that several stages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def logsumexp(values: Floats) -> Floats:
    """Over the last axis. SciPy's takes several times as long on score tables."""
    top = values.max(axis=-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(values - top).sum(axis=-1))


def margin(logits: Floats, labels: Ints) -> Floats:
    """φ = z_y − logsumexp(other z) in float64, for logits of shape (records, ..., classes)."""
    rivals = logits.astype(np.float64)
    records = np.arange(len(labels))
    own = rivals[records, ..., labels]
    rivals[records, ..., labels] = -np.inf
    return own - logsumexp(rivals)


def loss_of_margin(margins: Floats) -> Floats:
    """The cross-entropy, exact even where the softmax would round to 1."""
    return np.logaddexp(0, -margins)


def log_softmax(logits: Floats) -> Floats:
    wide = logits.astype(np.float64)
    return wide - logsumexp(wide)[..., None]


def share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of `others` under it. Ties count half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(others))


def auc(member: Mask, scores: Floats) -> float:
    """The chance that a member outscores a non-member."""
    return float(share_below(scores[member], scores[~member]).mean())
