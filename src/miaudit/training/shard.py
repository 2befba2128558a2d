"""Training a shard: the networks of one job, which share a split, a recipe and a teacher."""

import time
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch

from miaudit.data.splits import load_split
from miaudit.progress import Progress
from miaudit.seeds import derive_seed
from miaudit.specs import TARGET_ROLES, ModelSpec
from miaudit.store.entries import Store
from miaudit.store.keys import make_key
from miaudit.training.build import build_feed, build_network, can_capture, can_stack
from miaudit.training.checkpoints import Checkpoint
from miaudit.training.loop import train
from miaudit.training.predict import accuracy
from miaudit.training.roles import training_rows, validation_rows
from miaudit.training.saved import load_model, save_model
from miaudit.training.trainer import Replica, Targets, Trainer, TrainingConfig

# A larger stack falls out of a CPU's cache, and slows down.
CPU_STACK_WEIGHTS = 2_000_000


class Shard:
    """Trains and stores the models of `specs`, stacked or side by side where that is faster."""

    def __init__(self, store: Store, specs: list[ModelSpec], device: torch.device) -> None:
        self.store, self.specs, self.device = store, specs, device
        self.recipe = recipe = specs[0].recipe
        self.split = load_split(store, specs[0].split)
        self.dataset = self.split.dataset(store)
        self.feed = build_feed(self.dataset, recipe, recipe.augmentation, device)
        self.config = TrainingConfig(self.feed, self._targets(), recipe, recipe.augmentation)
        has_callbacks = recipe.keep == "best" or any(spec.watch for spec in specs)
        self.stacked = can_stack(recipe) and not has_callbacks
        self.capturable = can_capture(recipe)

    def train(self, title: str) -> None:
        """Train the models, and store each group as soon as it is finished."""
        progress = Progress(title, len(self.specs) * self.recipe.epochs)
        groups = self._groups()
        if self.device.type == "cuda" and self.capturable:  # several at once keep a GPU busy
            self._train_together(groups, progress)
        else:
            for group in groups:
                self._train_together([group], progress)

    def _groups(self) -> list[list[ModelSpec]]:
        """Return a group of specs for each trainer. Stacked models need equally many rows."""
        size = 1
        if self.stacked:
            size = len(self.specs)
            if self.device.type == "cpu":
                network = self._replica(self.specs[0]).network
                size = max(1, CPU_STACK_WEIGHTS // sum(p.numel() for p in network.parameters()))
        by_length = defaultdict(list)
        for spec in self.specs:
            by_length[len(training_rows(self.store, self.split, spec))].append(spec)
        return [
            specs[start : start + size]
            for specs in by_length.values()
            for start in range(0, len(specs), size)
        ]

    def _train_together(self, groups: list[list[ModelSpec]], progress: Progress) -> None:
        started = time.perf_counter()
        checkpoints = {}
        for group in groups:
            trainer = self._trainer(group)
            path = self.store.checkpoint(make_key([spec.key for spec in group]))
            checkpoints[trainer] = Checkpoint(path)
            checkpoints[trainer].restore(trainer)
            progress.skip(trainer.epochs_done * len(group))

        def seconds_each() -> float:
            return (time.perf_counter() - started) / sum(map(len, groups))

        train(
            list(checkpoints),
            progress,
            lambda trainer: checkpoints[trainer].save_if_due(trainer, seconds_each()),
        )
        seconds = seconds_each()
        for group, (trainer, checkpoint) in zip(groups, checkpoints.items(), strict=True):
            for spec, replica in zip(group, trainer.replicas, strict=True):
                self._save(spec, replica, trainer, seconds + checkpoint.earlier_seconds)
            checkpoint.discard()

    def _targets(self) -> Targets:
        if teacher := self.specs[0].teacher:
            from miaudit.training.distillation import soft_targets

            network = load_model(self.store, teacher, self.device).network
            rows = self.split.pools["reference"]
            return soft_targets(network, self.feed, rows, self.recipe.augmentation is not None)
        labels = torch.from_numpy(self.dataset.labels).to(self.device)
        return lambda _inputs, rows: labels[rows]

    def _replica(self, spec: ModelSpec) -> Replica:
        seed = derive_seed("model", spec.seed, spec.role, spec.index)
        shape, classes = self.dataset.record_shape, len(self.dataset.class_names)
        network = build_network(self.recipe, shape, classes, seed)
        return Replica(network, training_rows(self.store, self.split, spec), seed)

    def _trainer(self, group: list[ModelSpec]) -> Trainer:
        replicas = [self._replica(spec) for spec in group]
        labels = self.dataset.labels
        trainer: Trainer
        if self.recipe.privacy:
            from miaudit.training.privacy import PrivateTrainer

            trainer = PrivateTrainer(self.config, replicas[0], self.recipe.privacy)
        else:
            trainer = Trainer(
                self.config, replicas, stacked=self.stacked, capturable=self.capturable
            )
        if pool := group[0].watch:
            from miaudit.training.distillation import watch_trajectory

            rows = self.split.pools[pool]
            trainer.callbacks.append(partial(watch_trajectory, rows=rows, labels=labels))
        if self.recipe.keep == "best":
            from miaudit.training.best_epoch import watch_best_epoch

            rows = validation_rows(self.split, replicas[0].rows)
            trainer.callbacks.append(partial(watch_best_epoch, rows=rows, labels=labels))
        return trainer

    def _save(self, spec: ModelSpec, replica: Replica, trainer: Trainer, seconds: float) -> None:
        labels = self.dataset.labels
        facts: dict[str, Any] = trainer.facts() | {
            "seconds": seconds,
            "device": self.device.type,
            "train_accuracy": accuracy(replica.network, self.feed, replica.rows, labels),
            "commonest_class": np.bincount(labels[replica.rows]).max() / len(replica.rows),
        }
        if spec.teacher:
            passes = self.recipe.epochs if self.recipe.augmentation else 1
            facts |= {"asked": spec.teacher, "queries": len(replica.rows) * passes}
        arrays = {}
        if spec.role not in TARGET_ROLES:
            arrays["rows"] = replica.rows
        if spec.watch:
            arrays["trajectory"] = trainer.notes["trajectory"].numpy()
        save_model(self.store, spec, replica.network, self.dataset, arrays, facts)
