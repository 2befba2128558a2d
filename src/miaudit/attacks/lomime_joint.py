"""Extraction that also fits each candidate's influence on the target's labels."""

from typing import Literal

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.extracting import ExtractingAttack
from miaudit.config.extraction import Extraction
from miaudit.config.queries import Influence, Linearised, Logits


class JointExtraction(Extraction):
    synthesis: Literal["perturb", "blend"] = "blend"
    selection: Literal["active", "margin", "random"] = "margin"


def _describe(trial: Trial) -> Floats:
    """Each column in units of its own spread, so that a mix carries over between models."""
    queried = trial.model.queried
    distance = queried["gradient"][:, 0, 0]
    margins = trial.model.margin[:, 0], trial.references[0].margin[:, 0]
    columns = np.column_stack([queried["influence"][:, 0, 0], *margins, distance, distance > 0])
    return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12)


class LomimeJoint(ExtractingAttack, Attack):
    """A mix of the surrogate's margin, that of a model of all candidates, and each candidate's
    influence on the target's labels. Unlike `lomime`, it trains on the labelled candidates."""

    title = "LoMime joint"

    extraction: JointExtraction = JointExtraction()
    influence: Influence = Influence()
    """How the influence is fitted."""

    def needs(self, allowance: Allowance) -> Needs:
        return Needs(
            of_model=(Logits(), Linearised(), self.influence),
            of_references=(Logits(),),
            references=1,
            source="all_candidates",
            learns=True,
            extraction=self.extraction,
            budget=self.budgets[0],
            access="labels",
            data=("table", "images"),
            proviso="their labels",
        )

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        from sklearn.linear_model import LogisticRegression

        mix = LogisticRegression().fit(_describe(rehearsal.trial), rehearsal.member)
        return lambda trial: mix.decision_function(_describe(trial))

    def columns(self) -> dict[str, str]:
        return {"selection": self.extraction.selection}
