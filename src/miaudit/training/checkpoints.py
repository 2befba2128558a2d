"""Saving a trainer now and then, so that a long job resumes where it stopped."""

import logging
import time
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from miaudit.store.files import atomic, checksum, write_text
from miaudit.training.saved import save_tensors
from miaudit.training.trainer import Trainer

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60.0
SLOW_SAVE_SECONDS = 2.0
NOTE = "note."


class Checkpoint:
    """One trainer's state in a file, with a checksum beside it."""

    def __init__(self, path: Path) -> None:
        self._path, self._checksum = path, path.with_suffix(".sha256")
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.earlier_seconds = 0.0
        """Training time spent before this job began."""

    def restore(self, trainer: Trainer) -> None:
        """Load the saved state into the trainer, if there is an intact one."""
        try:
            # The last two checksums are listed, because the file is replaced just after the list.
            intact = checksum(self._path) in self._checksum.read_text().split()
            saved = load_file(self._path) if intact else None
        except (FileNotFoundError, SafetensorError):
            return
        if saved is None:
            log.warning("The checkpoint %s is damaged; starting over", self._path)
            return
        for name, live in trainer.state().items():
            live.copy_(saved[name])
        trainer.notes = {n.removeprefix(NOTE): t for n, t in saved.items() if n.startswith(NOTE)}
        trainer.epochs_done = int(saved["epochs_done"])
        self.earlier_seconds = float(saved["seconds"])
        log.info("Resuming after epoch %d", trainer.epochs_done)

    def save_if_due(self, trainer: Trainer, seconds: float) -> None:
        """Save the trainer if enough time has passed. `seconds` is this job's training time."""
        started = time.monotonic()
        if trainer.finished or started < self._next_save:
            return
        tensors = trainer.state() | {NOTE + name: note for name, note in trainer.notes.items()}
        tensors["epochs_done"] = torch.tensor(trainer.epochs_done)
        tensors["seconds"] = torch.tensor(self.earlier_seconds + seconds)
        listed = self._checksum.read_text().split() if self._checksum.exists() else []
        with atomic(self._path) as scratch:
            save_tensors(tensors, scratch)
            write_text(self._checksum, "\n".join([*listed[-1:], checksum(scratch)]))
        # A large model is saved less often, so that saving stays a small part of the job.
        cost = time.monotonic() - started
        self._next_save = started + SECONDS_BETWEEN_SAVES * max(1, cost / SLOW_SAVE_SECONDS)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self._checksum.unlink(missing_ok=True)
