"""Array types, and the arithmetic on logits that several stages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

NEVER = -1e30  # the log of a probability of 0, as a score table holds it
CACHED_NUMBERS = 2**16  # what a core's cache holds with room to spare


def logsumexp(values: Floats) -> Floats:
    """Over the last axis. SciPy's takes several times as long on score tables."""
    top = values.max(axis=-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(values - top).sum(axis=-1))


def margin(logits: Floats, labels: Ints) -> Floats:
    """φ = z_y − logsumexp(other z) in float64, for logits of shape (records, ..., classes)."""
    margins = np.empty(logits.shape[:-1])
    size = max(1, CACHED_NUMBERS // max(1, logits[:1].size))
    for start in range(0, len(labels), size):
        rows = slice(start, start + size)
        # Classes first: NumPy reduces a short last axis several times as slowly.
        rivals = np.moveaxis(logits[rows], -1, 0).astype(np.float64, order="C")
        place = labels[rows], np.arange(rivals.shape[1])
        own = rivals[place]
        rivals[place] = -np.inf
        top = rivals.max(axis=0)
        rivals -= top
        rivals[place] = -700  # as good as −∞, for which exp leaves its fast path
        margins[rows] = own - (top + np.log(np.exp(rivals, out=rivals).sum(axis=0)))
    return margins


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
    # Sorted queries stay in the cache.
    return float(share_below(np.sort(scores[member]), scores[~member]).mean())
