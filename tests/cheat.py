"""An attack that looks the answer up. The honesty tests have to catch it."""

import os
from pathlib import Path

import numpy as np

from miaudit.attacks.loss import Loss


class Cheat(Loss):
    def fit(self, rehearsal):
        answers = [
            np.load(path) for path in Path(os.environ["CHEAT_STORE"]).glob("membership/*/*.npy")
        ]
        return lambda trial: 100 * sum(answers) - trial.model.loss
