"""A model's predictions as log-probabilities, with a column for each class of the data."""

import numpy as np
import pandas as pd

from miaudit.arrays import NEVER, Array, Floats, log_softmax
from miaudit.errors import AuditError
from miaudit.models.base import Model, own_labels
from miaudit.models.named_outputs import are_probabilities, is_discrete
from miaudit.tasks.classes import Classes


def gives_labels(model: Model, predictions: Array) -> bool:
    if model.gives:
        return model.gives == "labels"
    return not predictions.dtype.names and is_discrete(predictions)


def log_probabilities(model: Model, predictions: Array, classes: Classes) -> Floats:
    count = len(predictions)
    table = np.full((count, len(classes.names)), NEVER, np.float32)
    odds = predictions["log_odds"] if predictions.dtype.names else None
    if (broken := pd.isna(predictions if odds is None else odds).reshape(count, -1).any(1)).any():
        raise AuditError(
            f"The model ({model.name}) gives NaN for {broken.sum():,} of {count:,} "
            "records. Look for missing values in the inputs, or weights that diverged."
        )
    if odds is not None or gives_labels(model, predictions):
        codes, found = pd.factorize(own_labels(predictions))
        odds = np.full(count, np.inf) if odds is None else odds
        # The other classes share what the predicted class leaves.
        rest = -np.logaddexp(0, odds) - np.log(max(1, len(classes.values) - 1))
        table[:, : len(classes.values)] = rest.clip(min=NEVER)[:, None]
        places = classes.places(found, model.name)[codes]
        table[np.arange(count), places] = np.maximum(0 - np.logaddexp(0, -odds), NEVER)
        return table
    scores = _as_log_probabilities(model, predictions)
    own = classes.values if model.classes is None else model.classes
    if model.classes is None and scores.shape[1] < len(own) and own.dtype.kind == "i":
        own = own[: scores.shape[1]]  # a reference that never met the last classes
    if scores.shape[1] != len(own):
        raise AuditError(
            f"The model ({model.name}) has {scores.shape[1]} outputs for {len(own)} classes."
        )
    for i, name in enumerate(model.column_names if model.classes is None else ()):
        if name in classes.names and classes.names.index(name) != i:
            raise AuditError(
                f"The model ({model.name}) gives the class '{name}' in its output {i + 1}, which "
                "is not that label's place. List the labels in the model's order, with --classes."
            )
    table[:, classes.places(own, model.name)] = scores.clip(min=NEVER)
    return table


def _as_log_probabilities(model: Model, predictions: Array) -> Floats:
    try:
        scores = predictions.astype(float).reshape(len(predictions), -1)
    except (ValueError, TypeError):
        raise AuditError(
            f"The model ({model.name}) should reply with a label, or a number for each class."
        ) from None
    if np.isposinf(scores).any() or np.isinf(scores).all(axis=1).any():
        raise AuditError(f"The model ({model.name}) gives infinite outputs.")
    within = model.gives != "logits" and are_probabilities(scores)
    if scores.shape[1] == 1 and (model.classes is None or len(model.classes) > 1):
        scores = np.hstack([1 - scores if within else np.zeros_like(scores), scores])
    if not within:
        return log_softmax(scores)
    scores = scores.clip(min=0)
    scores[scores.sum(axis=1) == 0] = 1  # a record for which no class has a vote
    with np.errstate(divide="ignore"):
        return np.log(scores / scores.sum(axis=1, keepdims=True))


def as_labels(table: Floats) -> Floats:
    """What is left of log-probabilities if only the predicted class is seen."""
    return np.where(np.arange(table.shape[-1]) == table.argmax(-1)[..., None], 0, NEVER).astype(
        np.float32
    )
