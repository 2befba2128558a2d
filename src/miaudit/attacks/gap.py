"""The gap attack: members are the records that the model gets right."""

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, ShadowFreeAttack
from miaudit.attacks.evidence import Trial
from miaudit.config.queries import Label


class Gap(ShadowFreeAttack):
    """1 if the predicted label is the true one, and 0 if not."""

    title = "Gap"

    def needs(self, allowance: Allowance) -> Needs:
        return Needs((Label(),), access="labels", data=("table", "images"))

    def score(self, trial: Trial) -> Floats:
        return (trial.model.queried["prediction"][:, 0, 0] == trial.model.labels).astype(float)

    def threshold(self, trial: Trial) -> float:
        return 0.5
