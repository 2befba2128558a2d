"""The test for a leak. It is fixed in advance, and uses only the order of the scores."""

from scipy.stats import hypergeom, mannwhitneyu

from miaudit.arrays import Floats, Mask
from miaudit.evaluation.roc import Roc, allowed_false_positives

# The share of the test's level that looks at each FPR. The rest looks at the whole ranking.
LEVEL_AT_FPR = {0.01: 0.25, 0.001: 0.25}


def leak_p_value(member: Mask, scores: Floats) -> float:
    """Against members and non-members scoring alike.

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
