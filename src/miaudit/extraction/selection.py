"""Selecting which synthetic queries to send to the target."""

import warnings
from itertools import cycle, islice

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from miaudit.arrays import Floats, Ints
from miaudit.config.extraction import Extraction
from miaudit.extraction.flat import FlatModel

CLUSTERED_RECORDS = 1_000  # k-means is fitted on a sample of at most this many


def pool_size(count: int, settings: Extraction) -> int:
    """Return how many queries to synthesise, so that `count` are left after selection."""
    kept = {
        "active": settings.entropy_share * settings.gradient_share * settings.loss_share,
        "margin": settings.margin_share,
        "random": 1,
    }[settings.selection]
    return round(count / kept)


def select(
    pool: Floats, count: int, surrogate: FlatModel, anchors: Floats, settings: Extraction, seed: int
) -> Floats:
    """Return `count` queries of `pool`. `anchors` are the logged ones with the highest loss."""
    if settings.selection == "random" or len(pool) <= count:
        return pool[:count]
    logits = surrogate.logits(pool)
    if settings.selection == "margin":
        return pool[by_margin(logits, count)]
    diverse = round(count / settings.loss_share)
    pool = pool[by_entropy(logits, round(diverse / settings.gradient_share))]
    pool = pool[by_gradient(pool, diverse, surrogate, logits.shape[1], seed)]
    return pool[nearest_in_turn(pool, anchors, count)]


def by_margin(logits: Floats, count: int) -> Ints:
    """Return the rows with the smallest gap between the top two logits."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    return np.argsort(first - second, kind="stable")[:count]


def by_entropy(logits: Floats, count: int) -> Ints:
    """Return the rows whose predictions have the highest entropy."""
    return np.argsort(-_entropy(torch.from_numpy(logits)).numpy(), kind="stable")[:count]


def by_gradient(pool: Floats, count: int, surrogate: FlatModel, clusters: int, seed: int) -> Ints:
    """Cluster the entropy's input gradients, and return rows from every cluster."""
    parts = []
    for batch in surrogate.batches(pool):
        inputs = batch.detach().requires_grad_()
        parts.append(torch.autograd.grad(_entropy(surrogate(inputs)).sum(), inputs)[0])
    gradients = torch.cat(parts).cpu().numpy()
    sample = gradients[:: 1 + len(gradients) // CLUSTERED_RECORDS]
    kmeans = KMeans(
        min(clusters, len(sample)), init="random", n_init=1, max_iter=5, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return nearest_in_turn(gradients, kmeans.fit(sample).cluster_centers_, count)


def nearest_in_turn(points: Floats, centres: Floats, count: int) -> Ints:
    """Let each centre in turn take the nearest free point, as MARICH's code does."""
    distances = np.einsum("ij,ij->i", points, points) - 2 * centres @ points.T
    queues = [iter(order) for order in np.argsort(distances, axis=1).tolist()]
    taken: dict[int, None] = {}
    for queue in islice(cycle(queues), min(count, len(points))):
        taken[next(point for point in queue if point not in taken)] = None
    return np.array(list(taken))


def _entropy(logits: Tensor) -> Tensor:
    log_probabilities = logits.log_softmax(1)
    return -(log_probabilities.exp() * log_probabilities).sum(1)
