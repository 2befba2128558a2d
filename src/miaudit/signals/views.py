"""The views of a record that an attack asks about. Every model gets the same ones."""

import numpy as np
from torch import nn

from miaudit.arrays import Floats, Ints
from miaudit.seeds import generator
from miaudit.specs import ScoreSpec
from miaudit.training.feed import Feed, make_picks
from miaudit.training.predict import predict


def view_picks(spec: ScoreSpec, rows: Ints, views: int) -> Ints:
    """Record by record. View 0 is the plain record, and more views extend fewer."""
    changed = [
        make_picks(rows, spec.augmentation, generator(spec.view_seed, spec.pool, view))
        for view in range(1, views)
    ]
    return np.stack([make_picks(rows), *changed], axis=1).reshape(-1, 4)


def logits(network: nn.Module, feed: Feed, picks: Ints, records: int) -> Floats:
    answers = predict(network, feed, picks)
    return answers.reshape(records, -1, answers.shape[1])
