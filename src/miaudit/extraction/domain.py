"""The values that a model's inputs may take. The attacker is assumed to know them.

Here a record is *flat*: a row of float32 features, or of pixels from 0 to 255.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from miaudit.arrays import Array, Floats, Ints, Mask
from miaudit.data.dataset import Dataset, Spans

MAX_LEVELS = 1_024  # a feature with more evenly spaced values counts as continuous
TOLERANCE = 0.01  # how far a valid value may lie from its level, in steps


@dataclass(frozen=True)
class Domain:
    """Each feature's range and step, and the spans of features that encode one category."""

    low: Floats
    high: Floats
    step: Floats
    """The gap between a feature's valid values, or 0 if it is continuous."""
    one_hot: Spans = ()

    @classmethod
    def of(cls, dataset: Dataset) -> "Domain":
        """Infer the domain from a data set's values."""
        records = dataset.inputs.reshape(len(dataset.inputs), -1)
        zeros = np.zeros(records.shape[1], np.float32)
        if dataset.modality == "images":
            return cls(zeros, zeros + 255, zeros + 1)
        if records.dtype == np.uint8 and records.max() <= 1:
            return cls(zeros, zeros + 1, zeros + 1)
        low, high, step = np.array([_levels(column) for column in records.T], np.float32).T
        return cls(low.copy(), high.copy(), step.copy(), dataset.one_hot)

    @property
    def width(self) -> int:
        return len(self.low)

    @cached_property
    def variable(self) -> Ints:
        """For each feature, the index of its original column. A one-hot span shares one."""
        starts = np.ones(self.width, bool)
        for start, end in self.one_hot:
            starts[start + 1 : end] = False
        return starts.cumsum() - 1

    @cached_property
    def numeric(self) -> Mask:
        """A mask of the features that are neither bits nor part of a category."""
        return (self.low != 0) | (self.high != 1) | (self.step != 1)

    def snap(self, values: Floats, features: Ints | slice = slice(None)) -> Floats:
        """Round each feature to its nearest valid value, without regard to one-hot spans."""
        low, step = self.low[features], self.step[features]
        inside = values.clip(low, self.high[features])
        levels = np.round((inside - low) / np.where(step > 0, step, 1))
        return np.where(step > 0, low + levels * step, inside).astype(np.float32)

    def holds(self, records: Floats) -> bool:
        """Return whether all the records are valid."""
        if not self.numeric.any():
            valid = ((records == 0) | (records == 1)).all()
        else:
            valid = (np.abs(self.snap(records) - records) <= TOLERANCE * self.step).all()
        return bool(valid) and all(
            (records[:, a:b].sum(axis=1) == 1).all() for a, b in self.one_hot
        )

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw records uniformly from the valid ones."""
        reach = self.step / 2
        records = self.snap(rng.uniform(self.low - reach, self.high + reach, (count, self.width)))
        for start, end in self.one_hot:
            category = rng.integers(end - start, size=(count, 1))
            records[:, start:end] = category == np.arange(end - start)
        return records

    def pack(self, records: Floats) -> Array:
        """Return the records as bits or bytes if the domain allows, to save memory."""
        if not self.numeric.any():
            return np.packbits(records != 0, axis=1)
        is_bytes = (self.step == 1).all() and (self.low == 0).all() and self.high.max() <= 255
        return records.astype(np.uint8 if is_bytes else np.float32)

    def unpack(self, packed: Array) -> Floats:
        whole = packed if self.numeric.any() else np.unpackbits(packed, axis=1, count=self.width)
        return whole.astype(np.float32)


def _levels(column: Array) -> tuple[float, float, float]:
    """Return a feature's minimum, maximum and step. The step is 0 if it is continuous."""
    values = np.unique(column).astype(float)
    if np.isin(values, (0, 1)).all():
        return 0, 1, 1
    span = values[-1] - values[0]
    count = round(span / np.diff(values).min()) if span else 0
    if 0 < count <= MAX_LEVELS:
        levels = (values - values[0]) * count / span
        if (np.abs(levels - levels.round()) < TOLERANCE / 2).all():
            return values[0], values[-1], span / count
    return values[0], values[-1], 0
