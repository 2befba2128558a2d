"""A white-box attack with no reference model: read the members off the weights."""

from miaudit.arrays import auc
from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal
from miaudit.config.data import SplitSettings
from miaudit.config.queries import Logits, Stationarity
from miaudit.config.recipe import Mlp, Recipe
from miaudit.errors import InapplicableError

LEAST_SHARE_KNOWN = 0.9
TOLERATED_SHORTFALL = 0.05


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
        if not (recipe.estimator or isinstance(recipe.network, Mlp)):
            return "it reads only MLPs and linear models (`kind: mlp`, or an `estimator`)"
        if recipe.augmentation or recipe.privacy:
            return "augmentation and DP-SGD put more into the weights than the members' gradients"
        if split.share_known < LEAST_SHARE_KNOWN:
            return f"it needs {LEAST_SHARE_KNOWN:.0%} of the members among the candidates"
        return None

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        shadow = rehearsal.trial.model
        coefficients = shadow.inspected("stationarity")
        if shadow.member is not None:
            ours, plain = auc(shadow.member, coefficients), auc(shadow.member, -shadow.loss)
            if ours < plain - TOLERATED_SHORTFALL:
                raise InapplicableError(
                    f"does not apply to this recipe: on the shadow model its AUC is {ours:.2f}, "
                    f"and the loss alone has {plain:.2f}."
                )
        return lambda trial: trial.model.inspected("stationarity")
