"""A convolutional network that is small enough for a CPU."""

import math

from torch import nn

from miaudit.config.recipe import SmallCnn


def small_cnn(settings: SmallCnn, shape: tuple[int, ...], classes: int) -> nn.Sequential:
    """Return the network for images whose `shape` is (channels, height, width)."""
    channels, height, width = shape
    network = nn.Sequential()
    for wider in settings.channels:
        network.append(nn.Conv2d(channels, wider, 3, padding=1, bias=False))
        # Pooling first leaves a quarter of the values to normalise.
        network.extend([nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(wider), nn.ReLU()])
        channels = wider
        height, width = math.ceil(height / 2), math.ceil(width / 2)
    hidden = nn.Linear(channels * height * width, settings.hidden)
    return network.extend([nn.Flatten(), hidden, nn.ReLU(), nn.Linear(settings.hidden, classes)])
