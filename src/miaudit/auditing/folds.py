"""Which records each reference trains on, so that it has the target's size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Ints
from miaudit.auditing.candidates import Candidates
from miaudit.seeds import generator

MOST_FOLDS = 8
# With many candidates, fewer references give the scorer examples enough.
DEFAULT_REFERENCES, FEWER_REFERENCES, MANY_CANDIDATES = 8, 6, 10_000
DEFAULT_OFFLINE_REFERENCES = 5
CLOSE_ENOUGH = 0.05


@dataclass(frozen=True)
class Design:
    """Blocks of `folds` references. In each block, `inside` of them train on any one candidate."""

    folds: int
    inside: int
    blocks: int

    @classmethod
    def of(cls, candidates: Candidates, references: int | None) -> "Design":
        """The fewest folds that give about this share of members, in two blocks or more."""
        share = candidates.share
        most = MOST_FOLDS if references is None else int(np.clip(references // 2, 2, MOST_FOLDS))
        options = [(k, int(np.clip(round(share * k), 1, k - 1))) for k in range(2, most + 1)]
        folds, inside = min(options, key=lambda o: max(CLOSE_ENOUGH, abs(o[1] / o[0] / share - 1)))
        if references is None:
            usual = FEWER_REFERENCES if candidates.count >= MANY_CANDIDATES else DEFAULT_REFERENCES
            return cls(folds, inside, max(2, round(usual / folds)))
        return cls(folds, inside, max(1, references // folds))


def online_sets(candidates: Candidates, design: Design, seed: int) -> Iterator[Ints]:
    """More blocks extend fewer."""
    for block in range(design.blocks):
        rng = generator("folds", seed, block)
        shuffled = rng.permutation(candidates.count)
        # Each class is dealt out evenly, so that a rare one reaches as many references as it can.
        dealt = shuffled[np.argsort(candidates.labels[shuffled], kind="stable")]
        fold = np.arange(len(dealt)) % design.folds
        for i in range(design.folds):
            own = np.r_[dealt[(fold + i) % design.folds < design.inside], candidates.shared]
            rows = own.repeat(candidates.copies[own])
            lacking = max(0, candidates.target_size - len(rows))
            yield rng.permutation(np.r_[rows, rng.permutation(candidates.population)[:lacking]])


def offline_sets(candidates: Candidates, count: int, seed: int) -> Iterator[Ints]:
    """Parts of the population that leave half of it out, for the attacker to rehearse on."""
    size = min(candidates.target_size, len(candidates.population) // 2)
    for index in range(count):
        yield generator("offline", seed, index).permutation(candidates.population)[:size]
