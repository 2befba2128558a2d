"""A multi-label classifier's outputs, split into a head for each label."""

import copy
from collections.abc import Sequence

import numpy as np

from miaudit.arrays import Array
from miaudit.models.base import Model
from miaudit.models.named_outputs import are_probabilities, is_discrete
from miaudit.models.reading import Gives


def split_heads(
    model: Model, predictions: Array, classes: Sequence[int]
) -> list[tuple[Model, Array]]:
    """Return for each label a classifier of it alone, and that classifier's predictions.

    `predictions` have a field for each of the model's outputs. `classes` are the labels' numbers
    of classes.
    """
    tables = _tables(model, [predictions[name] for name in predictions.dtype.names or ()], classes)
    gives: Gives = "probabilities" if all(map(are_probabilities, tables)) else "logits"
    gives = "labels" if all(map(is_discrete, tables)) else gives
    stated: list[Gives] = [kind for kind in ("probabilities", "logits") if kind in model.outputs]
    heads = []
    for i, table in enumerate(tables):
        head = copy.copy(model)
        head.name = f"{model.name}, for label {i + 1}"
        head.gives = stated[0] if stated else model.gives or gives
        head.classes = model.label_classes[i] if model.label_classes else None
        heads.append((head, table if head.gives == "labels" else table.astype(float)))
    return heads


def _tables(model: Model, outputs: list[Array], classes: Sequence[int]) -> list[Array]:
    """Return a table for each label, from one output a label or from one output for all."""
    if len(outputs) == 1:
        (table,) = outputs
        if table.ndim > 2 or table.shape[1:] == (len(classes),):
            outputs = list(np.moveaxis(table, 1, 0))
        elif table.shape[1:] == (sum(classes),):
            outputs = np.split(table, np.cumsum(classes)[:-1], axis=1)
        else:
            outputs = list(table.reshape(len(table), -1).T)
    if len(outputs) != len(classes):
        raise model.error(
            f"gives {len(outputs)} outputs a record, for {len(classes)} labels. Give --label each "
            "of the model's labels, in its order. If it gives a risk or another score, add --task "
            "survival or --task outputs."
        )
    return [each.reshape(len(each), -1) for each in outputs]
