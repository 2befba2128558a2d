"""Labels as people write them: 1, 1.0, "1" and True are one class, as are "Ill" and " ill."."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Ints
from miaudit.auditing.inputs.records import Records
from miaudit.auditing.inputs.spelling import loosely
from miaudit.data.cells import MISSING
from miaudit.data.dataset import MAX_CLASSES
from miaudit.errors import AuditError

Key = tuple[float, str]


def label_key(value: Any) -> Key:
    """The same for every spelling of a class. Numbers sort before words."""
    text = loosely(value.decode() if isinstance(value, bytes) else str(value))
    try:
        return float(np.float32({"true": "1", "false": "0"}.get(text, text).replace(",", "."))), ""
    except ValueError:
        return np.inf, text


@dataclass(frozen=True)
class Labels:
    codes: Ints
    keys: Sequence[Key]
    names: Sequence[str]
    """As the data first spell them. They are sorted as scikit-learn's LabelEncoder would."""

    @classmethod
    def of(cls, records: Records) -> "Labels":
        codes, values = pd.factorize(records.labels, use_na_sentinel=False)
        is_gap = [
            pd.isna(v) or loosely(str(v)) in MISSING - {"none"} for v in values[: 4 * MAX_CLASSES]
        ]
        if len(values) > 4 * MAX_CLASSES:
            raise _not_classes(len(values))
        if (absent := np.array(is_gap)[codes]).any():
            first = records.about[absent].iloc[0]
            raise AuditError(
                f"Record {first['row'] + 1} of the {first['source']} has no label ({absent.sum()} "
                "in all). Remove such rows, and any totals or notes under the table."
            )
        names: dict[Key, str] = {}
        for value in values:
            names.setdefault(label_key(value), _written(value))
        has_fractions = any(number % 1 for number, word in names if not word)
        most = min(MAX_CLASSES, len(codes) // (10 if has_fractions else 2))
        if not 2 <= len(names) <= max(2, most):
            raise _not_classes(len(names))
        keys = sorted(names, key=lambda key: (key[0], names[key]))
        place = {key: i for i, key in enumerate(keys)}
        renumbered = np.array([place[label_key(value)] for value in values])
        return cls(renumbered[codes], keys, [names[key] for key in keys])


def _written(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and value % 1 == 0
    return str(int(value) if is_whole else value).strip()


def _not_classes(count: int) -> AuditError:
    return AuditError(
        f"The labels take {count:,} different values. miaudit audits classifiers of 2 to "
        f"{MAX_CLASSES:,} classes, and no regressor. Is the label column the right one?"
    )
