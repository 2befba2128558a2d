"""The design of an audit that has no hold-out: models of the recipe are attacked in its place."""

from dataclasses import replace

from miaudit.attacks.base import Needs
from miaudit.auditing.references import TrainedReferences
from miaudit.errors import InapplicableError
from miaudit.pipeline.design import Setups


class RecipeDesign(TrainedReferences):
    """Every candidate is a member, and each *fold model* leaves out one fold of them.

    The fold models have the role `shadow`. The references are split into folds independently, and
    scorers, thresholds and the headline come from those alone.
    """

    def fold_models(self) -> tuple[str, ...]:
        return tuple(self.reference("shadow", i) for i in range(len(self._sets["shadow"])))

    def setups(self, needs: Needs) -> Setups:
        if needs.extraction:
            raise InapplicableError("copies the model itself, so it needs --nonmembers.")
        setups = super().setups(needs)
        folds = tuple(replace(setups.target, model=key) for key in self.fold_models())
        # A search for stored records is the one attack that needs no non-members.
        target = setups.target if needs.queries == {"contents"} else folds[0]
        return replace(setups, target=target, folds=folds)
