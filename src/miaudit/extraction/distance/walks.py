"""A distance from labels alone, for targets that accept only valid values."""

from collections.abc import Callable

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Walks
from miaudit.extraction.domain import Domain
from miaudit.progress import Progress

VALUES_PER_BATCH = 2**20


def walk_lengths(
    ask: Callable[[Floats], Ints],
    records: Floats,
    labels: Ints,
    goals: tuple[Floats, Ints],
    domain: Domain,
    settings: Walks,
    rng: np.random.Generator,
) -> Floats:
    """Walk from each record toward `goals` that have another label, until the label changes.

    Numbers move evenly. Bits and categories switch one after another, in random order.
    """
    goal_records, goal_labels = goals
    lengths = np.empty((len(records), settings.walks))
    progress = Progress("Walking", len(records))
    size = 1 + VALUES_PER_BATCH // domain.width
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        other_class = np.flatnonzero(goal_labels != label)
        if not len(other_class):  # the model gives one label to everything
            lengths[own] = np.linalg.norm(domain.high - domain.low)
            continue
        starts = own.repeat(settings.walks)
        walked = []
        for part in np.split(starts, range(size, len(starts), size)):
            ends = goal_records[rng.choice(other_class, len(part))]
            walked.append(_walk(ask, records[part], label, ends, domain, settings, rng))
        lengths[own] = np.concatenate(walked).reshape(len(own), -1)
        progress.advance(len(own))
    # A soft minimum: long walks say more about the noise than about the nearest boundary.
    return np.mean(lengths.clip(min=1e-9) ** -4.0, axis=1) ** -0.25


def _walk(
    ask: Callable[[Floats], Ints],
    start: Floats,
    label: int,
    end: Floats,
    domain: Domain,
    settings: Walks,
    rng: np.random.Generator,
) -> Floats:
    """Bisect the path from `start` to `end`, and return how far away the label changes."""
    switch = rng.random((len(start), domain.variable[-1] + 1), np.float32)[:, domain.variable]
    whole_way = end - start

    def at(share: Floats) -> Floats:
        point = start + whole_way * (switch < share)
        if domain.numeric.any():
            point = np.where(domain.numeric, domain.snap(start + share * whole_way), point)
        return point

    near, far = np.zeros((len(start), 1), np.float32), np.ones((len(start), 1), np.float32)
    for _ in range(settings.bisections):
        middle = (near + far) / 2
        across = (ask(at(middle)) != label)[:, None]
        near, far = np.where(across, near, middle), np.where(across, middle, far)
    return np.linalg.norm(at(far) - start, axis=1)
