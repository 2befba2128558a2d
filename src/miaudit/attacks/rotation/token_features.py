"""Rotation's features for a language model: sums over each text of features of its tokens."""

from functools import lru_cache

import numpy as np

from miaudit.arrays import Floats, Ints, Mask
from miaudit.attacks.evidence import Trial
from miaudit.attacks.tokens.comparison import Comparison


class TokenFeatures:
    """Several models' tokens on the same texts. Model 0 is the one under attack."""

    takes_more_references = False
    """The noise depends on the number of references, so the target gets as many as a shadow."""

    def __init__(self, trial: Trial) -> None:
        self._models = [each.tokens for each in (trial.model, *trial.references)]
        self._base = trial.base.tokens if trial.base else None
        self._trained_on = trial.trained_on
        self._comparison = lru_cache(1)(self._compare)  # a block's models come one after another

    def describe(self, model: int, rows: Ints, weights: Floats, sides: list[Mask]) -> Floats:
        """Return the features of `rows`. `sides` choose the IN references and the OUT."""
        comparison = self._comparison(*np.flatnonzero(np.any(sides, axis=(0, 2))))
        offset, gap = comparison.offset(self._models[model]), comparison.gap
        factors = np.c_[comparison.context, gap, np.abs(gap), np.abs(offset)]
        features = [
            comparison.scores(offset),
            comparison.pooled_products(factors, offset),
            comparison.pooled_products(np.c_[comparison.context[:, 0], np.abs(offset)], gap),
        ]
        return np.column_stack(features)[rows].astype(np.float32)

    def _compare(self, *references: int) -> Comparison:
        trained_on = self._trained_on[np.array(references) - 1]
        return Comparison([self._models[i] for i in references], trained_on, self._base)
