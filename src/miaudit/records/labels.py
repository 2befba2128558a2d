"""The distinct labels of an audit's records."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Ints
from miaudit.data.dataset import check_class_count
from miaudit.data.labels import MAX_SPELLINGS, REMOVE_UNLABELLED, are_numbers, class_names
from miaudit.data.spelling import as_text, loosely, match
from miaudit.errors import AuditError
from miaudit.records.records import Records


@dataclass(frozen=True)
class Labels:
    codes: Ints
    """Each record's index into `keys` and `names`."""
    keys: Sequence[str]
    """Each label's exact text, sorted as scikit-learn's LabelEncoder would sort the labels."""
    names: Sequence[str]
    """Each label as the report shows it."""

    @classmethod
    def of(cls, records: Records, classes: Array | None = None) -> "Labels":
        """Read the class labels of joined records. `classes` are the model's, if it has any."""
        codes, texts = pd.factorize(records.labels)
        if len(texts) > MAX_SPELLINGS:
            check_class_count(len(texts))
        if (absent := np.array([not text.strip() for text in texts])[codes]).any():
            raise AuditError(
                f"{records.first(absent)} has no label ({absent.sum()} in all). {REMOVE_UNLABELLED}"
            )
        labels, seen = records.labels.copy(), list[str]()
        for rows in records.about.groupby("source", sort=False).indices.values():
            places, values = pd.factorize(labels[rows])
            respelled = _respelled(list(values), [] if classes is None else list(classes), seen)
            labels[rows] = np.array(respelled, object)[places]
            seen = list(dict.fromkeys([*seen, *respelled]))
        is_numeric = are_numbers(seen) and len(set(map(loosely, seen))) == len(seen)
        keys = sorted(seen, key=loosely if is_numeric else str)
        has_fractions = is_numeric and any(each != int(each) for each in map(loosely, keys))
        check_class_count(len(keys), most=len(codes) // (10 if has_fractions else 2))
        return cls(pd.Index(keys, object).get_indexer(labels), keys, class_names(keys))

    @classmethod
    def of_numbers(cls, records: Records) -> "Labels":
        """Read the regression labels of joined records, sorted by size."""
        codes, texts = pd.factorize(records.labels)
        parsed = [each if isinstance(each, Decimal) else np.nan for each in map(loosely, texts)]
        numbers = np.array(parsed, float)
        if (faulty := ~np.isfinite(numbers)[codes]).any():
            raise AuditError(
                f"{records.first(faulty)} has the label '{records.labels[faulty][0]}', and a "
                f"regressor needs a plain number ({faulty.sum()} such records in all)."
            )
        distinct, places = np.unique(numbers, return_inverse=True)
        if len(distinct) < 2:
            raise AuditError("Every record has the same label. Is the label column the right one?")
        keys = list(map(repr, distinct.tolist()))
        return cls(places[codes], keys, keys)


def _respelled(labels: list[str], classes: list[Any], earlier: list[str]) -> list[str]:
    """Return one source's labels as the model spells them, or else as the earlier sources do."""
    own = match(labels, classes)
    # Labels "01" and "1" may be what a model with the classes 0 and 1 was trained on.
    if len(labels) == len(classes) > len(set(own)) and not isinstance(classes[0], str):
        own[:] = -1
    texts = [as_text(classes[i]) if i >= 0 else each for each, i in zip(labels, own, strict=True)]
    places = match(texts, earlier)
    # Labels that one source tells apart are never merged by another source's spelling.
    is_clear = (own < 0) & (places >= 0) & ~pd.Index(places).duplicated(keep=False)
    return [earlier[places[i]] if is_clear[i] else label for i, label in enumerate(texts)]
