"""A model's predictions as log-probabilities, with a column for each class of the data."""

import numpy as np
import pandas as pd

from miaudit.arrays import NEVER, Array, Floats, log_softmax
from miaudit.models.base import Model
from miaudit.models.named_outputs import are_probabilities
from miaudit.tasks.classes import Classes, predicted_labels


def log_probabilities(model: Model, predictions: Array, classes: Classes) -> Floats:
    """Return a table of shape (records, classes). A class that the model lacks gets NEVER."""
    count = len(predictions)
    table = np.full((count, len(classes.names)), NEVER, np.float32)
    odds = predictions["log_odds"] if predictions.dtype.names else None
    if (broken := pd.isna(predictions if odds is None else odds).reshape(count, -1).any(1)).any():
        raise model.error(
            f"gives NaN for {broken.sum():,} of {count:,} records. Look for missing values in the "
            "inputs, or weights that diverged."
        )
    if odds is not None or model.gives == "labels":
        codes, found = pd.factorize(predicted_labels(predictions))
        odds = np.full(count, np.inf) if odds is None else odds
        # The other classes share what the predicted class leaves.
        rest = -np.logaddexp(0, odds) - np.log(max(1, len(classes.values) - 1))
        table[:, : len(classes.values)] = rest.clip(min=NEVER)[:, None]
        columns = classes.columns(found, model)[codes]
        table[np.arange(count), columns] = np.maximum(0 - np.logaddexp(0, -odds), NEVER)
        return table
    scores = _normalised(model, predictions)
    own = classes.values if model.classes is None else model.classes
    if model.classes is None and scores.shape[1] < len(own) and own.dtype.kind == "i":
        own = own[: scores.shape[1]]  # a reference that never met the last classes
    if scores.shape[1] != len(own):
        raise model.error(f"has {scores.shape[1]} outputs for {len(own)} classes.")
    for i, name in enumerate(model.column_names if model.classes is None else ()):
        if name in classes.names and classes.names.index(name) != i:
            raise model.error(
                f"gives the class '{name}' in its output {i + 1}, which is not that label's "
                "place. List the labels in the model's order, with --classes."
            )
    table[:, classes.columns(own, model)] = scores.clip(min=NEVER)
    return table


def _normalised(model: Model, scores: Floats) -> Floats:
    """Convert probabilities or logits to log-probabilities. A single score becomes two."""
    if np.isposinf(scores).any() or np.isinf(scores).all(axis=1).any():
        raise model.error("gives infinite outputs.")
    are_logits = model.gives == "logits" or not are_probabilities(scores)
    if scores.shape[1] == 1 and (model.classes is None or len(model.classes) > 1):
        scores = np.hstack([np.zeros_like(scores) if are_logits else 1 - scores, scores])
    if are_logits:
        return log_softmax(scores)
    scores = scores.clip(min=0)
    scores[scores.sum(axis=1) == 0] = 1  # a record for which no class has a vote
    with np.errstate(divide="ignore"):
        return np.log(scores / scores.sum(axis=1, keepdims=True))


def as_labels(table: Floats) -> Floats:
    """Reduce log-probabilities to the predicted class: 0 for it, and NEVER for the others."""
    is_predicted = np.arange(table.shape[-1]) == table.argmax(-1)[..., None]
    return np.where(is_predicted, 0, NEVER).astype(np.float32)
