"""What an attack's scores mean for people: precision, and a lower bound on ε."""

import numpy as np
from scipy.special import betaincinv, logit

from miaudit.arrays import Floats, Ints, Mask
from miaudit.evaluation.roc import Roc

GUESSED_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


def precision(tpr: float, fpr: float, base_rate: float) -> float:
    """Of those named, the share that are members, if `base_rate` of those tried are."""
    return base_rate * tpr / (base_rate * tpr + (1 - base_rate) * fpr)


def epsilon_lower_bound(member: Mask, scores: Floats, copies: Ints) -> float:
    """With 95% confidence, for pure ε-DP.

    Under ε-DP a guess that a record is a member is right with at most e^ε times the prior odds.
    The guesses are the top shares of the ranking, fixed in advance and corrected for their number.
    A record with k `copies` is protected by only kε, so records with more than most are left out.
    """
    most = np.quantile(copies[member], 0.5, method="lower")
    member, scores = member[copies <= most], scores[copies <= most]
    if member.all():
        return 0.0
    roc, bound = Roc.of(member, scores), 0.0
    flagged = roc.true_positives + roc.false_positives
    for share in GUESSED_SHARES:
        point = np.searchsorted(flagged, share * len(member))
        if right := roc.true_positives[point]:
            low = betaincinv(right, roc.false_positives[point] + 1, 0.05 / len(GUESSED_SHARES))
            bound = max(bound, logit(low) - logit(member.mean()))
    return float(bound / most)
