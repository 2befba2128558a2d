"""Distillation: students learn a teacher's probabilities, at temperature 1."""

import numpy as np
import torch
from torch import Tensor, nn

from miaudit.arrays import Ints, margin
from miaudit.training.feed import Feed, make_picks
from miaudit.training.predict import predict
from miaudit.training.trainer import Targets, Trainer

TRAJECTORY = "trajectory"


def soft_targets(teacher: nn.Module, feed: Feed, rows: Ints, augmented: bool) -> Targets:
    """Return the teacher's probabilities as training targets.

    Plain records are predicted once. Augmented ones differ each time, so every batch is predicted.
    """
    if augmented:
        teacher.eval()

        @torch.no_grad()
        def predict_batch(inputs: Tensor, _rows: Tensor) -> Tensor:
            return teacher(inputs).softmax(1)

        return predict_batch
    probabilities = torch.from_numpy(predict(teacher, feed, make_picks(rows))).softmax(1)
    table = probabilities.new_zeros(len(feed.records), probabilities.shape[1])
    table[torch.from_numpy(rows)] = probabilities
    table = table.to(feed.device)
    return lambda _inputs, batch_rows: table[batch_rows]


def watch_trajectory(trainer: Trainer, rows: Ints, labels: Ints) -> None:
    """Add the student's margins on `rows` to its trajectory, as one more column."""
    logits = predict(trainer.replicas[0].network, trainer.config.feed, make_picks(rows))
    column = torch.from_numpy(margin(logits, labels[rows]).astype(np.float32))[:, None]
    earlier = trainer.notes.get(TRAJECTORY, column[:, :0])
    trainer.notes[TRAJECTORY] = torch.cat([earlier, column], 1)
