"""A network, or a stack of them, with all that it needs to take a training step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from miaudit.arrays import Ints
from miaudit.config.recipe import Augmentation, Training
from miaudit.seeds import derive_seed, generator
from miaudit.training.feed import Feed, make_picks
from miaudit.training.hardware import trains_in_bfloat16
from miaudit.training.optimizers import Optimizer, learning_rate
from miaudit.training.stack import Stack

Targets = Callable[[Tensor, Tensor], Tensor]
"""From a batch's inputs and rows, to its labels or class probabilities."""


@dataclass(frozen=True)
class TrainingConfig:
    """What the models of a shard have in common."""

    feed: Feed
    targets: Targets
    training: Training
    augmentation: Augmentation | None = None
    loss: Callable[..., Tensor] = F.cross_entropy


@dataclass(frozen=True)
class Replica:
    """What each has to itself."""

    network: nn.Module
    rows: Ints
    seed: int


class Trainer:
    """With `stacked`, the replicas are MLPs with equally many rows. Otherwise there is one."""

    def __init__(
        self,
        config: TrainingConfig,
        replicas: list[Replica],
        *,
        stacked: bool,
        capturable: bool = True,
    ) -> None:
        self.config, self.replicas, self.capturable = config, replicas, capturable
        self.device = config.feed.device
        self.epochs_done = 0
        self.notes: dict[str, Tensor] = {}
        """What watchers have seen so far. It is saved with checkpoints."""
        self.watchers: list[Callable[[Trainer], None]] = []
        networks = [replica.network.to(self.device) for replica in replicas]
        self.module = Stack(cast(list[nn.Sequential], networks)) if stacked else networks[0]
        self._bfloat16 = trains_in_bfloat16(config.training, self.device)
        self._parameters = [p for p in self.module.parameters() if p.requires_grad]
        weights = self._by_replica([parameter.detach() for parameter in self._parameters])
        self.optimizer = Optimizer(cast(list[Tensor], weights), config.training)

    def begin_epoch(self) -> list[Tensor]:
        """Set the rate and the random state, and return the picks of each batch."""
        seeds = [derive_seed(replica.seed, self.epochs_done) for replica in self.replicas]
        self.module.train()
        self.optimizer.rate.fill_(learning_rate(self.config.training, self.epochs_done))
        if isinstance(self.module, Stack):
            self.module.seed_dropout(seeds)
        else:
            torch.default_generator.manual_seed(seeds[0])
        batches = self.draw_batches([generator(seed) for seed in seeds])
        picks = torch.from_numpy(np.concatenate(batches)).to(self.device)
        return list(picks.split([len(batch) for batch in batches]))

    def draw_batches(self, rngs: list[np.random.Generator]) -> list[Ints]:
        picks = np.stack(
            [
                make_picks(rng.permutation(replica.rows), self.config.augmentation, rng)
                for replica, rng in zip(self.replicas, rngs, strict=True)
            ]
        )
        size = self.config.training.batch_size
        # Batch norm cannot take a batch of one, so a lone last record joins the batch before.
        cuts = range(size, picks.shape[1] - (size > 1), size)
        return [batch.reshape(-1, 4) for batch in np.split(picks, cuts, axis=1)]

    def step(self, picks: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        self.backward(picks)
        self.optimizer.step(self._by_replica([parameter.grad for parameter in self._parameters]))

    def backward(self, picks: Tensor) -> None:
        (self.losses(picks).sum() / (len(picks) // len(self.replicas))).backward()

    def losses(self, picks: Tensor) -> Tensor:
        inputs = self.config.feed(picks)
        targets = self.config.targets(inputs, picks[:, 0])
        with torch.autocast(self.device.type, torch.bfloat16, self._bfloat16, cache_enabled=False):
            outputs = self.module(inputs)
        return self.config.loss(outputs.float(), targets, reduction="none")

    def end_epoch(self) -> None:
        self.epochs_done += 1
        finished = self.epochs_done == self.config.training.epochs
        if isinstance(self.module, Stack) and (finished or self.watchers):
            self.module.update_members()
        for watch in self.watchers:
            watch(self)

    def facts(self) -> dict[str, float | str]:
        """What to record beside the trained weights."""
        return {"precision": "bfloat16" if self._bfloat16 else "float32"}

    def is_finite(self) -> bool:
        tensors = [*self._parameters, *self.module.buffers()]
        return bool(torch.stack([t.detach().sum().isfinite() for t in tensors]).all())

    def state(self) -> dict[str, Tensor]:
        """The live tensors that training changes, by name."""
        state = {f"module.{name}": t for name, t in self.module.state_dict().items()}
        for kind, tensors in self.optimizer.state.items():
            state |= {f"{kind}.{i}": tensor for i, tensor in enumerate(tensors)}
        return state

    def _by_replica(self, tensors: list[Tensor | None]) -> list[Tensor | None]:
        # Fused kernels round a tensor's tail differently, so each replica's slice is stepped alone.
        if not isinstance(self.module, Stack):
            return tensors
        return [own for stacked in tensors for own in cast(Tensor, stacked).unbind()]
