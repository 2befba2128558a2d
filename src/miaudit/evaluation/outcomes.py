"""Each attack's scores on the target and on held-out models, and the choice of the headline."""

from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.attacks.choice import strongest
from miaudit.attacks.stage import load_scores
from miaudit.data.splits import Split
from miaudit.evaluation.worst_case import Scored
from miaudit.specs import JudgedAttack, Pool
from miaudit.store.entries import Store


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
    candidates, references = _unit_numbers(split, "candidates"), []
    for pool, (member, own) in zip(spec.held_out, held_out, strict=False):
        # A pool of candidates lists them in their order.
        covered = np.isin(candidates, _unit_numbers(split, pool)[: len(own)])
        if covered.sum() == len(own):
            references.append(Scored(np.zeros_like(covered), np.full(len(covered), np.nan)))
            references[-1].member[covered], references[-1].scores[covered] = member, own
    return Outcome(spec, scores, Scored(*held_out[0]) if held_out else None, references)


def _unit_numbers(split: Split, pool: Pool) -> Ints:
    return split.unit_of(split.pools[pool])[split.units(pool).starts]


def choose_headline(outcomes: dict[str, Outcome]) -> str:
    """Return the attack that combines the others, or else the strongest on a held-out model."""
    if combining := [name for name, each in outcomes.items() if each.spec.combines]:
        return combining[0]
    return strongest(
        {n: (o.shadow.member, o.shadow.scores) if o.shadow else None for n, o in outcomes.items()}
    )
