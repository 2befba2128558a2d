"""Each attack's scores on the target and on held-out models, and the choice of the headline."""

from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.stage import load_scores
from miaudit.data.splits import Split
from miaudit.evaluation.worst_case import Scored, pooled_roc
from miaudit.specs import JudgedAttack
from miaudit.store.entries import Store

# Strongest first, as they usually are. It decides where the references cannot.
PREFERENCE = (
    *("rotation_online", "lira_online", "rotation_offline", "rapid", "rapid_lira"),
    *("lira_offline", "rmia", "watson", "boundary", "lomime", "loss", "gap"),
)
JUDGED_FPRS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True)
class Outcome:
    spec: JudgedAttack
    scores: Floats
    shadow: Scored | None
    """The first held-out model's."""
    references: list[Scored]
    """Those of the models that were attacked on candidates, with a score or NaN for each."""


def load_outcome(store: Store, spec: JudgedAttack, split: Split) -> Outcome:
    scores, held_out, _ = load_scores(store, spec.key)
    candidates, references = split.pools["candidates"], []
    for pool, (member, own) in zip(spec.held_out, held_out, strict=True):
        # A pool of candidates lists them in their order.
        covered = np.isin(candidates, split.pools[pool][: len(own)])
        if covered.sum() == len(own):
            references.append(Scored(np.zeros_like(covered), np.full(len(covered), np.nan)))
            references[-1].member[covered], references[-1].scores[covered] = member, own
    return Outcome(spec, scores, Scored(*held_out[0]) if held_out else None, references)


def choose_headline(outcomes: dict[str, Outcome]) -> str:
    """The attack with the highest TPRs on a held-out model, over several low FPRs."""
    names = sorted(outcomes, key=lambda name: (*PREFERENCE, name).index(name))
    if outcomes[names[0]].shadow is None:
        return names[0]

    def merit(name: str) -> float:
        shadow = outcomes[name].shadow
        return -1 if shadow is None else sum(map(pooled_roc([shadow]).tpr_at, JUDGED_FPRS))

    return max(names, key=merit)
