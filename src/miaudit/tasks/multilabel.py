"""Several binary or multi-class labels a record. The signal has each label's margin.

The values are each label's logits in turn, padded to the most classes that any label has.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from miaudit.arrays import Array, Floats, Mask, margin
from miaudit.tasks.base import Task
from miaudit.tasks.classification import Classification, roc_auc

if TYPE_CHECKING:
    from miaudit.data.dataset import Dataset
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records

PADDING = -1e4  # unlike NEVER, it is not raised to the least probability that a model gives


class Multilabel(Task):
    name = "multilabel"
    utility_name = "label_accuracy"
    utility_title = "accuracy per label"
    utility_format = ".1%"
    metric_titles: ClassVar[Mapping[str, str]] = {"micro_f1": "micro-F1", "roc_auc": "ROC AUC"}
    predicts_classes = True
    takes_several_labels = True

    def __init__(self, parts: Sequence[Classification], given_as: Any = None) -> None:
        """`parts` translate one label each. `given_as` is the type of the user's labels."""
        self._parts, self._given_as = parts, np.dtype(given_as or object)
        self.labels_only = all(part.labels_only for part in parts)
        self.caveats = ["Each label's classes were taken to be in sorted order."] * any(
            part.classes.by_position for part in parts
        )

    @staticmethod
    def signal(values: Floats, labels: Array) -> Floats:
        pairs = zip(_by_label(values, labels.shape[1]), labels.T, strict=True)
        return np.stack([margin(logits, own) for logits, own in pairs], axis=2)

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        return (_predicted(values, labels.shape[1]) == labels).mean(axis=1)

    @staticmethod
    def other_metrics(values: Floats, labels: Array, scales: Floats) -> dict[str, float | None]:
        logits, predicted = _by_label(values, labels.shape[1]), _predicted(values, labels.shape[1])
        areas = [roc_auc(own[:, 0], column) for own, column in zip(logits, labels.T, strict=True)]
        defined = [area for area in areas if area is not None]
        # A binary label's first class is the negative one. Of more classes, each counts.
        first_positive = int(logits[0].shape[2] == 2)
        hits = ((predicted == labels) & (labels >= first_positive)).sum()
        positives = (predicted >= first_positive).sum() + (labels >= first_positive).sum()
        return {
            "micro_f1": float(2 * hits / positives) if positives else None,
            "roc_auc": float(np.mean(defined)) if defined else None,
        }

    @staticmethod
    def constant_utility(labels: Array) -> float:
        return float(np.mean([Classification.constant_utility(each) for each in labels.T]))

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.records.labels import Labels

        return Labels.of_columns(records, lambda column, _: Labels.of(column, must_vary=False))

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        parts, numbers = zip(*map(Classification.of_labels, labels.columns), strict=True)
        return cls(parts), labels.table(numbers)

    @classmethod
    def of_model(
        cls, labels: "Labels", model: "Model", predictions: Array, classes: Sequence[str]
    ) -> tuple[Self, Array]:
        from miaudit.models.heads import split_heads

        heads = split_heads(model, predictions, [len(each.keys) for each in labels.columns])
        found = [
            Classification.of_model(column, head, own, classes)
            for column, (head, own) in zip(labels.columns, heads, strict=True)
        ]
        parts, numbers = zip(*found, strict=True)
        return cls(parts, labels.given_as), labels.table(numbers)

    @classmethod
    def of_dataset(cls, dataset: "Dataset") -> Self:
        names = [list(map(str, range(last + 1))) for last in dataset.labels.max(axis=0)]
        return cls(list(map(Classification.of_stored, names)))

    def values(self, model: "Model", predictions: Array) -> Floats:
        from miaudit.models.heads import split_heads
        from miaudit.tasks.probabilities import as_labels

        heads = split_heads(model, predictions, [len(each.classes.values) for each in self._parts])
        width = max(2, *(len(part.class_names) for part in self._parts))
        table = np.full((len(predictions), len(heads), width), PADDING, np.float32)
        for i, (part, (head, own)) in enumerate(zip(self._parts, heads, strict=True)):
            logits = part.values(head, own)
            table[:, i, : logits.shape[1]] = as_labels(logits) if self.labels_only else logits
        return table.reshape(len(table), -1)

    def targets(self, labels: Array) -> Array:
        table = np.column_stack([part.targets(labels[:, i]) for i, part in enumerate(self._parts)])
        # A torch loss takes fractions or whole numbers, and the user's own labels show which.
        are_numbers = table.dtype.kind in "biuf" and self._given_as.kind == "f"
        return table.astype(self._given_as) if are_numbers else table

    def can_learn(self, labels: Array) -> Mask:
        return np.all([part.can_learn(labels[:, i]) for i, part in enumerate(self._parts)], axis=0)


def _by_label(values: Floats, count: int) -> list[Floats]:
    """Return the logits of each of `count` labels, of shape (records, views, classes)."""
    return np.split(values, count, axis=2)


def _predicted(values: Floats, count: int) -> Array:
    return values[:, 0].reshape(len(values), count, -1).argmax(axis=2)
