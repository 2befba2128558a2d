"""Labelled records, and where each came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs


@dataclass(frozen=True)
class Records:
    inputs: Inputs
    labels: Array
    about: pd.DataFrame
    """`row`, and where given `id` and `group`."""

    @classmethod
    def of(cls, inputs: Inputs, labels: Array, **about: Array | None) -> "Records":
        given = {name: values for name, values in about.items() if values is not None}
        return cls(inputs, labels, pd.DataFrame({"row": np.arange(len(labels)), **given}))

    def __len__(self) -> int:
        return len(self.labels)
