"""Bare numeric outputs, such as an anomaly score or quantiles, with or without labels.

The signal is each output's normal score among the records that the model was asked about, so it
does not depend on the output's unit, offset or tails. Which way training moves it is not known.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import ndtri

from miaudit.arrays import NEVER, Array, Floats, share_below
from miaudit.tasks.base import Task

if TYPE_CHECKING:
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records

LARGEST = -NEVER / 10  # stands for infinity, such as the log of a density of 0


class BareOutputs(Task):
    name = "outputs"
    standardises_labels = False
    needs_labels = False
    takes_several_labels = True
    has_direction = False

    def __init__(self, labels: "Labels | None" = None, width: int | None = None) -> None:
        """`width` is the target's number of outputs. A stored data set needs neither argument."""
        self._labels, self._width = labels, width

    @staticmethod
    def signal(values: Floats, labels: Array) -> Floats:
        return ndtri(np.apply_along_axis(lambda own: share_below(own, own), 0, values))

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.data.labels import are_numbers
        from miaudit.records.labels import Labels

        if records.labels.ndim == 1 and not are_numbers(list(set(records.labels) - {""})):
            return Labels.of(records, must_vary=False)
        return Labels.of_columns(records, lambda own, _: Labels.of_numbers(own, must_vary=False))

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        if not labels.columns:  # words are numbered, and records without labels all get 0
            return cls(labels), np.arange(len(labels.keys), dtype=float)
        table = labels.table([np.array(column.keys, float) for column in labels.columns])
        return cls(labels), table[:, 0] if table.shape[1] == 1 else table

    @classmethod
    def of_model(
        cls, labels: "Labels", model: "Model", predictions: Array, classes: Sequence[str]
    ) -> tuple[Self, Array]:
        if (predictions == predictions[0]).all():
            raise model.error("gives every record the same output. Are the columns the right ones?")
        return cls(labels, predictions.shape[1]), cls.of_labels(labels)[1]

    def values(self, model: "Model", predictions: Array) -> Floats:
        if (broken := np.isnan(predictions).any(axis=1)).any():
            raise model.error(f"gives NaN for {broken.sum():,} of {len(predictions):,} records.")
        if self._width not in (None, predictions.shape[1]):
            raise model.error(
                f"gives {predictions.shape[1]} numbers a record, and the audited model gives "
                f"{self._width}. --train should return a model with the same outputs."
            )
        return predictions.clip(-LARGEST, LARGEST).astype(np.float32)

    def targets(self, labels: Array) -> Any:
        """The labels in the form that the user gave them, or None if there were none."""
        if self._labels is None:
            return labels
        if not self._labels.columns:
            words = np.array(self._labels.keys)
            return words[labels.astype(int)] if words[0] else None
        given_as = np.dtype(self._labels.given_as)
        if given_as.names and not given_as.hasobject:
            return np.rec.fromarrays(list(labels.T), given_as).view(given_as, np.ndarray)
        return labels.astype(given_as) if given_as.kind in "biuf" else labels
