"""Several MLPs of one shape, run as batched products.

Each network keeps its own randomness and rounding, so on a CPU its weights do not depend on
which others it trains with.
"""

import torch
from torch import Tensor, nn

from miaudit.seeds import derive_seed

_LEVELS = 2**15  # the dropout rate is rounded to a multiple of 1 / _LEVELS


class Stack(nn.Module):
    """Takes the networks' batches end to end, and gives their outputs in the same order."""

    def __init__(self, networks: list[nn.Sequential]) -> None:
        super().__init__()
        self._networks = networks
        self._generators: list[torch.Generator | None] = [None] * len(networks)
        # The weights are transposed, which is the layout of `baddbmm`'s gradients.
        self.stacked = nn.ParameterList(
            torch.stack([own.detach().t() for own in same])
            for same in zip(*(network.parameters() for network in networks), strict=True)
        )

    def seed_dropout(self, seeds: list[int]) -> None:
        """Seed each network's dropout, on a CPU only: a CUDA graph uses the device's generator."""
        if self.stacked[0].is_cpu:
            self._generators = [
                torch.Generator().manual_seed(derive_seed("drop", s)) for s in seeds
            ]

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs.flatten(1).unflatten(0, (len(self._networks), -1))
        parameters = iter(self.stacked)
        for layer in self._networks[0]:
            if isinstance(layer, nn.Linear):
                weight, bias = next(parameters), next(parameters)
                hidden = torch.baddbmm(bias[:, None], hidden, weight)
            elif isinstance(layer, nn.Dropout):
                if self.training and layer.p:
                    hidden = hidden * self._dropout_mask(hidden, layer.p)
            elif not isinstance(layer, nn.Flatten):
                hidden = layer(hidden)
        return hidden.flatten(0, 1)

    @torch.no_grad()
    def update_networks(self) -> None:
        """Copy the stacked weights back into the networks."""
        for i, network in enumerate(self._networks):
            for own, stacked in zip(network.parameters(), self.stacked, strict=True):
                own.copy_(stacked[i].t())

    def _dropout_mask(self, like: Tensor, rate: float) -> Tensor:
        """Return a scaled dropout mask for activations of the shape of `like`.

        Each random 64-bit word serves four units: on a CPU, `F.dropout` costs as much as the
        products.
        """
        units = like[0].numel()
        words = torch.empty((len(like), -(-units // 4)), dtype=torch.int64, device=like.device)
        for own, generator in zip(words, self._generators, strict=True):
            own.random_(generator=generator)
        levels = words.view(torch.int16)[:, :units].bitwise_and_(_LEVELS - 1)
        kept = levels.sub_(round(rate * _LEVELS) - 1).clamp_(0, 1)
        return kept.to(like.dtype).view_as(like).div_(1 - rate)
