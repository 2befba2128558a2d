"""Saving a learner now and then, so that a long job resumes where it stopped."""

import logging
import time
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from miaudit.models.learner import Learner
from miaudit.store.files import atomic, checksum, write_text

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60.0
NOTE = "note."


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._path, self._checksum = path, path.with_suffix(".sha256")
        self._last_save = time.monotonic()
        self.earlier_seconds = 0.0
        """Training time spent before this job began."""

    def restore(self, learner: Learner) -> None:
        try:
            # The last two are listed, because the file is replaced just after its checksum is.
            intact = checksum(self._path) in self._checksum.read_text().split()
            saved = load_file(self._path) if intact else None
        except (FileNotFoundError, SafetensorError):
            return
        if saved is None:
            log.warning("The checkpoint %s is damaged; starting over", self._path)
            return
        for name, live in learner.state().items():
            live.copy_(saved[name])
        learner.notes = {n.removeprefix(NOTE): t for n, t in saved.items() if n.startswith(NOTE)}
        learner.epochs_done = int(saved["epochs_done"])
        self.earlier_seconds = float(saved["seconds"])
        log.info("Resuming after epoch %d", learner.epochs_done)

    def save_if_due(self, learner: Learner, seconds: float) -> None:
        finished = learner.epochs_done == learner.course.training.epochs
        if finished or time.monotonic() - self._last_save < SECONDS_BETWEEN_SAVES:
            return
        tensors = learner.state() | {NOTE + name: note for name, note in learner.notes.items()}
        tensors["epochs_done"] = torch.tensor(learner.epochs_done)
        tensors["seconds"] = torch.tensor(self.earlier_seconds + seconds)
        listed = self._checksum.read_text().split() if self._checksum.exists() else []
        with atomic(self._path) as scratch:
            flat = torch.contiguous_format
            save_file(
                {n: t.to("cpu", copy=True, memory_format=flat) for n, t in tensors.items()}, scratch
            )
            write_text(self._checksum, "\n".join([*listed[-1:], checksum(scratch)]))
        self._last_save = time.monotonic()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._checksum.unlink(missing_ok=True)
