"""ART's HopSkipJump (Chen et al.), as LoMime runs it."""

import warnings
from collections.abc import Callable

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import HopSkipJump
from miaudit.extraction.domain import Domain
from miaudit.progress import Progress
from miaudit.seeds import derive_seed

with warnings.catch_warnings(action="ignore"):  # about optional frameworks that it does not find
    from art.attacks import evasion
    from art.estimators.classification import BlackBoxClassifier

BATCH = 16_384


def hop_skip_jump(
    ask: Callable[[Floats], Ints],
    records: Floats,
    labels: Ints,
    goals: tuple[Floats, Ints],
    domain: Domain,
    settings: HopSkipJump,
    seed: int,
) -> Floats:
    """Return each record's distance to the boundary point that the search ends on.

    ART would look for its first point with a generator that cannot be seeded, and would give 0
    where it finds none. So each search starts from one of `goals` that has another label.
    """
    classes = max(labels.max(initial=0), goals[1].max()) + 2

    def one_hot(queries: Floats) -> Floats:
        # The last class stands for any label that has not been seen.
        predicted = np.minimum(ask(queries.astype(np.float32)), classes - 1)
        return np.eye(classes, dtype=np.float32)[predicted]

    box = domain.low, np.maximum(domain.high, np.nextafter(domain.low, np.inf))
    classifier = BlackBoxClassifier(one_hot, (domain.width,), int(classes), box)
    search = evasion.HopSkipJump(classifier, BATCH, max_iter=settings.iterations, verbose=False)
    distances = np.full(len(records), np.linalg.norm(domain.high - domain.low))
    progress = Progress("HopSkipJump", len(records))
    for i, (record, label) in enumerate(zip(records, labels, strict=True)):
        if len(other_class := np.flatnonzero(goals[1] != label)):
            np.random.seed(derive_seed(seed, i) % 2**32)  # ART draws from NumPy's global generator
            first = goals[0][np.random.choice(other_class, 1)]
            found = search.generate(record[None], np.array([label]), x_adv_init=first)
            distances[i] = np.linalg.norm(found[0] - record)
        progress.advance()
    return distances
