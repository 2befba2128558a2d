"""LiRA (Carlini et al.): compare the margin with Gaussians fitted to references."""

from collections.abc import Callable
from functools import lru_cache

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, ReferenceAttack, Scorer, Source
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.gaussians import (
    Variance,
    fit_gaussians,
    likelihood_ratio,
    log_density,
    standing,
    whitening,
)
from miaudit.config.queries import Logits


def reference_margins(trial: Trial) -> list[Floats]:
    return [reference.margin for reference in trial.references]


class GaussianAttack(ReferenceAttack):
    variance: Variance = "auto"
    """One variance for all records, or one for each. `auto` pools below 32 models a side."""

    def logits_from(self, source: Source, allowance: Allowance) -> Needs:
        logits = (Logits(views=allowance.views),)
        return Needs(logits, logits, self.count(allowance, source), source)


class LiraOffline(GaussianAttack):
    """How far the margin stands above those of models that never saw the record."""

    title = "LiRA offline (Carlini et al.)"

    two_sided: bool = False
    """Score by minus the log density, as the published code does. It also flags records that
    the model fits unusually badly."""

    def needs(self, allowance: Allowance) -> Needs:
        return self.logits_from("offline", allowance)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        return self.test

    def test(self, trial: Trial) -> Floats:
        margins, is_out = reference_margins(trial), ~trial.trained_on
        whiten = whitening(margins, [is_out], trial.model.width)
        out = fit_gaussians(list(map(whiten, margins)), is_out, self.variance)
        own = whiten(trial.model.margin)
        return -log_density(own, *out) if self.two_sided else standing(own, *out)


class LiraOnline(GaussianAttack):
    """The likelihood ratio of the margin under models trained with and without the record."""

    title = "LiRA online (Carlini et al.)"
    learns_direction = True

    def needs(self, allowance: Allowance) -> Needs:
        return self.logits_from("online", allowance)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        @lru_cache(1)  # the shadow and the target have the same references
        def fitted(*references: Outputs) -> Callable[[Floats], Floats]:
            inside = Trial(references[0], references).trained_on
            signals = [each.signal for each in references]
            whiten = whitening(signals, [inside, ~inside], references[0].width)
            ratio = likelihood_ratio(list(map(whiten, signals)), inside, self.variance)
            return lambda own: ratio(whiten(own))

        return lambda trial: fitted(*trial.references)(trial.model.signal)
