"""Tests of whether the target behaves as a model of its recipe, trained on its members, would.

Each gives a p-value, which is 1 for a difference that is too small to matter. Arrays about the
references have the shape (references, units), where a unit is a record or a person.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from miaudit.arrays import Array, Floats, Mask, auc
from miaudit.evaluation.intervals import tpr_interval
from miaudit.evaluation.worst_case import FPR, Scored, pooled_roc

TOLERATED_UTILITY_GAP = 0.05
TOLERATED_PROBABILITY_GAP = 0.01
TOLERATED_AUC_GAP = 0.02
TOLERATED_SHARE_OF_LEAK = 0.25  # of the references' AUC above one half
TOLERATED_TPR = 0.04
FEWEST_TO_COMPARE = 10
BETTER_THAN_CHANCE_Z, SHUFFLES = 2.0, 50
REFIT_DISTANCE = 0.25  # as a share of the nearest reference's


def utility_test(target: Floats, references: Floats, used: Mask, slack: float = 0) -> float:
    """Whether the target's utility is far from that of the references, where they are `used`.

    `slack` is a gap that is to be expected, beyond the tolerated one.
    """
    gaps = target - references.mean(axis=0, where=used)
    by_model = ((references - target) * used).sum(axis=1) / used.sum(axis=1).clip(min=1)
    error = gaps.std() / np.sqrt(len(gaps))
    p_value = _p_value(abs(gaps.mean()), TOLERATED_UTILITY_GAP + slack, error, by_model)
    return min(1, 2 * p_value)


def beats_chance(utility: Callable[[Floats, Array], Floats], values: Floats, labels: Array) -> bool:
    """Whether the values suit their own labels better than others', or hardly vary at all."""
    rng = np.random.default_rng(0)
    chance = np.array([utility(values, rng.permutation(labels)).mean() for _ in range(SHUFFLES)])
    if chance.std() * len(labels) < 1:
        return True
    return bool(
        utility(values, labels).mean() > chance.mean() + BETTER_THAN_CHANCE_Z * chance.std()
    )


def agreement_test(target: Floats, member: Mask, references: Floats, inside: Mask) -> float | None:
    """Whether the target is over twice as far from the references as they are from each other.

    The values are `Task.fit`, such as the true class's probability, with a column for each output.
    Two models are compared on the records that neither trained on.
    """

    def distances(pairs: list[tuple[Floats, Floats, Mask]]) -> Floats:
        usable = (pair for pair in pairs if pair[2].sum() >= FEWEST_TO_COMPARE)
        return np.array([np.abs(one - other)[rows].mean() for one, other, rows in usable])

    models = list(zip(references, ~inside, strict=True))
    among = distances([(a, b, x & y) for (a, x), (b, y) in combinations(models, 2)])
    to_target = distances([(target, each, out & ~member) for each, out in models])
    if not (len(among) and len(to_target)):
        return None
    usual = among.mean()
    return _p_value(to_target.mean() - usual, usual + TOLERATED_PROBABILITY_GAP, 0, among)


def is_the_references_mean(target: Floats, references: Floats) -> bool:
    """Whether the target is far nearer to the references' mean than any of them is.

    A smooth model that trained on all the candidates is, however little its recipe leaks.
    """
    centre = references.mean(axis=0)
    nearest = min(np.abs(each - centre).mean() for each in references)
    return bool(np.abs(target - centre).mean() < REFIT_DISTANCE * nearest)


def expected_leak_test(
    target: Scored,
    references: Sequence[Scored],
    by_model: Floats | None = None,
    least_gap: float = TOLERATED_AUC_GAP,
) -> float:
    """Whether one attack finds far less in the target than in the references, by AUC or by TPR.

    `by_model` has the AUCs of single models, where the references are pooled already.
    """
    areas = np.array([auc(each.member, each.scores) for each in references])
    error = np.sqrt(_auc_variance(target) + _auc_variance(references[0]) / len(references))
    tolerated = max(least_gap, TOLERATED_SHARE_OF_LEAK * (areas.mean() - 0.5))
    gap = areas.mean() - auc(target.member, target.scores)
    by_auc = _p_value(gap, tolerated, error, areas if by_model is None else by_model)
    found, expected = (tpr_interval(pooled_roc(each), FPR) for each in ([target], references))
    return 0.0 if expected[0] > max(TOLERATED_TPR, 1.5 * found[1]) else by_auc


def _auc_variance(model: Scored) -> float:
    """The sampling variance of the AUC at chance, where it is largest."""
    members, others = model.member.sum(), (~model.member).sum()
    return float((members + others + 1) / (12 * members * others))


def _p_value(gap: float, tolerated: float, sampling_error: float, by_model: Floats) -> float:
    """Models of one recipe differ too, by more than the sampling error if training is unstable."""
    if gap <= tolerated:
        return 1.0
    spread = by_model.std() * np.sqrt(1 + 2 / len(by_model))
    return float(ndtr(-gap / max(sampling_error, spread, 1e-6)))
