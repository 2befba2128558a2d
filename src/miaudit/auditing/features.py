"""A user's records as standardised numbers, for models of our own."""

import numpy as np
import pandas as pd

from miaudit.arrays import Array, Floats
from miaudit.auditing.subjects.base import Inputs
from miaudit.data.encoding import Encoding

MOST_CATEGORIES = 50


class Features:
    """Tables are encoded. Images are shrunk to at most `side` pixels a side, channels first."""

    def __init__(self, inputs: Inputs, side: int = 32) -> None:
        self.are_images, self._side = inputs.ndim in (3, 4), side
        if self.are_images:
            sample = self._shrunk(inputs[:1_000])
            self._centre, self._spread = sample.mean(), sample.std() or 1
        else:
            self.encoding = Encoding(as_frame(inputs), MOST_CATEGORIES)

    def __call__(self, inputs: Inputs) -> Floats:
        if self.are_images:
            return (self._shrunk(inputs) - self._centre) / self._spread
        return self.encoding.encode(as_frame(inputs))

    def _shrunk(self, images: Array) -> Floats:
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
    if isinstance(inputs, pd.DataFrame):
        return inputs
    return pd.DataFrame(inputs.reshape(len(inputs), -1), copy=False).infer_objects()
