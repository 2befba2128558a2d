"""An attack on a tree ensemble's file: its leaves hold sums over the members."""

from miaudit.attacks.base import Allowance, Attack, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal
from miaudit.config.data import SplitSettings
from miaudit.config.queries import Leaves as LeafQuery
from miaudit.config.recipe import Recipe


class Leaves(Attack):
    """The log-odds of membership under the equations that the leaves give."""

    title = "Leaves"
    gives_log_odds = True

    solver: LeafQuery = LeafQuery()
    """How much work the solver may do."""

    def needs(self, allowance: Allowance) -> Needs:
        return Needs(
            (self.solver,),
            source="online",
            access="weights",
            data=("table", "images"),
            proviso="all members among the candidates",
        )

    def objection(self, recipe: Recipe, split: SplitSettings) -> str | None:
        return None if recipe.estimator else "it reads only trees, so give an `estimator`"

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        rehearsal.trial.model.inspected("leaves")  # raises if the equations fail on the shadow
        return lambda trial: trial.model.inspected("leaves")
