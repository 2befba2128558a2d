"""Fully connected networks."""

from collections.abc import Sequence

from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU}


def mlp(
    widths: Sequence[int], dropouts: Sequence[float], activation: str = "relu"
) -> nn.Sequential:
    """Return an MLP. `widths` runs from inputs to outputs; each hidden layer has a dropout rate."""
    network = nn.Sequential(nn.Flatten())
    for inputs, outputs, rate in zip(widths[:-2], widths[1:-1], dropouts, strict=True):
        network.extend([nn.Linear(inputs, outputs), ACTIVATIONS[activation](), nn.Dropout(rate)])
    return network.append(nn.Linear(widths[-2], widths[-1]))
