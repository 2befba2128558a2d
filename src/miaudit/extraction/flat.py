"""Networks and feeds that take flat records: rows of raw features or pixels."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from miaudit.arrays import Array, Floats, Ints
from miaudit.extraction.domain import Domain
from miaudit.training.feed import Feed

VALUES_PER_BATCH = 2**20


class FlatModel:
    """A network that takes flat records, and preprocesses them as its feed would."""

    def __init__(self, network: nn.Module, feed: Feed) -> None:
        self.network, self.feed = network, feed

    def __call__(self, records: Tensor) -> Tensor:
        return self.network.eval()(self.feed.prepare(records))

    def batches(self, records: Floats) -> tuple[Tensor, ...]:
        size = max(1, min(1024, VALUES_PER_BATCH // records.shape[1]))
        return torch.as_tensor(records, dtype=torch.float32, device=self.feed.device).split(size)

    @torch.no_grad()
    def logits(self, records: Floats) -> Floats:
        return torch.cat([self(batch) for batch in self.batches(records)]).cpu().numpy()

    def labels(self, records: Floats) -> Ints:
        return self.logits(records).argmax(axis=1)


class PackedFeed(Feed):
    """Unpacks queries a batch at a time, and preprocesses them as the feed `like` does."""

    def __init__(self, packed: Array, domain: Domain, like: Feed) -> None:
        super().__init__(packed, like.device)
        self._domain, self._like = domain, like
        self._are_bits = not domain.numeric.any()

    def __call__(self, picks: Tensor) -> Tensor:
        batch = self.records.index_select(0, picks[:, 0])
        if self._are_bits:
            bits = self._bits_of_a_byte.index_select(0, batch.flatten().int())
            batch = bits.view(len(batch), -1)[:, : self._domain.width]
        return self._like.prepare(batch.float())

    @cached_property
    def _bits_of_a_byte(self) -> Tensor:
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        return torch.tensor(bits, dtype=torch.float32, device=self.device)
