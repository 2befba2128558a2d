"""A language model's signals on the tokens of some texts, as flat arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from miaudit.arrays import Array, Floats, Ints, Mask

SIGNALS = ("log_p", "top_log_p", "mean_log_p", "std_log_p")
TIE = 1e-5  # two ways of computing one log-probability in float32 differ by less


@dataclass(frozen=True, eq=False)
class Tokens:
    """Text i has the tokens from `offsets[i]` up to `offsets[i + 1]`, and at least one."""

    offsets: Ints
    values: Floats
    """Of shape (tokens, 4), in the order of `SIGNALS`."""

    @classmethod
    def of_texts(cls, texts: Sequence[Floats] | Array) -> Self:
        """Join an array of shape (tokens, 4) for each text."""
        return cls.of_lengths(np.array([len(each) for each in texts]), np.concatenate(list(texts)))

    @classmethod
    def of_lengths(cls, lengths: Ints, values: Floats) -> Self:
        return cls(np.r_[0, np.cumsum(lengths)], values.astype(np.float32, copy=False))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([each.lengths for each in parts])
        return cls.of_lengths(lengths, np.concatenate([each.values for each in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, texts: slice | Ints | Mask) -> Self:
        lengths = self.lengths[texts]
        shifts = self.offsets[:-1][texts] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return self.of_lengths(lengths, self.values[rows])

    @property
    def log_p(self) -> Floats:
        """The log-probability of each token, given those before it."""
        return self.values[:, 0].astype(float)

    @property
    def top_log_p(self) -> Floats:
        """The log-probability of the likeliest token in each place."""
        return self.values[:, 1].astype(float)

    @property
    def mean_log_p(self) -> Floats:
        """The mean of log p under the model's prediction, which is minus its entropy."""
        return self.values[:, 2].astype(float)

    @property
    def std_log_p(self) -> Floats:
        """The standard deviation of log p under the model's prediction."""
        return self.values[:, 3].astype(float)

    @property
    def ranked_first(self) -> Mask:
        """Whether each token is the model's likeliest."""
        return self.values[:, 0] >= self.values[:, 1] - TIE

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def positions(self) -> Ints:
        """Each token's index within its text."""
        return np.arange(len(self.values)) - self.repeat(self.offsets[:-1])

    def repeat(self, per_text: Array) -> Array:
        """Give each token its text's value."""
        return per_text.repeat(self.lengths, axis=0)

    def sum(self, per_token: Array) -> Floats:
        """Sum over each text's tokens."""
        return np.add.reduceat(per_token, self.offsets[:-1], dtype=float)

    def mean(self, per_token: Array) -> Floats:
        """Average over each text's tokens."""
        return self.sum(per_token) / self.lengths

    def split(self, per_token: Array) -> list[Array]:
        """Return an array for each text."""
        return np.split(per_token, self.offsets[1:-1])
