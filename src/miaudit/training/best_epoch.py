"""Keeping the epoch that is most accurate on records that no attack is evaluated on."""

import torch

from miaudit.arrays import Ints
from miaudit.training.predict import accuracy
from miaudit.training.trainer import Trainer

BEST = "best."


def watch_best_epoch(trainer: Trainer, rows: Ints, labels: Ints) -> None:
    """Save the weights if they are the best so far on `rows`. Restore them after the last epoch."""
    network = trainer.replicas[0].network
    score = accuracy(network, trainer.config.feed, rows, labels)
    # A tie goes to the later epoch, which has memorised more: the audit errs toward leakage.
    if score >= float(trainer.notes.get("best_accuracy", 0.0)):
        trainer.notes["best_accuracy"] = torch.tensor(score, dtype=torch.float64)
        for name, tensor in network.state_dict().items():
            trainer.notes[BEST + name] = tensor.to("cpu", copy=True)
    if trainer.finished:
        network.load_state_dict({name: trainer.notes[BEST + name] for name in network.state_dict()})
