"""Fully connected networks."""

from collections.abc import Sequence

from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU}


def mlp(
    widths: Sequence[int], dropouts: Sequence[float], activation: str = "relu"
) -> nn.Sequential:
    """`widths` runs from the inputs to the outputs; `dropouts` has a rate a hidden layer."""
    network = nn.Sequential(nn.Flatten())
    for inputs, outputs, rate in zip(widths[:-2], widths[1:-1], dropouts, strict=True):
        network.extend([nn.Linear(inputs, outputs), ACTIVATIONS[activation](), nn.Dropout(rate)])
    return network.append(nn.Linear(widths[-2], widths[-1]))
