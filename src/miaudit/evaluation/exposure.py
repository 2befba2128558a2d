"""What an attack's scores mean for people: precision, ε, and the risk to each group."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, logit

from miaudit.arrays import Array, Floats, Mask, auc
from miaudit.evaluation.intervals import proportion_interval
from miaudit.evaluation.roc import Roc

GUESSED_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
SMALLEST_GROUP = 20
MOST_GROUPS = 40


def precision(tpr: float, fpr: float, base_rate: float) -> float:
    """Of those named, the share that are members, if `base_rate` of those tried are."""
    return base_rate * tpr / (base_rate * tpr + (1 - base_rate) * fpr)


def epsilon_lower_bound(member: Mask, scores: Floats) -> float:
    """With 95% confidence, for pure ε-DP.

    Under ε-DP a guess that a record is a member is right with at most e^ε times the prior odds.
    The guesses are the top shares of the ranking, fixed in advance and corrected for their number.
    """
    roc, bound = Roc.of(member, scores), 0.0
    flagged = roc.true_positives + roc.false_positives
    for share in GUESSED_SHARES:
        point = np.searchsorted(flagged, share * len(member))
        if right := roc.true_positives[point]:
            low = betaincinv(right, roc.false_positives[point] + 1, 0.05 / len(GUESSED_SHARES))
            bound = max(bound, logit(low) - logit(member.mean()))
    return float(bound)


def risk_by_group(
    member: Mask, scores: Floats, threshold: float, groups: Array
) -> list[dict[str, object]]:
    """The most exposed first. Small groups are pooled without their names, and come last."""
    codes, names = pd.factorize(pd.Series(groups).astype(object).fillna("(missing)").map(str))
    sizes = np.bincount(codes[member], minlength=len(names))
    shown = [
        i for i in np.argsort(-sizes, kind="stable")[:MOST_GROUPS] if sizes[i] >= SMALLEST_GROUP
    ]
    # A small remainder could be worked out from the totals.
    while shown and 0 < sizes.sum() - sizes[shown].sum() < SMALLEST_GROUP:
        shown.pop()

    def row(name: str | None, chosen: Mask) -> dict[str, object]:
        named, members = (scores > threshold)[chosen], member[chosen]
        hits, enough = int(named[members].sum()), (~members).sum() >= SMALLEST_GROUP
        low, high = proportion_interval(hits, members.sum())
        return {
            "name": name,
            "members": int(members.sum()),
            "tpr": hits / int(members.sum()),
            "low": low,
            "high": high,
            "fpr": float(named[~members].mean()) if enough else None,
            "auc": auc(members, scores[chosen]) if enough else None,
        }

    rows = sorted((row(names[i], codes == i) for i in shown), key=lambda r: -r["tpr"])  # type: ignore[operator]
    rest = ~np.isin(codes, shown)
    return [*rows, row(None, rest)] if shown and member[rest].any() else rows
