"""An attack's metrics, from its scores and the target's membership."""

from collections.abc import Iterable

from miaudit.arrays import Floats, Mask, auc
from miaudit.evaluation.intervals import Interval, auc_interval, proportion_interval, tpr_interval
from miaudit.evaluation.roc import Roc, allowed_false_positives


def measure(
    member: Mask,
    scores: Floats,
    shadow: Roc | float,
    fprs: Iterable[float],
    is_paired: bool = False,
) -> dict[str, float]:
    """Return the metrics. `shadow` sets the thresholds: a shadow model's ROC, or a threshold."""
    roc = Roc.of(member, scores)
    flagged = scores > (shadow.balanced_threshold() if isinstance(shadow, Roc) else shadow)
    right = [flagged[member], ~flagged[~member]]
    accuracy = sum(side.mean() for side in right) / 2
    trials = 4 / sum(1 / len(side) for side in right)  # of a proportion with this variance
    metrics = {
        **_with_interval("auc", auc(member, scores), auc_interval(member, scores, is_paired)),
        **_with_interval(
            "balanced_accuracy", accuracy, proportion_interval(accuracy * trials, trials)
        ),
        "best_balanced_accuracy": roc.best_balanced_accuracy(),
    }
    for fpr in fprs:
        metrics |= _with_interval(f"tpr_at_fpr_{fpr:g}", roc.tpr_at(fpr), tpr_interval(roc, fpr))
        metrics[f"too_few_nonmembers_{fpr:g}"] = allowed_false_positives(fpr, roc.nonmembers) == 0
        if isinstance(shadow, Roc):
            flagged = scores > shadow.threshold_at(fpr)
            metrics[f"threshold_tpr_{fpr:g}"] = float(flagged[member].mean())
            metrics[f"threshold_fpr_{fpr:g}"] = float(flagged[~member].mean())
    return metrics | {"members": roc.members, "nonmembers": roc.nonmembers}


def _with_interval(name: str, value: float, interval: Interval) -> dict[str, float]:
    return {name: float(value), f"{name}_low": interval[0], f"{name}_high": interval[1]}
