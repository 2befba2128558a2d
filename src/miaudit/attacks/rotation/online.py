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
        shadows = range(min(len(trained_on), max(MOST_SHADOWS, size)))
        turns = (
            (_describe(panel, 1 + i, trained_on, i // size, size), trained_on[i]) for i in shadows
        )
        classify = self.learn(turns, rehearsal)

        def score(attacked: Trial) -> Floats:
            own = panel if attacked is rehearsal.trial else self.panel(attacked)
            # As in training, a block is left out; each in turn, so that every reference counts.
            blocks = range(len(shadows) // size)
            features = (_describe(own, 0, attacked.trained_on, block, size) for block in blocks)
            return np.mean([classify(each) for each in features], axis=0)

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


def _describe(panel: Panel, model: int, trained_on: Mask, left_out: int, size: int) -> Floats:
    """A shadow's own block would give its members away, so it is never among its references."""
    kept = np.r_[False, np.arange(len(trained_on)) // size != left_out][:, None]
    inside = np.array([trained_on[0], *trained_on])  # the first row is the trial's own model
    rows = np.arange(trained_on.shape[1])
    sides = [kept & inside, kept & ~inside]
    return panel.describe(model, rows, np.full(len(rows), 1 / len(rows)), sides)
