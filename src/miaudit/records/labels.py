"""The distinct labels of an audit's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints
from miaudit.data.dataset import MAX_CLASSES
from miaudit.data.labels import are_numbers, class_names
from miaudit.data.spelling import as_text, loosely, match
from miaudit.errors import AuditError
from miaudit.records.records import Records


@dataclass(frozen=True)
class Labels:
    codes: Ints
    keys: Sequence[str]
    """Each label's exact text, sorted as scikit-learn's LabelEncoder would sort the labels."""
    names: Sequence[str]
    """Each label as the report shows it."""

    @classmethod
    def of(cls, records: Records, classes: Array | None = None) -> "Labels":
        """`records` are joined, so their labels are text. `classes` are the model's, if known."""
        codes, texts = pd.factorize(records.labels)
        if len(texts) > 4 * MAX_CLASSES:
            raise _not_classes(len(texts))
        if (absent := np.array([not text.strip() for text in texts])[codes]).any():
            first = records.about[absent].iloc[0]
            raise AuditError(
                f"Record {first['row'] + 1} of the {first['source']} has no label ({absent.sum()} "
                "in all). Remove such rows, and any totals or notes under the table."
            )
        labels, seen = records.labels.copy(), list[str]()
        for rows in records.about.groupby("source", sort=False).indices.values():
            own, values = pd.factorize(labels[rows])
            spelt = _respelled(list(values), [] if classes is None else list(classes), seen)
            labels[rows], seen = np.array(spelt, object)[own], list(dict.fromkeys([*seen, *spelt]))
        is_numeric = are_numbers(seen) and len(set(map(loosely, seen))) == len(seen)
        keys = sorted(seen, key=loosely if is_numeric else str)
        has_fractions = is_numeric and any(each != int(each) for each in map(loosely, keys))
        most = min(MAX_CLASSES, len(codes) // (10 if has_fractions else 2))
        if not 2 <= len(keys) <= max(2, most):
            raise _not_classes(len(keys))
        return cls(pd.Index(keys, object).get_indexer(labels), keys, class_names(keys))

    @classmethod
    def of_numbers(cls, records: Records) -> "Labels":
        """For labels that are measurements. They are sorted by size."""
        codes, texts = pd.factorize(records.labels)
        meanings = [loosely(text) for text in texts]
        numbers = np.array(
            [each if isinstance(each, Decimal) else np.nan for each in meanings], float
        )
        if (faulty := ~np.isfinite(numbers)[codes]).any():
            first = records.about[faulty].iloc[0]
            raise AuditError(
                f"Record {first['row'] + 1} of the {first['source']} has the label "
                f"'{texts[codes[faulty.argmax()]]}', and a regressor needs a plain number "
                f"({faulty.sum()} such records in all)."
            )
        distinct, places = np.unique(numbers, return_inverse=True)
        if len(distinct) < 2:
            raise AuditError("Every record has the same label. Is the label column the right one?")
        keys = list(map(repr, distinct.tolist()))
        return cls(places[codes], keys, keys)


def _respelled(labels: list[str], classes: list[Any], earlier: list[str]) -> list[str]:
    """One source's labels as the model spells them, or else as the earlier sources do."""
    own = match(labels, classes)
    # Labels "01" and "1" may be what a model with the classes 0 and 1 was trained on.
    if len(labels) == len(classes) > len(set(own)) and not isinstance(classes[0], str):
        own[:] = -1
    spelt = [as_text(classes[i]) if i >= 0 else each for each, i in zip(labels, own, strict=True)]
    places = match(spelt, earlier)
    # Labels that one source tells apart are never merged by another source's spelling.
    is_clear = (own < 0) & (places >= 0) & ~pd.Index(places).duplicated(keep=False)
    return [earlier[places[i]] if is_clear[i] else label for i, label in enumerate(spelt)]


def _not_classes(count: int) -> AuditError:
    return AuditError(
        f"The labels take {count:,} different values. A classifier may have 2 to "
        f"{MAX_CLASSES:,} classes. Check --label or, for a regressor, add --task regression."
    )
