"""RAPID: a learned scorer that sees a record's raw signal beside the calibrated one."""

from dataclasses import replace

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.scorers.settings import ScorerSettings
from miaudit.attacks.watson import Watson


class Rapid(Watson):
    """A scorer on (signal, calibrated signal), trained on the shadow."""

    title = "RAPID"
    trains_a_network = True

    scorer: ScorerSettings = ScorerSettings()
    """The scorer."""

    def needs(self, allowance: Allowance) -> Needs:
        return replace(super().needs(allowance), learns=True)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        from miaudit.attacks.scorers.learn import learn_scorer

        def describe(trial: Trial) -> Floats:
            # Negated, so that for the loss these are RAPID's (L, L − mean reference L).
            return -np.column_stack([self.raw(trial.model), self.calibrated(trial)])

        return learn_scorer(describe, rehearsal, self.scorer)
