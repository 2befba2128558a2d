"""A search of the model's file for the records themselves."""

from miaudit.arrays import Floats
from miaudit.attacks.base import Allowance, Needs, ShadowFreeAttack
from miaudit.attacks.evidence import Trial
from miaudit.config.queries import Contents

STORED = 1.0
"""The score of a record that the file holds."""


class StoredRows(ShadowFreeAttack):
    """1 if the file holds the record. Otherwise higher the rarer a string of it that it holds."""

    title = "Stored rows"
    one_record_suffices = True

    def needs(self, allowance: Allowance) -> Needs:
        return Needs((Contents(),), access="weights", data=("table", "images"))

    def score(self, trial: Trial) -> Floats:
        return trial.model.inspected("contents")

    def threshold(self, trial: Trial) -> float:
        return 0.0
