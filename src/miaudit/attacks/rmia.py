"""RMIA (Zarifzadeh et al.), offline: how many population records a record's ratio beats."""

from functools import partial

import numpy as np
from pydantic import Field, PositiveFloat

from miaudit.arrays import Floats, auc, loss_of_margin
from miaudit.attacks.base import Allowance, Needs, ReferenceAttack, Scorer
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.config.queries import Logits

CHOICES_OF_A = np.linspace(0, 1, 11)


def _probability(outputs: Outputs) -> Floats:
    return np.exp(-loss_of_margin(outputs.margin)).mean(axis=1)


def _ratio(trial: Trial, a: float) -> Floats:
    typical = (1 + a) / 2 * trial.mean_out(_probability) + (1 - a) / 2
    return _probability(trial.model) / np.maximum(typical, np.finfo(float).tiny)


class Rmia(ReferenceAttack):
    """The share of population records whose probability ratio this record's exceeds γ-fold."""

    title = "RMIA (Zarifzadeh et al.)"

    a: float | None = Field(None, ge=0, le=1)
    """How far a probability under IN models follows that under OUT models. By default the best
    of 0, 0.1, ..., 1 by AUC on the shadow."""
    gamma: PositiveFloat = 1.0
    """γ. RMIA's paper uses 2."""

    def needs(self, allowance: Allowance) -> Needs:
        logits = (Logits(views=allowance.views),)
        return Needs(logits, logits, self.count(allowance), learns=self.a is None, population=True)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        def merit(a: float) -> float:
            return auc(rehearsal.member, self._score(rehearsal.trial, a))

        return partial(self._score, a=max(CHOICES_OF_A, key=merit) if self.a is None else self.a)

    def _score(self, trial: Trial, a: float) -> Floats:
        assert trial.population is not None
        bars = np.sort(self.gamma * _ratio(trial.population, a))
        return np.searchsorted(bars, _ratio(trial, a)) / len(bars)
