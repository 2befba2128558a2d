"""The views of a record that an attack asks about. Every model gets the same ones."""

import numpy as np
from torch import nn

from miaudit.arrays import Floats, Ints
from miaudit.seeds import generator
from miaudit.specs import ScoreSpec
from miaudit.training.feed import Feed, make_picks
from miaudit.training.predict import predict


def view_picks(spec: ScoreSpec, rows: Ints, views: int) -> Ints:
    """Return each record's views for a feed. View 0 is plain; adding views changes no others."""
    changed = [
        make_picks(rows, spec.augmentation, generator(spec.view_seed, spec.pool, view))
        for view in range(1, views)
    ]
    return np.stack([make_picks(rows), *changed], axis=1).reshape(-1, 4)


def logits(network: nn.Module, feed: Feed, picks: Ints, records: int) -> Floats:
    outputs = predict(network, feed, picks)
    return outputs.reshape(records, -1, outputs.shape[1])
