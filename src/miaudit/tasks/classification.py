"""Classification. The values are logits, and the signal is the true class's margin."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from miaudit.arrays import Array, Floats, Mask, auc, log_softmax, margin
from miaudit.tasks.base import Task

# Attack jobs need only the static methods, and should not pay for importing pandas.
if TYPE_CHECKING:
    from miaudit.models.base import Model
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records
    from miaudit.tasks.classes import Classes

BY_POSITION = (
    "The model numbers its classes. They were taken to be the labels in sorted order; "
    "--classes gives another."
)


class Classification(Task):
    name, utility_name, has_classes = "classification", "accuracy", True
    utility_title = "accuracy"
    utility_format = ".1%"
    metric_titles: ClassVar[Mapping[str, str]] = {"roc_auc": "ROC AUC"}
    predicts_classes = True

    def __init__(self, classes: "Classes", labels_only: bool = False) -> None:
        self.classes, self.class_names, self.labels_only = classes, classes.names, labels_only
        self.caveats = [BY_POSITION] * classes.by_position

    signal = staticmethod(margin)  # type: ignore[assignment]

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        return (values[:, 0].argmax(axis=1) == labels).astype(float)

    @staticmethod
    def other_metrics(values: Floats, labels: Array, scales: Floats) -> dict[str, float | None]:
        return {"roc_auc": roc_auc(values[:, 0], labels)}

    @staticmethod
    def constant_utility(labels: Array) -> float:
        return float(np.bincount(labels).max() / len(labels))

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        from miaudit.records.labels import Labels

        return Labels.of(records, classes)

    @classmethod
    def of_labels(cls, labels: "Labels") -> tuple[Self, Array]:
        return cls.of_stored(labels.names), np.arange(len(labels.names))

    @classmethod
    def of_model(
        cls, labels: "Labels", model: "Model", predictions: Array, classes: Sequence[str]
    ) -> tuple[Self, Array]:
        from miaudit.tasks.classes import find_classes

        found = find_classes(model, predictions, labels, classes)
        return cls(found, model.gives == "labels"), found.of_label

    @classmethod
    def of_stored(cls, class_names: Sequence[str]) -> Self:
        from miaudit.tasks.classes import Classes

        numbers = np.arange(len(class_names))
        return cls(Classes(numbers, numbers, list(class_names), by_position=False))

    def values(self, model: "Model", predictions: Array) -> Floats:
        from miaudit.tasks.probabilities import as_labels, log_probabilities

        table = log_probabilities(model, predictions, self.classes)
        return as_labels(table) if self.labels_only else table

    def targets(self, labels: Array) -> Array:
        return self.classes.values[labels]

    def can_learn(self, labels: Array) -> Mask:
        return labels < len(self.classes.values)


def roc_auc(logits: Floats, labels: Array) -> float | None:
    """Return the mean ROC AUC of each class against the rest, or None with only one class."""
    if len(present := np.unique(labels)) < 2:
        return None
    if logits.shape[1] == 2:  # log-odds keep the order of probabilities that round to 1
        return auc(labels == 1, logits[:, 1].astype(float) - logits[:, 0])
    scores = log_softmax(logits)
    return float(np.mean([auc(labels == each, scores[:, each]) for each in present]))
