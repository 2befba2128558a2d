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


class _Runner:
    """A trainer with its own CUDA stream and CUDA graph. On a CPU it adds nothing."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.step: Callable[[Tensor], None] = trainer.step
        self._stream = None
        if trainer.device.type == "cuda":
            self._stream = torch.cuda.Stream()
            self._stream.wait_stream(torch.cuda.current_stream())
            if trainer.capturable:
                self.step = CapturedStep(trainer.step)

    def on_stream(self) -> AbstractContextManager[None]:
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()


def train(
    trainers: list[Trainer],
    progress: Progress | None = None,
    after_epoch: Callable[[Trainer], None] = lambda trainer: None,
) -> None:
    """Run the trainers to their last epoch, taking a step of each in turn."""
    runners = [_Runner(trainer) for trainer in trainers]
    while runners := [runner for runner in runners if not runner.trainer.finished]:
        epochs = []
        for runner in runners:
            with runner.on_stream():
                epochs.append(runner.trainer.begin_epoch())
        for batches in zip_longest(*epochs):
            for runner, picks in zip(runners, batches, strict=True):
                if picks is not None:
                    with runner.on_stream():
                        runner.step(picks)
        for runner in runners:
            with runner.on_stream():
                runner.trainer.end_epoch()
                _check_finite(runner.trainer)  # also waits for the stream
                after_epoch(runner.trainer)
            if progress:
                progress.advance(len(runner.trainer.replicas))


def _check_finite(trainer: Trainer) -> None:
    if not trainer.is_finite():
        raise AuditError(
            f"Training diverged: the weights are not finite after epoch {trainer.epochs_done}. "
            f"Lower `learning_rate`, which is {trainer.config.training.learning_rate:g}."
        )
