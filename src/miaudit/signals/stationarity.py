"""Regressing an MLP's weights on its records' margin gradients.

Training leaves the weights near a non-negative sum of the members' gradients. A linear layer's
gradient is an outer product, so the regression needs only products of small Gram matrices.
"""

import torch
from torch import Tensor, nn

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Stationarity
from miaudit.errors import AuditError
from miaudit.models.feed import Feed, make_picks

MAX_RECORDS = 30_000
STEPS = 300


def coefficients(
    network: nn.Module, feed: Feed, rows: Ints, labels: Ints, settings: Stationarity
) -> Floats:
    """Each record's coefficient or, where that is 0, how far short of positive it falls."""
    if len(rows) > MAX_RECORDS:
        raise AuditError(
            f"kkt takes up to {MAX_RECORDS:,} candidates, and there are {len(rows):,}."
        )
    inputs = feed(torch.from_numpy(make_picks(rows)).to(feed.device))
    gram, alignment = normal_equations(
        network, inputs, torch.from_numpy(labels[rows]).to(feed.device)
    )
    lengths = gram.diagonal().sqrt().clamp(min=1e-12)
    gram.div_(lengths).div_(lengths[:, None]).diagonal().add_(settings.ridge)
    alignment = alignment / lengths
    solution = _non_negative_solution(gram, alignment)
    return ((solution + alignment - gram @ solution) / lengths).cpu().numpy()


def normal_equations(network: nn.Module, inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The inner products of the records' gradients with each other, and with the weights."""
    assert isinstance(network, nn.Sequential)
    hidden, before, after = inputs.requires_grad_(), [], []
    for layer in network.eval():
        output = layer(hidden)
        if isinstance(layer, nn.Linear):
            before.append(hidden.detach())
            after.append(output)
        hidden = output
    rivals = hidden.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    slopes = torch.autograd.grad((hidden.gather(1, labels[:, None])[:, 0] - rivals).sum(), after)
    gram = inputs.new_zeros(len(inputs), len(inputs))
    for activations, slope in zip(before, slopes, strict=True):
        for part, own, own_slope in zip(
            *(t.split(1024) for t in (gram, activations, slope)), strict=True
        ):
            part.addcmul_((own @ activations.T).add_(1), own_slope @ slope.T)
    products = [
        (slope * output.detach()).sum(1) for slope, output in zip(slopes, after, strict=True)
    ]
    return gram, torch.stack(products).sum(0)


def _non_negative_solution(gram: Tensor, alignment: Tensor) -> Tensor:
    """Minimises x·Gx/2 − x·a over x ≥ 0, by accelerated projected gradient steps."""
    probe = torch.ones_like(alignment).cumsum(0).sin() + 0.5
    for _ in range(20):
        probe = gram @ (probe / probe.norm())
    rate = 0.95 / probe.norm()  # the inverse of the largest eigenvalue
    solution = ahead = torch.zeros_like(alignment)
    for step in range(STEPS):
        earlier, solution = solution, (ahead + rate * (alignment - gram @ ahead)).clamp(min=0)
        ahead = solution + step / (step + 3) * (solution - earlier)
    return solution
