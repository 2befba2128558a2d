"""Synthesising valid queries from a few auxiliary records."""

import numpy as np

from miaudit.arrays import Floats
from miaudit.config.extraction import Extraction
from miaudit.extraction.domain import Domain

SHARE_FROM_ALL = 0.3  # the share of a blend's values that come from any auxiliary record


class Synthesiser:
    """Draws queries by perturbing auxiliary records, or by blending them."""

    def __init__(self, auxiliary: Floats, domain: Domain, settings: Extraction) -> None:
        self._auxiliary, self._domain = auxiliary, domain
        self._blends = settings.synthesis == "blend"
        self._spread = np.maximum(auxiliary.std(axis=0), domain.step)
        self._first_features = np.flatnonzero(np.diff(domain.variable, prepend=-1))
        self.perturbation = settings.perturbation or self._typical_difference() / 2

    def __call__(
        self, count: int, rng: np.random.Generator, min_perturbation: float = 0.0
    ) -> Floats:
        """Return `count` queries. Raise `min_perturbation`, up to 1, if queries repeat."""
        if self._blends:
            records, chance = self._blend(count, rng), min_perturbation
        else:
            records = self._auxiliary[rng.integers(len(self._auxiliary), size=count)]
            chance = max(self.perturbation, min_perturbation)
        # Drawing which cells change, and not a number for every cell, is what makes this quick.
        cells = count * len(self._first_features)
        chosen = _bernoulli_successes(cells, chance, rng)
        self._change(records, *np.divmod(chosen, len(self._first_features)), rng)
        return records

    def _typical_difference(self) -> float:
        """Return the share of columns in which two auxiliary records differ."""
        differ = self._auxiliary != np.roll(self._auxiliary, 1, axis=0)
        return float(np.logical_or.reduceat(differ, self._first_features, axis=1).mean())

    def _change(
        self, records: Floats, rows: np.ndarray, variables: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Change the given cells in place: switch categories, flip bits, add noise to numbers."""
        domain, features = self._domain, self._first_features[variables]
        plain = np.ones(len(rows), bool)
        for start, end in domain.one_hot:
            here = features == start
            plain &= ~here
            present = records[rows[here], start:end].argmax(axis=1)
            other = (present + rng.integers(1, max(2, end - start), len(present))) % (end - start)
            records[rows[here], start:end] = other[:, None] == np.arange(end - start)
        numeric = domain.numeric[features]
        bits = rows[plain & ~numeric], features[plain & ~numeric]
        records[bits] = 1 - records[bits]
        rows, features = rows[numeric], features[numeric]
        noise = self._spread[features] * rng.standard_normal(len(rows), np.float32)
        records[rows, features] = domain.snap(records[rows, features] + noise, features)

    def _blend(self, count: int, rng: np.random.Generator) -> Floats:
        """Return records whose columns each come from one of two parents, or from any record."""
        known, variable = len(self._auxiliary), self._domain.variable
        shape = (count, len(self._first_features))
        first, second = rng.integers(known, size=(2, count, 1), dtype=np.int32)
        uniform = rng.random(shape, np.float32)
        weight = SHARE_FROM_ALL + (1 - SHARE_FROM_ALL) * rng.random((count, 1), np.float32)
        anyone = (uniform * (known / SHARE_FROM_ALL)).astype(np.int32).clip(max=known - 1)
        donor = np.where(
            uniform < SHARE_FROM_ALL, anyone, np.where(uniform < weight, first, second)
        )
        donor = donor[:, variable] if self._domain.one_hot else donor
        return np.take_along_axis(self._auxiliary, donor, axis=0)


def _bernoulli_successes(cells: int, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of the successes in `cells` trials, by drawing the gaps between them."""
    if not chance:
        return np.empty(0, int)
    ample = int(cells * chance + 8 * np.sqrt(cells * chance)) + 16
    places = rng.geometric(chance, ample).cumsum() - 1
    return places[places < cells]
