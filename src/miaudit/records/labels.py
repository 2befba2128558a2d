"""The distinct labels of an audit's records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
    columns: Sequence["Labels"] = ()
    """For several labels a record: each of them. The other fields then describe their rows."""
    given_as: np.dtype[Any] | None = None
    """For several labels a record: the type of the user's array, which may have fields."""

    @classmethod
    def of_columns(cls, records: Records, read: Callable[[Records, int], "Labels"]) -> "Labels":
        """Read any number of labels a record. `read` gets each column alone, and its number."""
        columns = []
        for i, column in enumerate(records.labels.reshape(len(records), -1).T):
            try:
                columns.append(read(replace(records, labels=column), i))
            except AuditError as error:
                fields = getattr(records.label_type, "names", None)
                name = f"'{fields[i]}'" if fields else i + 1
                raise AuditError(f"Label {name}: {error}") from None
        codes = np.zeros(len(records), int)
        for each in columns:
            _, codes = np.unique(codes * len(each.keys) + each.codes, return_inverse=True)
        first = np.unique(codes, return_index=True)[1]
        keys = [",".join(each.names[each.codes[row]] for each in columns) for row in first]
        return cls(codes, keys, keys, columns, records.label_type)

    def table(self, numbers: Sequence[Array]) -> Array:
        """Return each distinct row of labels, given the number for each key of each column."""
        first = np.unique(self.codes, return_index=True)[1]
        pairs = zip(numbers, self.columns, strict=True)
        return np.column_stack([own[column.codes[first]] for own, column in pairs])

    @classmethod
    def of(cls, records: Records, classes: Array | None = None, must_vary: bool = True) -> "Labels":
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
        if must_vary or len(keys) > 1:
            check_class_count(len(keys), most=len(codes) // (10 if has_fractions else 2))
        return cls(pd.Index(keys, object).get_indexer(labels), keys, class_names(keys))

    @classmethod
    def of_numbers(cls, records: Records, must_vary: bool = True) -> "Labels":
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
        if must_vary and len(distinct) < 2:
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
