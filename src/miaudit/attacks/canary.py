"""Canary (Wen et al.): LiRA on queries that were optimised to tell IN from OUT."""

import numpy as np

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, ReferenceAttack, Scorer, Source
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.gaussians import fit_gaussians, likelihood_ratio, standing
from miaudit.config.queries import Crafted, Crafting


def _margins(trial: Trial) -> tuple[Floats, Floats]:
    """Return the model's and the references' margins, with the crafted queries as views."""
    everyone = [trial.model, *trial.references]
    margins = np.stack([outputs.queried["crafted"][..., 0] for outputs in everyone], dtype=float)
    return margins[0], margins[1:]


class _Canary(ReferenceAttack):
    crafting: Crafting = Crafting()
    """How the queries are optimised."""

    def crafted_on(self, source: Source, allowance: Allowance) -> Needs:
        crafted = (Crafted(crafting=self.crafting),)
        return Needs(crafted, crafted, self.count(allowance, source), source, data=("images",))


class CanaryOffline(_Canary):
    """Offline LiRA, on queries that bring the label's logit to 0 under OUT models."""

    title = "Canary offline (Wen et al.)"

    def needs(self, allowance: Allowance) -> Needs:
        return self.crafted_on("offline", allowance)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        def score(trial: Trial) -> Floats:
            own, theirs = _margins(trial)
            return standing(own, *fit_gaussians(theirs, ~trial.trained_on, "pooled"))

        return score


class CanaryOnline(_Canary):
    """Online LiRA, on queries that pull IN and OUT models apart."""

    title = "Canary online (Wen et al.)"

    def needs(self, allowance: Allowance) -> Needs:
        return self.crafted_on("online", allowance)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        def score(trial: Trial) -> Floats:
            own, theirs = _margins(trial)
            return likelihood_ratio(theirs, trial.trained_on, "pooled")(own)

        return score
