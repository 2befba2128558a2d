"""The training loop, for every network and both devices."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import zip_longest

import torch
from torch import Tensor

from miaudit.errors import AuditError
from miaudit.models.graphs import CapturedStep
from miaudit.models.learner import Learner
from miaudit.progress import Progress


class _Lane:
    """A learner's share of the device: on CUDA, a stream and a captured step of its own."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.step: Callable[[Tensor], None] = learner.step
        self._stream = None
        if learner.device.type == "cuda":
            self._stream = torch.cuda.Stream()
            self._stream.wait_stream(torch.cuda.current_stream())
            if learner.capturable:
                self.step = CapturedStep(learner.step)

    def entered(self) -> AbstractContextManager[None]:
        return torch.cuda.stream(self._stream) if self._stream else nullcontext()


def train(
    learners: list[Learner],
    progress: Progress | None = None,
    after_epoch: Callable[[Learner], None] = lambda learner: None,
) -> None:
    """Train the learners to their last epoch, taking a step of each in turn."""
    lanes = [_Lane(learner) for learner in learners]
    while lanes := [
        lane for lane in lanes if lane.learner.epochs_done < lane.learner.course.training.epochs
    ]:
        epochs = []
        for lane in lanes:
            with lane.entered():
                epochs.append(lane.learner.begin_epoch())
        for batches in zip_longest(*epochs):
            for lane, picks in zip(lanes, batches, strict=True):
                if picks is not None:
                    with lane.entered():
                        lane.step(picks)
        for lane in lanes:
            with lane.entered():
                lane.learner.end_epoch()
                _check_finite(lane.learner)  # also waits for the stream
                after_epoch(lane.learner)
            if progress:
                progress.advance(len(lane.learner.pupils))


def _check_finite(learner: Learner) -> None:
    if not learner.is_finite():
        raise AuditError(
            f"Training diverged: the weights are not finite after epoch {learner.epochs_done}. "
            f"Lower `learning_rate`, which is {learner.course.training.learning_rate:g}."
        )
