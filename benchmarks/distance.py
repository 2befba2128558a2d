"""Times the gradient distance beside HopSkipJump, on an MLP of LoMime's shape and made-up bits."""

import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import torch

from miaudit.config.queries import HopSkipJump, Linearised
from miaudit.config.recipe import Mlp, Recipe
from miaudit.data.dataset import Dataset
from miaudit.extraction.distance import hopskipjump  # noqa: F401  (slow to import, and not timed)
from miaudit.extraction.distance.measure import measure
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.training.build import build_network
from miaudit.training.feed import Feed
from miaudit.training.hardware import choose_device
from miaudit.training.loop import train
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

RECORDS, FEATURES, CLASSES, SEARCHED = 1_600, 446, 30, 20


def trained_model() -> tuple[FlatModel, Dataset]:
    rng, labels = np.random.default_rng(0), np.arange(RECORDS) % CLASSES
    chances = rng.beta(2, 16, (CLASSES, FEATURES))[labels]
    dataset = Dataset.labelled((rng.random(chances.shape) < chances).astype(np.uint8), labels)
    network = Mlp(hidden=(128,), activation="tanh", dropout=0, initial="pytorch")
    recipe = Recipe(network=network, optimizer="adamw", learning_rate=1e-3, epochs=100)
    feed, targets = Feed(dataset.inputs, choose_device("cpu")), torch.from_numpy(labels)
    replica = Replica(build_network(recipe, (FEATURES,), CLASSES, 0), np.arange(RECORDS), 0)
    train(
        [
            Trainer(
                TrainingConfig(feed, lambda _, rows: targets[rows], recipe), [replica], stacked=True
            )
        ]
    )
    return FlatModel(replica.network.requires_grad_(False), feed), dataset


def rows(_given: Namespace) -> Iterator[str]:
    torch.set_num_threads(1)
    model, dataset = trained_model()
    domain, seconds, distances = Domain.of(dataset), [], []
    for query, count in ((Linearised(), RECORDS), (HopSkipJump(kind="hopskipjump"), SEARCHED)):
        started = time.process_time()
        distances.append(measure(model, dataset.flat(np.arange(count)), None, domain, query, 0)[0])
        seconds.append((time.process_time() - started) / count)
        yield f"{query.kind}: {1000 * seconds[-1]:.2f} ms of CPU a record"
    ratios = distances[0][:SEARCHED] / distances[1]
    yield f"The gradient method is {seconds[1] / seconds[0]:,.0f} times as fast."
    yield f"Over HopSkipJump's distance: median {np.median(ratios):.2f}, most {ratios.max():.2f}"
