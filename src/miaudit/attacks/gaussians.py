"""LiRA's tests: Gaussians on the margin, for each record and view."""

from typing import Literal

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.errors import AuditError

Variance = Literal["auto", "pooled", "per_record"]

# Carlini et al. find one variance for all records the better estimate below 64 models in all.
FEWEST_FOR_OWN_VARIANCE = 32
SMALLEST_SPREAD = 1e-12


def fit_gaussians(
    margins: Floats, chosen: Mask, variance: Variance, centre: Literal["median", "mean"] = "median"
) -> tuple[Floats, Floats]:
    """Centre and spread, from margins (models, records, views) where chosen (models, records)."""
    counts, where = chosen.sum(axis=0), chosen[:, :, None]
    if not counts.all():
        raise AuditError("Some records lack a reference that did, or did not, train on them.")
    mean = margins.mean(axis=0, where=where)
    middle = _median(margins, chosen) if centre == "median" else mean
    if counts.max() == 1:  # a single model shows no spread, and any scale ranks alike
        return middle, np.ones_like(middle)
    squares = np.square(margins - mean).sum(axis=0, where=where)
    enough = counts.min() >= FEWEST_FOR_OWN_VARIANCE
    if variance == "per_record" or (variance == "auto" and enough):
        spread = np.sqrt(squares / np.maximum(counts - 1, 1)[:, None])
    else:
        spread = np.full_like(middle, np.sqrt(squares.mean(axis=1).sum() / (counts - 1).sum()))
    return middle, np.maximum(spread, SMALLEST_SPREAD)


def standing(own: Floats, centre: Floats, spread: Floats) -> Floats:
    """The one-sided test: by how many spreads the margin exceeds the centre."""
    return ((own - centre) / spread).mean(axis=1)


def log_density(own: Floats, centre: Floats, spread: Floats) -> Floats:
    """Up to a constant, averaged over views."""
    return (-0.5 * np.square((own - centre) / spread) - np.log(spread)).mean(axis=1)


def likelihood_ratio(own: Floats, margins: Floats, trained_on: Mask, variance: Variance) -> Floats:
    inside = log_density(own, *fit_gaussians(margins, trained_on, variance))
    return inside - log_density(own, *fit_gaussians(margins, ~trained_on, variance))


def _median(margins: Floats, chosen: Mask) -> Floats:
    ordered = np.sort(np.where(chosen[:, :, None], margins, np.inf), axis=0)
    counts, records = chosen.sum(axis=0), np.arange(chosen.shape[1])
    return (ordered[(counts - 1) // 2, records] + ordered[counts // 2, records]) / 2
