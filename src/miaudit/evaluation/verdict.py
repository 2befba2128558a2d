"""An audit's verdict, its risk level and its release gate. A pass needs evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from miaudit.evaluation.significance import leak_p_value
from miaudit.evaluation.subgroups import Subgroup
from miaudit.evaluation.worst_case import Scored, WorstCase

LEAK_LEVEL = 0.01
HEADLINE_SHARE = 0.5  # of that level; the other attacks and the subgroups halve the rest
# In the order in which a failure is named as the cause.
CONTROL_LEVELS = {
    "blind": 0.004,
    "swapped": 0.002,
    "fit": 0.002,
    "accuracy": 0.002,
    "expected_leak": 0.002,
    "excess_leak": 0.002,
    "agreement": 0.002,
    "refit": 0.002,
    "size": 0.002,
}
MOST_LOW_TPR, MOST_MODERATE_TPR = 0.05, 0.20

Risk = Literal["low", "moderate", "high"]


@dataclass(frozen=True)
class Verdict:
    name: Literal["leak", "no_leak_found", "confounded"]
    risk: Risk | None
    """None if the audit is confounded."""
    cause: str | None = None
    """The control that confounded it."""


def failed_controls(p_values: Mapping[str, float]) -> list[str]:
    return [name for name, level in CONTROL_LEVELS.items() if p_values.get(name, 1) <= level]


def overall_p_value(
    target: Mapping[str, Scored], headline: str, subgroups: Sequence[Subgroup]
) -> float:
    """The leak test on every attack and subgroup, joined by a weighted Bonferroni bound."""
    others = [own for name, own in target.items() if name != headline]
    parts = [own.of(each.rows) for own in target.values() for each in subgroups]
    rest = (1 - HEADLINE_SHARE) / 2
    families = [([target[headline]], HEADLINE_SHARE), (others, rest), (parts, rest)]
    corrected = (
        leak_p_value(each.member, each.scores) * len(tests) / share
        for tests, share in families
        for each in tests
    )
    return min(1.0, *corrected)


def judge(
    p_value: float, worst_tpr: float, failed: Sequence[str], is_estimate: bool = False
) -> Verdict:
    """If the figures are an estimate for the recipe, any failed control confounds them."""
    if failed and is_estimate:
        return Verdict("confounded", None, failed[0])
    risk: Risk = (
        "low"
        if worst_tpr <= MOST_LOW_TPR
        else "moderate"
        if worst_tpr <= MOST_MODERATE_TPR
        else "high"
    )
    # Only unlike files can fake a leak. The other faults hide one, so a large leak stands.
    too_small = ("low", "moderate") if "expected_leak" in failed else ("low",) if failed else ()
    if p_value <= LEAK_LEVEL and "blind" not in failed and risk not in too_small:
        return Verdict("leak", risk)
    if failed:
        return Verdict("confounded", None, failed[0])
    return Verdict("no_leak_found", "low")


def decide_gate(
    limit: float, verdict: Verdict, found: WorstCase, expected_tpr: float, doubts: Sequence[str]
) -> tuple[Literal["passed", "failed", "undecided"], list[str]]:
    """The outcome, and why it is undecided. `doubts` say that the figures may be too low."""
    if verdict.name == "leak" and found.worst.tpr > limit:
        return "failed", []
    reasons = [
        *doubts,
        *["interval"] * (found.ceiling.interval[1] > limit),
        *["recipe_leaks"] * (expected_tpr > limit),
    ]
    return "undecided" if reasons else "passed", reasons
