"""Attack D (Ye et al.): references distilled from the model itself."""

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.gaussians import Variance, fit_gaussians, standing
from miaudit.attacks.lira import GaussianAttack, reference_margins


class AttackD(GaussianAttack):
    """Where the model's margin stands among those of its students."""

    title = "Attack D (Ye et al.)"

    variance: Variance = "per_record"

    def needs(self, allowance: Allowance) -> Needs:
        return self.logits_from("distilled", allowance)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        def score(trial: Trial) -> Floats:
            students = reference_margins(trial)
            fitted = fit_gaussians(students, ~trial.trained_on, self.variance, centre="mean")
            return standing(trial.model.margin, *fitted)

        return score
