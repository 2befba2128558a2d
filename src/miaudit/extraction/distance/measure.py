"""Label-only queries about records: their labels, and their distances to the boundary."""

from collections.abc import Callable

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import HopSkipJump, Label, Linearised, Walks
from miaudit.extraction.distance import RANDOM_GOALS
from miaudit.extraction.distance.gradient import nearest_boundary
from miaudit.extraction.distance.walks import walk_lengths
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.extraction.oracle import LabelOracle
from miaudit.seeds import generator


def measure(
    model: FlatModel | Callable[[Floats], Ints],
    records: Floats,
    labels: Ints | None,
    domain: Domain,
    query: Label | Walks | HopSkipJump | Linearised,
    seed: int,
) -> tuple[Floats, Ints, int]:
    """Return a value and a label for each record, and the number of queries spent.

    The value is the predicted class for a `Label` query, and otherwise the distance to the
    boundary, which is 0 for a misclassified record. Without `labels`, the predictions serve as
    labels.
    """
    target = model.labels if isinstance(model, FlatModel) else model
    oracle = LabelOracle(target, None if isinstance(query, HopSkipJump) else domain)
    predicted = oracle(records)
    labels = predicted if labels is None else labels
    if isinstance(query, Label):
        return predicted.astype(np.float32), labels, oracle.queries
    distances = np.zeros(len(records), np.float32)
    correct = predicted == labels
    own = records[correct], labels[correct]
    if not correct.any():
        return distances, labels, oracle.queries
    if isinstance(query, Linearised):
        assert isinstance(model, FlatModel)
        distances[correct], _ = nearest_boundary(model, *own, domain, query)
        return distances, labels, oracle.queries
    # Searches need points of another class. Random inputs nearly always supply them.
    noise = domain.sample(RANDOM_GOALS, generator("goals", seed))
    goals = noise, oracle(noise)
    if len(np.unique(goals[1])) == 1:
        goals = np.concatenate([noise, records]), np.concatenate([goals[1], predicted])
    if isinstance(query, Walks):
        distances[correct] = walk_lengths(
            oracle, *own, goals, domain, query, generator("walks", seed)
        )
    else:
        from miaudit.extraction.distance.hopskipjump import hop_skip_jump

        distances[correct] = hop_skip_jump(oracle, *own, goals, domain, query, seed)
    return distances, labels, oracle.queries
