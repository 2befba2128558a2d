"""A person's score from the scores of their records, in the same way for every attack."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit, ndtri

from miaudit.arrays import Floats, Mask, share_below
from miaudit.attacks.base import BaseAttack
from miaudit.data.people import Units

BIN_EDGES = np.arange(-2.5, 3, 0.5)  # of the normal scores
PRIOR_RECORDS = 10  # in each bin, with the overall share of members
LEAST_SLOPE = 0.1  # keeps the attack's own ranking where the shadow model shows no leak

PersonScorer = Callable[[Floats, Units], Floats]


def person_scorer(attack: BaseAttack, shadow: tuple[Mask, Floats] | None) -> PersonScorer:
    """Return a function that sums each person's log-odds of membership.

    They are learned from `shadow`, a shadow model's membership and scores by record.
    """
    if attack.one_record_suffices:
        return lambda scores, people: np.maximum.reduceat(scores, people.starts)
    if shadow:
        log_odds = _calibration(*shadow)
        return lambda scores, people: people.sum(log_odds(scores))
    if attack.gives_log_odds:
        return lambda scores, people: people.sum(scores)
    # Stouffer's method, which needs no scale.
    return lambda scores, people: people.sum(_normal_scores(scores)) / np.sqrt(people.sizes)


def _calibration(member: Mask, scores: Floats) -> Callable[[Floats], Floats]:
    """Fit a rising function from a score's rank to its log-likelihood ratio of membership.

    A record that shows nothing gets about 0, so that having many records is no evidence.
    """
    from scipy.optimize import isotonic_regression

    normal, share = _normal_scores(scores), member.mean()
    _, bins, counts = np.unique(
        np.digitize(normal, BIN_EDGES), return_inverse=True, return_counts=True
    )
    centres = np.bincount(bins, normal) / counts
    shares = (np.bincount(bins, member) + PRIOR_RECORDS * share) / (counts + PRIOR_RECORDS)
    ratios = logit(isotonic_regression(shares, weights=counts).x) - logit(share)

    def log_odds(scores: Floats) -> Floats:
        normal = _normal_scores(scores)
        return np.interp(normal, centres, ratios) + LEAST_SLOPE * normal

    return log_odds


def _normal_scores(scores: Floats) -> Floats:
    """Put one model's scores on a standard normal scale, by their ranks."""
    return ndtri(share_below(scores, scores))
