"""An audit's verdict, and the controls that can withhold it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr

from miaudit.arrays import Floats, Mask
from miaudit.evaluation.blind import Blind
from miaudit.evaluation.significance import leak_p_value

LEAK_LEVEL = 0.01
CONTROL_LEVELS = {"blind": 0.004, "swapped": 0.002, "accuracy": 0.002, "other_attack": 0.002}
TOLERATED_ACCURACY_GAP = 0.05


@dataclass(frozen=True)
class Judgement:
    verdict: Literal["leak", "no_leak_found", "confounded"]
    cause: str | None
    """The control that made it `confounded`."""
    p_value: float
    controls: dict[str, float]
    """The p-value of each."""


def judge(
    member: Mask, scores: Mapping[str, Floats], headline: str, blind: Blind, accuracy: float | None
) -> Judgement:
    """`accuracy` is the p-value of `accuracy_test`, if there are references."""
    p_value = leak_p_value(member, scores[headline])
    others = [leak_p_value(member, own) for name, own in scores.items() if name != headline]
    controls = {
        "blind": blind.p_value,
        "swapped": leak_p_value(~member, scores[headline]),
        "accuracy": accuracy,
        "other_attack": min(1, len(others) * min(others)) if others else None,
    }
    run = {name: own for name, own in controls.items() if own is not None}
    failed = [name for name, own in run.items() if own <= CONTROL_LEVELS[name]]
    # Poor references weaken an attack. They cannot fake a leak, so a leak stands despite them.
    if p_value <= LEAK_LEVEL and "blind" not in failed:
        return Judgement("leak", None, p_value, run)
    if failed:
        return Judgement("confounded", failed[0], p_value, run)
    return Judgement("no_leak_found", None, p_value, run)


def accuracy_test(
    target_right: Mask, references_right: Mask, held_out: Mask
) -> tuple[float, float]:
    """The references' accuracy on the target's non-members, and a p-value for being far from it.

    The last two are (references, records), and each record is held out of some reference.
    """
    by_record = references_right.mean(axis=0, where=held_out)
    gaps = target_right - by_record
    if abs(gaps.mean()) <= TOLERATED_ACCURACY_GAP:
        return float(by_record.mean()), 1.0
    # Models of one recipe differ too, by more than the records' sampling if training is unstable.
    leads = (references_right - target_right.astype(float)) * held_out
    by_model = leads.sum(axis=1) / held_out.sum(axis=1).clip(min=1)
    error = np.sqrt(max(gaps.var() / len(gaps), by_model.var() * (1 + 2 / len(by_model)), 1e-12))
    return float(by_record.mean()), float(2 * ndtr(-abs(gaps.mean()) / error))
