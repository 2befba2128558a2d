"""A user's records as standardised numbers, for substitute recipes and the controls."""

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from miaudit.arrays import Array, Floats
from miaudit.data.encoding import Encoding
from miaudit.data.inputs import Inputs, as_dense
from miaudit.data.text_encoding import TextEncoding, holds_texts

MAX_CATEGORIES = 50
MAX_SPARSE_COLUMNS = 500
MAX_SPARSE_ROWS = 20_000  # enough to standardise by


class Features:
    """Tables and texts are encoded. Images shrink to at most `side` pixels a side, channels first.

    Of a sparse matrix, only the fullest columns are kept.
    """

    def __init__(self, inputs: Inputs, side: int = 32) -> None:
        self.are_images = inputs.ndim in (3, 4)
        self._side = side
        if issparse(inputs):
            filled = np.bincount(inputs.nonzero()[1], minlength=inputs.shape[1])
            self._columns = np.sort(np.argsort(-filled, kind="stable")[:MAX_SPARSE_COLUMNS])
            inputs = inputs[:MAX_SPARSE_ROWS]
        if self.are_images:
            sample = self._shrunk(inputs[:1_000])
            self._centre, self._spread = sample.mean(), sample.std() or 1
        else:
            frame = self._frame(inputs)
            is_text = holds_texts(frame, MAX_CATEGORIES)
            self.encoding = TextEncoding(frame) if is_text else Encoding(frame, MAX_CATEGORIES)

    def __call__(self, inputs: Inputs) -> Floats:
        if self.are_images:
            return (self._shrunk(inputs) - self._centre) / self._spread
        return self.encoding.encode(self._frame(inputs))

    def _frame(self, inputs: Inputs) -> pd.DataFrame:
        if issparse(inputs):
            return as_frame(inputs[:, self._columns]).set_axis(self._columns, axis=1)
        return as_frame(inputs)

    def _shrunk(self, images: Array) -> Floats:
        """Return the images with channels first, averaged over blocks of pixels."""
        images = images[:, None] if images.ndim == 3 else images
        if images.shape[3] <= 4 < images.shape[1]:
            images = images.transpose(0, 3, 1, 2)
        for axis in (2, 3):
            size = images.shape[axis]
            starts = np.linspace(0, size, min(size, self._side), endpoint=False).astype(int)
            counts = np.diff(starts, append=size).astype(np.float32)
            sums = np.add.reduceat(images, starts, axis, np.float32)
            images = sums / (counts[:, None] if axis == 2 else counts)
        return np.nan_to_num(images)


def as_frame(inputs: Inputs) -> pd.DataFrame:
    """Return the inputs as a frame, with each record flattened to a row."""
    if isinstance(inputs, pd.DataFrame):
        return inputs
    return pd.DataFrame(as_dense(inputs).reshape(inputs.shape[0], -1), copy=False).infer_objects()
