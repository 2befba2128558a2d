"""Keeping the epoch that is most accurate on records that no attack is evaluated on."""

import torch

from miaudit.arrays import Ints
from miaudit.models.learner import Learner
from miaudit.models.predict import accuracy

BEST = "best."


def watch_best_epoch(learner: Learner, rows: Ints, labels: Ints) -> None:
    network = learner.pupils[0].network
    score = accuracy(network, learner.course.feed, rows, labels)
    # A tie goes to the later epoch, which has memorised more: the audit errs toward leakage.
    if score >= float(learner.notes.get("best_accuracy", 0.0)):
        learner.notes["best_accuracy"] = torch.tensor(score, dtype=torch.float64)
        for name, tensor in network.state_dict().items():
            learner.notes[BEST + name] = tensor.to("cpu", copy=True)
    if learner.epochs_done == learner.course.training.epochs:
        network.load_state_dict({name: learner.notes[BEST + name] for name in network.state_dict()})
