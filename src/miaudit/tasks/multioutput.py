"""Regression on several targets. The signal has each target's signed residual."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from miaudit.arrays import Array, Floats
from miaudit.tasks.regression import Regression

if TYPE_CHECKING:
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records


class Multioutput(Regression):
    name = "multioutput"
    takes_several_labels = True

    def __init__(self, parts: Sequence[Regression] = ()) -> None:
        """`parts` translate one target each. A stored data set needs none."""
        self._parts = parts
        self.label_scales = [scale for part in parts for scale in part.label_scales]

    @staticmethod
    def signal(values: Floats, labels: Array) -> Floats:
        return values.astype(float) - labels[:, None]

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        variances = labels.var(axis=0)
        errors = np.square(values[:, 0] - labels) / np.where(variances > 0, variances, 1)
        return 1 - errors.mean(axis=1)

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.records.labels import Labels

        return Labels.of_columns(records, lambda column, _: Labels.of_numbers(column))

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        parts, numbers = zip(*map(Regression.of_labels, labels.columns), strict=True)
        return cls(parts), labels.table(numbers)

    def values(self, model: "Model", predictions: Array) -> Floats:
        if not self._parts:
            return predictions.astype(np.float32)
        if predictions.shape[1] != len(self._parts):
            raise model.error(
                f"gives {predictions.shape[1]} numbers a record, for {len(self._parts)} labels. "
                "If it predicts classes, add --task multilabel. If it gives a risk or another "
                "score, add --task survival or --task outputs."
            )
        pairs = zip(self._parts, predictions.T, strict=True)
        return np.hstack([part.values(model, column) for part, column in pairs])

    def targets(self, labels: Array) -> Array:
        columns = [part.targets(labels[:, i]) for i, part in enumerate(self._parts)]
        return np.column_stack(columns) if columns else labels
