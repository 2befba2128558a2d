"""Matching the data's labels with the model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints
from miaudit.data.labels import are_markers, are_missing
from miaudit.data.spelling import AMBIGUOUS, as_text, loosely, match
from miaudit.errors import AuditError
from miaudit.models.base import Model
from miaudit.records.labels import Labels

SEEMS_A_REGRESSOR = "predicts no class. If it is a regressor, add --task regression."
MOST_UNMATCHED = 0.4  # share of records whose label is none of the model's classes


@dataclass(frozen=True)
class Classes:
    """The model's classes, and then any that only the data have."""

    values: Array
    """The model's own classes, as its references are to be trained on them."""
    of_label: Ints
    """For each of the data's labels, its class."""
    names: list[str]
    by_position: bool
    """Whether the model numbers its classes, and the data's labels were matched to those."""

    def columns(self, predicted: Any, model: Model) -> Ints:
        """Return the column of each class that `model` has predicted."""
        columns = match(predicted, self.values)
        if unknown := [value for value, i in zip(predicted, columns, strict=True) if i < 0]:
            raise model.error(f"predicts unknown classes: {_some(unknown)}.")
        return columns


def predicted_labels(predictions: Array) -> Array:
    """Return the labels of predictions that are labels, alone or each with its own score."""
    return predictions["label"] if predictions.dtype.names else predictions.ravel()


def find_classes(
    target: Model, predictions: Array, labels: Labels, order: Sequence[str]
) -> Classes:
    """Match each label with a class. `order` is --classes: the labels in the model's order."""
    labels_only = target.gives == "labels"
    values = _model_classes(target, predictions, labels)
    if not order and target.class_names and (match(labels.keys, target.class_names) >= 0).all():
        order = target.class_names
    of_label = match(labels.keys, order or values)
    by_position = False
    if order:
        if not len(set(order)) == len(order) == len(values) or (of_label < 0).any():
            raise AuditError(
                f"--classes should list the model's {len(values)} classes once each, and so every "
                f"label: {_some(labels.names)}."
            )
    else:
        is_numbered = list(map(loosely, map(as_text, values))) == list(range(len(values)))
        is_named = not is_numbered and (target.classes is not None or not labels_only)
        _refuse_missing(labels, of_label, is_named, predictions if labels_only else predictions[:0])
        if is_numbered and (ranks := _ranks(labels, len(values))) is not None:
            by_position = bool((of_label < 0).any()) or len(set(of_label)) < len(values)
            of_label = ranks if by_position else of_label
    if (unclear := of_label == AMBIGUOUS).any():
        raise AuditError(
            f"The label '{labels.keys[unclear.argmax()]}' resembles one of the model's classes "
            f"({_some(values)}), but those differ in just such ways. Spell it as the model does."
        )
    unmatched = of_label < 0
    if unmatched[labels.codes].mean() >= MOST_UNMATCHED:
        raise AuditError(
            f"The labels ({_some(labels.names)}) do not match the model's classes "
            f"({_some(values)}). List the labels in the model's order, with --classes."
        )
    of_label[unmatched] = len(values) + np.arange(unmatched.sum())
    written = dict(zip(of_label[::-1], labels.names[::-1], strict=True))
    names = [written.get(i) or str(values[i]) for i in range(len(values) + unmatched.sum())]
    return Classes(values, of_label, names, by_position)


def _ranks(labels: Labels, classes: int) -> Ints | None:
    """Return each label's rank in sorted order, or None unless they make `classes` classes."""
    if len(labels.keys) == classes:
        return np.arange(classes)
    alike = [loosely(key) for key in labels.keys]
    if len(distinct := set(alike)) != classes:
        return None
    order = sorted(distinct, key=lambda key: (True, key) if isinstance(key, str) else (False, key))
    return np.array([order.index(key) for key in alike])


def _refuse_missing(labels: Labels, of_label: Ints, is_named: bool, predicted: Array) -> None:
    """Refuse a label such as "NA" as missing, unless the model has such a class."""
    counts = np.bincount(labels.codes)
    if is_named:
        missing = are_markers(labels.keys) & (of_label < 0)
    else:
        never = match(labels.keys, pd.unique(predicted.ravel())) < 0
        missing = are_missing(labels.keys, counts) & never
    if missing.any():
        marker = labels.names[int(missing.argmax())]
        raise AuditError(
            f"{counts[missing].sum():,} of the records have no label: they hold '{marker}', which "
            "marks a missing value. Remove such rows or, if it is a class, list it in --classes."
        )


def _model_classes(target: Model, predictions: Array, labels: Labels) -> Array:
    """Return the classes that the model names or, failing that, that its predictions imply."""
    if target.classes is not None:
        return target.classes
    if target.gives == "labels" or predictions.dtype.names:
        found = pd.unique(predicted_labels(predictions))
        places = match(labels.keys, found)
        if set(places) >= set(range(len(found))):
            # The model may never predict a rare class. That one is spelled like the others.
            rare = [
                _like(found[0], key) for key, i in zip(labels.keys, places, strict=True) if i < 0
            ]
            values = np.array([*found, *rare])
            own = match(labels.keys, values)
            return values[pd.unique(own[own >= 0])]
        if found.dtype.kind in "iuf" and 0 <= found.min() <= found.max() < len(labels.keys):
            return np.arange(len(labels.keys))
        if found.dtype.kind == "f" or len(found) > 2 * len(labels.keys):
            raise target.error(SEEMS_A_REGRESSOR)
        return np.sort(found)
    if (match(labels.keys, target.column_names) >= 0).all():
        return np.array(target.column_names)
    width = predictions.shape[1]
    if width == 1 and len(set(map(loosely, labels.keys))) > 2:
        raise target.error(SEEMS_A_REGRESSOR)
    return np.arange(max(2, width))


def _like(example: Any, label: str) -> Any:
    """Convert the label to a number of the example's type, where that loses nothing."""
    number = loosely(label)
    if isinstance(example, str | bytes) or not isinstance(number, Decimal):
        return label
    value = type(np.asarray(example).item())(number)
    return value if value == number else float(number)


def _some(values: Any) -> str:
    return ", ".join(map(str, values[:6])) + (", ..." if len(values) > 6 else "")
