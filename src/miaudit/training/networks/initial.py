"""RAPID's initial weights."""

from torch import nn


def xavier(network: nn.Module) -> nn.Module:
    """Give linear and convolutional layers Xavier-normal weights and zero biases, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.xavier_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network
