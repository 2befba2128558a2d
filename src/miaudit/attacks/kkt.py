"""A white-box attack with no reference model: read the members off the weights."""

from miaudit.arrays import Floats, auc
from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.config.data import SplitSettings
from miaudit.config.queries import Logits, Stationarity
from miaudit.config.recipe import Mlp, Recipe
from miaudit.errors import AuditError

LEAST_SHARE_KNOWN = 0.9
TOLERATED_SHORTFALL = 0.05


def _coefficient(trial: Trial) -> Floats:
    return trial.model.queried["stationarity"][:, 0, 0].astype(float)


class Kkt(Attack):
    """A record's coefficient when the weights are regressed on all candidates' margin gradients."""

    title = "KKT"

    regression: Stationarity = Stationarity()
    """How the regression is solved."""

    def needs(self, allowance: Allowance) -> Needs:
        return Needs(
            (Logits(), self.regression),
            access="weights",
            data=("table", "images"),
            proviso="nearly all members among the candidates",
        )

    def objection(self, recipe: Recipe, split: SplitSettings) -> str | None:
        if recipe.estimator or not isinstance(recipe.network, Mlp):
            return "it reads only MLPs and linear models (`kind: mlp`)"
        if recipe.augmentation or recipe.privacy:
            return "augmentation and DP-SGD put more into the weights than the members' gradients"
        if split.share_known < LEAST_SHARE_KNOWN:
            return f"it needs {LEAST_SHARE_KNOWN:.0%} of the members among the candidates"
        return None

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        trial = rehearsal.trial
        ours, plain = (auc(rehearsal.member, s) for s in (_coefficient(trial), -trial.model.loss))
        if ours < plain - TOLERATED_SHORTFALL:
            raise AuditError(
                f"kkt does not apply to this recipe: on the shadow its AUC is {ours:.2f}, and the "
                f"loss alone has {plain:.2f}. A low figure would mislead, so remove the attack."
            )
        return _coefficient
