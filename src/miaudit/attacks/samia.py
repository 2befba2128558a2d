"""SAMIA (Yuan and Zhang): self-attention over each class's probability and sensitivity."""

from typing import Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from miaudit.arrays import Floats, log_softmax
from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.scorers.settings import ScorerSettings
from miaudit.config.queries import Logits, Sensitivity


class SamiaScorer(ScorerSettings):
    kind: Literal["mlp", "transformer"] = "transformer"
    epochs: PositiveInt = 100
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["cosine", "constant", "steps"] = "steps"


def _describe(trial: Trial) -> Floats:
    """Return the scorer's input: a token of three numbers for each class."""
    model = trial.model
    probability = np.exp(log_softmax(model.logits[:, 0]))
    is_label = np.arange(probability.shape[1]) == model.labels[:, None]
    return np.stack([probability, model.queried["sensitivity"][:, 0], is_label], axis=2)


class Samia(Attack):
    """A transformer on each class's probability, sensitivity and one-hot label."""

    title = "SAMIA (Yuan and Zhang)"
    trains_a_network = True

    sensitivity: Sensitivity = Sensitivity()
    """How the sensitivity is measured."""
    scorer: SamiaScorer = SamiaScorer()
    """The scorer."""

    def needs(self, allowance: Allowance) -> Needs:
        return Needs((Logits(), self.sensitivity), learns=True, data=("table", "images"))

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        from miaudit.attacks.scorers.learn import learn_scorer

        return learn_scorer(_describe, rehearsal, self.scorer)
