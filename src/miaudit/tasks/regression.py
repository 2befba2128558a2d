"""Regression. The value is the prediction, and the signal is the signed residual.

Predictions and labels are in standard deviations of the labels, so no result depends on the unit.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from miaudit.arrays import Array, Floats
from miaudit.errors import AuditError
from miaudit.tasks.base import Task

if TYPE_CHECKING:
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records

SMALLEST_RESIDUAL = 0.01  # keeps the margin finite for a model that interpolates


class Regression(Task):
    name, utility_name = "regression", "r2"
    utility_title = "R²"
    metric_titles: ClassVar[Mapping[str, str]] = {"rmse": "RMSE"}

    def __init__(self, numbers: Floats | None = None, centre: float = 0, scale: float = 1) -> None:
        """`numbers` are the distinct labels in ascending order, in their own unit."""
        self._numbers, self._centre, self._scale = numbers, centre, scale
        self.label_scales = [float(scale)]

    @staticmethod
    def signal(values: Floats, labels: Array) -> Floats:
        return values[:, :, 0].astype(float) - labels[:, None]

    @staticmethod
    def margin(signal: Floats) -> Floats:
        return -np.log(np.abs(signal) + SMALLEST_RESIDUAL)

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        return 1 - np.square(values[:, 0, 0] - labels) / (labels.var() or 1)

    @staticmethod
    def other_metrics(values: Floats, labels: Array, scales: Floats) -> dict[str, float | None]:
        residuals = values[:, 0].astype(float) - labels.reshape(len(labels), -1)
        return {"rmse": float((scales * np.sqrt(np.square(residuals).mean(axis=0))).mean())}

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.records.labels import Labels

        return Labels.of_numbers(records)

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        numbers = np.array(labels.keys, float)
        if not cls.standardises_labels:
            return cls(numbers), numbers
        centre, scale = numbers[labels.codes].mean(), numbers[labels.codes].std()
        return cls(numbers, centre, scale), (numbers - centre) / scale

    def values(self, model: "Model", predictions: Array) -> Floats:
        is_numeric = predictions.dtype.kind in "iuf" and predictions.size == len(predictions)
        if not (is_numeric and np.isfinite(predictions).all()):
            raise AuditError(f"The model ({model.name}) should give one finite number a record.")
        return ((predictions.reshape(-1, 1) - self._centre) / self._scale).astype(np.float32)

    def targets(self, labels: Array) -> Array:
        if self._numbers is None:
            return labels
        # Scaling back would turn a count of 0 into -1e-16, which a Poisson loss refuses.
        return self._numbers[np.searchsorted((self._numbers - self._centre) / self._scale, labels)]
