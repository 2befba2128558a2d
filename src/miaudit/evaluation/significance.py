"""Tests for a leak. They are fixed in advance, and use only the order of the scores."""

import numpy as np
from scipy.special import betainc
from scipy.stats import hypergeom, mannwhitneyu

from miaudit.arrays import Floats, Mask
from miaudit.evaluation.roc import Roc, allowed_false_positives

# The share of the test's level that looks at each FPR. The rest looks at the whole ranking.
LEVEL_AT_FPR = {0.01: 0.25, 0.001: 0.25}
FPR_GRID = np.r_[0, np.geomspace(1e-5, 1, 600)]


def leak_p_value(member: Mask, scores: Floats) -> float:
    """The p-value of the hypothesis that members and non-members score alike.

    A leak may be slight in every record or plain in a few, so Bonferroni's bound joins a rank-sum
    test with Fisher's exact tests at the top of the ranking.
    """
    if scores.min() == scores.max():
        return 1.0
    ranks = mannwhitneyu(scores[member], scores[~member], alternative="greater").pvalue
    chances, roc = [ranks / (1 - sum(LEVEL_AT_FPR.values()))], Roc.of(member, scores)
    for fpr, share in LEVEL_AT_FPR.items():
        false = allowed_false_positives(fpr, roc.nonmembers)
        true = roc.true_positives[roc.point_within(false)]
        chances.append(hypergeom.sf(true - 1, len(member), roc.members, true + false) / share)
    return float(min(1, *chances))


def excess_p_value(roc: Roc, baseline: Roc, fpr: float) -> float:
    """The chance of so high a TPR at `fpr`, had the records of `roc` the curve `baseline`.

    The threshold is set by a few non-members, so its true FPR follows a beta distribution.
    """
    false = allowed_false_positives(fpr, roc.nonmembers)
    true = roc.true_positives[roc.point_within(false)]
    if true < 1:
        return 1.0
    weights = np.diff(betainc(false + 1, roc.nonmembers - false, FPR_GRID))
    rates = baseline.tpr[baseline.point_within((FPR_GRID[1:] * baseline.nonmembers).astype(int))]
    # A baseline under the diagonal is so by chance.
    rates = np.maximum(rates, FPR_GRID[1:])
    return float(weights @ betainc(true, roc.members - true + 1, rates))
