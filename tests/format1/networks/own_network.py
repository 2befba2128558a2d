"""A user's own network. Its code is part of its models' keys, so never edit it."""

from torch import nn


def build(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 3), nn.Tanh(), nn.Linear(3, classes))
