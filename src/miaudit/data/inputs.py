"""Records as a user's model takes them: a data frame, an array or a sparse matrix."""

from math import prod
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, csr_matrix, issparse

from miaudit.arrays import Array
from miaudit.data.dataset import check_size

Inputs: TypeAlias = pd.DataFrame | np.ndarray | csr_array | csr_matrix


def take(inputs: Inputs, rows: Array | slice) -> Inputs:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


def as_numbers(inputs: Inputs, kind: Any = None) -> Array:
    if isinstance(inputs, pd.DataFrame):
        return inputs.to_numpy(kind or float, na_value=np.nan)
    return as_dense(inputs).astype(kind or inputs.dtype, copy=False)


def as_dense(inputs: Any) -> Any:
    if issparse(inputs):
        check_size("The sparse inputs, made dense,", inputs.dtype.itemsize * prod(inputs.shape))
        return inputs.toarray()
    return inputs
