"""The training loop, for every network and both devices."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import zip_longest

import torch
from torch import Tensor

from miaudit.errors import AuditError
from miaudit.progress import Progress
from miaudit.training.graphs import CapturedStep
from miaudit.training.trainer import Trainer


class _Lane:
    """A trainer's share of the device: on CUDA, a stream and a captured step of its own."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.step: Callable[[Tensor], None] = trainer.step
        self._stream = None
        if trainer.device.type == "cuda":
            self._stream = torch.cuda.Stream()
            self._stream.wait_stream(torch.cuda.current_stream())
            if trainer.capturable:
                self.step = CapturedStep(trainer.step)

    def entered(self) -> AbstractContextManager[None]:
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()


def train(
    trainers: list[Trainer],
    progress: Progress | None = None,
    after_epoch: Callable[[Trainer], None] = lambda trainer: None,
) -> None:
    """Train the trainers to their last epoch, taking a step of each in turn."""
    lanes = [_Lane(trainer) for trainer in trainers]
    while lanes := [
        lane for lane in lanes if lane.trainer.epochs_done < lane.trainer.config.training.epochs
    ]:
        epochs = []
        for lane in lanes:
            with lane.entered():
                epochs.append(lane.trainer.begin_epoch())
        for batches in zip_longest(*epochs):
            for lane, picks in zip(lanes, batches, strict=True):
                if picks is not None:
                    with lane.entered():
                        lane.step(picks)
        for lane in lanes:
            with lane.entered():
                lane.trainer.end_epoch()
                _check_finite(lane.trainer)  # also waits for the stream
                after_epoch(lane.trainer)
            if progress:
                progress.advance(len(lane.trainer.replicas))


def _check_finite(trainer: Trainer) -> None:
    if not trainer.is_finite():
        raise AuditError(
            f"Training diverged: the weights are not finite after epoch {trainer.epochs_done}. "
            f"Lower `learning_rate`, which is {trainer.config.training.learning_rate:g}."
        )
