"""A user's own network, by import path."""

from pkgutil import resolve_name

import torch
from torch import nn

from miaudit.config.recipe import Custom
from miaudit.errors import AuditError


def custom_network(settings: Custom, shape: tuple[int, ...], classes: int) -> nn.Module:
    """Call the user's factory, and check that its network gives a logit for each class."""
    try:
        factory = resolve_name(settings.factory)
    except (ImportError, AttributeError) as error:
        raise AuditError(f"Cannot import the network '{settings.factory}': {error}") from error
    network = factory(shape, classes)
    if not isinstance(network, nn.Module):
        raise AuditError(f"'{settings.factory}' returned {type(network)}, not a torch module.")
    with torch.no_grad():
        outputs = network.eval()(torch.zeros(2, *shape))
    if getattr(outputs, "shape", None) != (2, classes):
        raise AuditError(
            f"'{settings.factory}' should give {classes} logits a record. For a batch of shape "
            f"{(2, *shape)} it gave {getattr(outputs, 'shape', type(outputs))}."
        )
    return _ContiguousInputs(network)


class _ContiguousInputs(nn.Module):
    """Makes inputs contiguous: users' networks often call `view`, which fails on channels-last."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network(inputs.clone(memory_format=torch.contiguous_format))
