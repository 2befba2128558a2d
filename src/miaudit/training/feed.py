"""Feeds: data loaders that keep the records on the device, and gather a batch at a time.

A batch is given as *picks*, an array of shape (records, 4). Its columns are the record's row in the
data set and its augmentation: the shift down, the shift right, and whether it is flipped.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from miaudit.arrays import Array, Ints
from miaudit.config.recipe import Augmentation


def make_picks(
    rows: Ints, augmentation: Augmentation | None = None, rng: np.random.Generator | None = None
) -> Ints:
    """Return the picks of `rows`, randomly augmented if both `augmentation` and `rng` are given."""
    picks = np.zeros((len(rows), 4), np.int64)
    picks[:, 0] = rows
    if augmentation and rng:
        picks[:, 1:3] = rng.integers(-augmentation.pad, augmentation.pad + 1, (len(rows), 2))
        picks[:, 3] = rng.integers(1 + augmentation.flip, size=len(rows))
    return picks


def channel_statistics(images: Array) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of each channel, from at most 10,000 images."""
    sample = images[:: 1 + len(images) // 10_000].reshape(-1, images.shape[3])
    return sample.mean(0), sample.std(0).clip(min=1)


class Feed:
    """Gives batches of records that the network takes as they are: features, or tokens."""

    def __init__(self, records: Array, device: torch.device) -> None:
        self.device = device
        self.records = torch.from_numpy(records).to(device)

    def __call__(self, picks: Tensor) -> Tensor:
        batch = self.records.index_select(0, picks[:, 0])
        return batch if batch.dtype == torch.int32 else batch.float()  # tokens stay integers

    def prepare(self, flat: Tensor) -> Tensor:
        """Return the network's input for any records, each given as a row of raw values."""
        return flat


class ImageFeed(Feed):
    """Gives channels-last batches, each channel standardised."""

    def __init__(self, images: Array, device: torch.device, augmentation: Augmentation | None):
        super().__init__(images, device)
        _, height, width, _ = images.shape
        # A value for each pixel, so that the arithmetic runs along whole rows of memory.
        self.mean, self.spread = (
            torch.tensor(each, dtype=torch.float32, device=device).repeat(height, width, 1)
            for each in channel_statistics(images)
        )
        self._pad = augmentation.pad if augmentation else 0
        if self._pad:
            self.records = F.pad(self.records, (0, 0, *[self._pad] * 4))
        self._lines = torch.arange(height, device=device) + self._pad
        self._columns = torch.arange(width, device=device) + self._pad
        self._augments = augmentation is not None

    def __call__(self, picks: Tensor) -> Tensor:
        pixels = self._crop(picks) if self._augments else super().__call__(picks)
        return self.prepare(pixels.float())

    def prepare(self, flat: Tensor) -> Tensor:
        return ((flat.reshape(-1, *self.mean.shape) - self.mean) / self.spread).permute(0, 3, 1, 2)

    def _crop(self, picks: Tensor) -> Tensor:
        rows, down, right, flip = picks[:, :, None].unbind(1)
        _, height, width, channels = self.records.shape
        lines = (rows * height + down + self._lines) * width
        columns = right + torch.where(flip == 1, self._columns.flip(0), self._columns)
        places = lines[:, :, None] + columns[:, None, :]
        pixels = self.records.view(-1, channels).index_select(0, places.flatten())
        return pixels.view(*places.shape, channels)
