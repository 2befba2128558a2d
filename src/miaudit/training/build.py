"""From a recipe to its network and its feed.

Each kind's module is imported only when used: some are slow to import or not installed, and a
model's key covers only the code that its recipe needs.
"""

import math

import torch
from torch import nn

from miaudit.config.recipe import Augmentation, Custom, Mlp, Recipe, SmallCnn, Transformer, Vision
from miaudit.data.dataset import Dataset
from miaudit.seeds import derive_seed
from miaudit.training.feed import Feed, ImageFeed
from miaudit.training.networks.initial import xavier


def build_network(recipe: Recipe, shape: tuple[int, ...], classes: int, seed: int) -> nn.Module:
    """Return the recipe's untrained network, for records of `shape`."""
    torch.manual_seed(derive_seed("weights", seed))
    network: nn.Module
    match settings := recipe.network:
        case Mlp():
            from miaudit.training.networks.mlp import mlp

            widths = [math.prod(shape), *settings.hidden, classes]
            dropouts = [settings.dropout] * len(settings.hidden)
            network = mlp(widths, dropouts, settings.activation)
            network = xavier(network) if settings.initial == "xavier" else network
        case SmallCnn():
            from miaudit.training.networks.cnn import small_cnn

            network = _channels_last(xavier(small_cnn(settings, shape, classes)))
        case Vision():
            from miaudit.training.networks.vision import vision_network

            network = _channels_last(xavier(vision_network(settings, shape, classes)))
        case Transformer():
            from miaudit.training.networks.text import TextClassifier

            network = TextClassifier(settings, classes)
        case Custom():
            from miaudit.training.networks.custom import custom_network

            network = custom_network(settings, shape, classes)
    if recipe.privacy:
        from miaudit.training.privacy import without_batch_norm

        network = without_batch_norm(network)
    return network


def build_feed(
    dataset: Dataset, recipe: Recipe, augmentation: Augmentation | None, device: torch.device
) -> Feed:
    """Return a feed that gives the data set's records in the form that the network takes."""
    if isinstance(recipe.network, Transformer):
        from miaudit.training.networks.text import tokenize

        return Feed(tokenize(recipe.network, dataset.inputs), device)
    if dataset.modality == "images":
        return ImageFeed(dataset.inputs, device, augmentation)
    return Feed(dataset.inputs, device)


def can_stack(recipe: Recipe) -> bool:
    """Return whether several networks of the recipe can train as one `Stack`."""
    return isinstance(recipe.network, Mlp) and not recipe.privacy


def can_capture(recipe: Recipe) -> bool:
    """Return whether a training step can be replayed as a CUDA graph.

    Tokens and Poisson batches vary in shape, and a user's network may synchronise with the host.
    """
    return not (isinstance(recipe.network, Transformer | Custom) or recipe.privacy)


def _channels_last(network: nn.Module) -> nn.Module:
    return network.to(memory_format=torch.channels_last)
