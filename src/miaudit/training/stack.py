"""Several MLPs of one shape, run as batched products.

Each member keeps its own randomness and rounding, so on a CPU its weights do not depend on
which others it trains with.
"""

import torch
from torch import Tensor, nn

from miaudit.seeds import derive_seed

_LEVELS = 2**15  # dropout's rate is met to one part in this many


class Stack(nn.Module):
    """Takes the members' batches end to end, and gives their outputs likewise."""

    def __init__(self, members: list[nn.Sequential]) -> None:
        super().__init__()
        self._members = members
        self._dice: list[torch.Generator | None] = [None] * len(members)
        # Transposed, which is how the products give their gradients.
        self.stacked = nn.ParameterList(
            torch.stack([own.detach().t() for own in same])
            for same in zip(*(member.parameters() for member in members), strict=True)
        )

    def seed_dropout(self, seeds: list[int]) -> None:
        """On a CPU only: a captured CUDA graph draws from the device's own generator."""
        if self.stacked[0].is_cpu:
            self._dice = [torch.Generator().manual_seed(derive_seed("drop", s)) for s in seeds]

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs.flatten(1).unflatten(0, (len(self._members), -1))
        parameters = iter(self.stacked)
        for layer in self._members[0]:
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
    def update_members(self) -> None:
        for i, member in enumerate(self._members):
            for own, stacked in zip(member.parameters(), self.stacked, strict=True):
                own.copy_(stacked[i].t())

    def _dropout_mask(self, like: Tensor, rate: float) -> Tensor:
        """Four units to each random word: on a CPU, `F.dropout` costs as much as the products."""
        units = like[0].numel()
        words = torch.empty((len(like), -(-units // 4)), dtype=torch.int64, device=like.device)
        for own, dice in zip(words, self._dice, strict=True):
            own.random_(generator=dice)
        levels = words.view(torch.int16)[:, :units].bitwise_and_(_LEVELS - 1)
        kept = levels.sub_(round(rate * _LEVELS) - 1).clamp_(0, 1)
        return kept.to(like.dtype).view_as(like).div_(1 - rate)
