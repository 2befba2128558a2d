"""The log of an endpoint's predictions. It admits only batches that fit the earlier ones."""

import hashlib
import json
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from miaudit.errors import AuditError
from miaudit.models.named_outputs import (
    LABEL,
    SCORE,
    are_probabilities,
    as_outputs,
    is_numeric,
    sums_to,
)
from miaudit.store.entries import Store
from miaudit.store.query_logs import read_parts, write_part

COMPARED_ROWS = 256
FEWEST_COMPARED = 20  # fewer rows may look alike, or unlike, by chance


class PredictionLog:
    def __init__(self, store: Store, key: str, has_classes: bool) -> None:
        self._store, self._key, self._has_classes = store, key, has_classes
        parts = [part.to_pydict().values() for part in read_parts(store, key)]
        self._count = sum(len(queries) for queries, _ in parts)
        known = {digest(query): text for part in parts for query, text in zip(*part, strict=True)}
        # A bad first batch had nothing to be compared with, so the commonest layout decides.
        layouts = {each: _layout(json.loads(text)) for each, text in known.items()}
        usual = [layout for layout, _ in Counter(layouts.values()).most_common(1)]
        self.known = {each: text for each, text in known.items() if layouts[each] in usual}
        """Each prediction as JSON, under its query's digest."""
        self._is_unconfirmed = len(parts) == 1

    def add(self, queries: list[str], predictions: list[Any]) -> None:
        """Log a batch, or raise AuditError if it is faulty or unlike the earlier ones."""
        predictions = list(map(_essentials, predictions))
        fault = _own_fault(predictions)
        if not fault and self.known:
            earlier = [json.loads(text) for text in islice(self.known.values(), COMPARED_ROWS)]
            fault = _difference(earlier, predictions, self._has_classes)
            if fault and self._is_unconfirmed:  # an earlier audit's only batch was the bad one
                fault, self.known = None, {}
        if fault:
            raise AuditError(
                f"The endpoint gave predictions that {fault}. That batch was not logged: run "
                "again to go on, with a new --model-version if the model has changed."
            )
        texts = list(map(json.dumps, predictions))
        table = pa.table({"query": queries, "answer": texts})
        write_part(self._store, self._key, self._count, table, {"encoding": "json"})
        self.known |= zip(map(digest, queries), texts, strict=True)
        self._count += len(queries)
        self._is_unconfirmed = False


def digest(query: str) -> bytes:
    return hashlib.sha256(query.encode()).digest()[:16]


def _essentials(prediction: Any) -> Any:
    """Drop notes such as a request id or a warning, which may come and go between rows."""
    if not isinstance(prediction, dict) or len(prediction) == 1:
        return prediction
    kept = {
        name: each
        for name, each in prediction.items()
        if not isinstance(each, str | None) or LABEL.search(name) or SCORE.search(name)
    }
    return kept if any(map(LABEL.search, kept)) else prediction


def _layout(value: Any) -> Any:
    """Return the keys, lengths and types of a prediction, without its values."""
    if isinstance(value, dict):
        return frozenset((name, _layout(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_layout, value))
    return float if isinstance(value, int | float) else type(value)


def _own_fault(predictions: list[Any]) -> str | None:
    """Say what is wrong with a batch in itself, if anything."""
    try:
        tables = list(map(np.asarray, as_outputs(predictions).values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        return "differ in shape"
    if not tables or any(pd.isna(each).any() or not each.size for each in tables):
        return "are null or NaN"
    if any(is_numeric(each) and np.isposinf(each).any() for each in tables):
        return "are infinite"
    if isinstance(predictions[0], dict) and predictions[0].keys() == {"error"}:
        return "are errors"
    return "differ in shape" if len(set(map(_layout, predictions))) > 1 else None


def _difference(earlier: list[Any], predictions: list[Any], has_classes: bool) -> str | None:
    """Say how a batch differs from the earlier predictions, if it does."""
    if _layout(earlier[0]) != _layout(predictions[0]):
        return "differ in layout from its earlier ones"
    if not has_classes or len(earlier) < FEWEST_COMPARED:
        return None
    before, now = as_outputs(earlier), as_outputs(predictions)
    for name in before.keys() & now.keys():
        old, new = np.asarray(before[name]), np.asarray(now[name])
        if not (name == "output" or LABEL.search(name) or SCORE.search(name) or old.ndim > 1):
            continue
        if are_probabilities(old) and (old % 1).any():
            summed_to_one = old.ndim == 2 and sums_to(old, 1)
            if not are_probabilities(new) or (summed_to_one and not sums_to(new, 1)):
                return "are not probabilities, as its earlier ones were"
        elif old.dtype.kind in "iU" and len(new) >= FEWEST_COMPARED:
            repeats = len(np.unique(old)) < len(old) / 4
            if repeats and not np.isin(new, old).any():
                return "hold none of its earlier labels"
    return None
