"""Labelled records, and where each came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Mask
from miaudit.data.inputs import Inputs


@dataclass(frozen=True)
class Records:
    inputs: Inputs
    labels: Array
    """One label a record, or a row of them, which is empty if the records have none."""
    about: pd.DataFrame
    """Each record's `row`, any `id`, `person`, `group` and `weight`, and `source` once joined."""
    label_type: np.dtype[Any] | None = None
    """Once joined, the labels are text. This is the type that the first source gave them in."""

    @classmethod
    def of(cls, inputs: Inputs, labels: Array, **about: Array | None) -> "Records":
        given = {name: values for name, values in about.items() if values is not None}
        return cls(inputs, labels, pd.DataFrame({"row": np.arange(len(labels)), **given}))

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, chosen: Mask) -> str:
        """Name, for a message, the first of the chosen records of joined sources."""
        record = self.about[chosen].iloc[0]
        return f"Record {record['row'] + 1} of the {record['source']}"
