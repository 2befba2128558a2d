"""Rotation among models trained on complementary parts of the candidates."""

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Allowance, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.rotation.panel import Panel
from miaudit.attacks.rotation.shared import MOST_SHADOWS, Rotation
from miaudit.config.queries import Logits
from miaudit.errors import AuditError


class RotationOnline(Rotation):
    """One scorer, trained with each reference as the shadow of those outside its own pair."""

    title = "Rotation online"

    def needs(self, allowance: Allowance) -> Needs:
        logits = (Logits(views=allowance.views),)
        return Needs(logits, logits, self.count(allowance, "online"), "online", every_record=True)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        trained_on, panel = rehearsal.trial.trained_on, self.panel(rehearsal.trial)
        size = _block_size(trained_on)
        blocks = np.arange(len(trained_on)) // size
        # A shadow's own block would give its members away, so it is not among its references.
        turns = (
            (_describe(panel, 1 + i, trained_on, blocks != blocks[i]), trained_on[i])
            for i in range(min(len(trained_on), MOST_SHADOWS))
        )
        classify = self.learn(turns, rehearsal)

        def score(attacked: Trial) -> Floats:
            own = panel if attacked is rehearsal.trial else self.panel(attacked)
            return classify(_describe(own, 0, attacked.trained_on, np.ones(len(blocks), bool)))

        return score


def _block_size(trained_on: Mask) -> int:
    """How many models in a row hold every record equally often: 2 for pairs."""
    for size in range(2, len(trained_on) // 2 + 1):
        if len(trained_on) % size == 0:
            counts = trained_on.reshape(-1, size, trained_on.shape[1]).sum(axis=1)
            if (counts == counts[0, 0]).all() and 0 < counts[0, 0] < size:
                return size
    raise AuditError(
        f"rotation_online needs at least 4 models, in complementary pairs or equal blocks of "
        f"folds. These {len(trained_on)} are not."
    )


def _describe(panel: Panel, model: int, trained_on: Mask, usable: Mask) -> Floats:
    rows = np.arange(trained_on.shape[1])
    nobody = np.zeros(len(rows), bool)  # the panel's first model is no reference
    sides = [np.array([nobody, *(side & usable[:, None])]) for side in (trained_on, ~trained_on)]
    return panel.describe(model, rows, np.full(len(rows), 1 / len(rows)), sides)
