"""Regressing an MLP's weights on its records' margin gradients.

Training leaves the weights near a non-negative sum of the members' gradients. A linear layer's
gradient is an outer product, so the regression needs only products of small Gram matrices.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Stationarity
from miaudit.training.feed import Feed, make_picks

# The Gram matrix is quadratic. Past either limit, its products are taken through the layers.
MOST_GRAM_RECORDS, LEAST_WEIGHTS_A_RECORD = 16_000, 8
STEPS = 300

Layer = tuple[Tensor, Tensor]
"""For each record, a linear layer's input and the margin's slope at its output."""


def coefficients(
    network: nn.Module, feed: Feed, rows: Ints, labels: Ints, settings: Stationarity
) -> Floats:
    inputs = feed(torch.from_numpy(make_picks(rows)).to(feed.device))
    return regress(network, inputs, torch.from_numpy(labels[rows]).to(feed.device), settings)


def regress(network: nn.Module, inputs: Tensor, labels: Tensor, settings: Stationarity) -> Floats:
    """Each record's coefficient or, where that is 0, how far short of positive it falls."""
    layers, alignment = gradients(network, inputs, labels)
    squares = [(own.square().sum(1) + 1) * slope.square().sum(1) for own, slope in layers]
    lengths = torch.stack(squares).sum(0).sqrt().clamp(min=1e-12)
    weights = sum(parameter.numel() for parameter in network.parameters())
    is_small = len(inputs) <= min(MOST_GRAM_RECORDS, weights / LEAST_WEIGHTS_A_RECORD)
    product = gram_matrix(layers).matmul if is_small else partial(gram_product, layers)

    def gram(vector: Tensor) -> Tensor:
        """Of gradients of unit length, with the ridge."""
        return product(vector / lengths) / lengths + settings.ridge * vector

    alignment = alignment / lengths
    solution = _non_negative_solution(gram, alignment)
    return ((solution + alignment - gram(solution)) / lengths).cpu().numpy()


def gradients(network: nn.Module, inputs: Tensor, labels: Tensor) -> tuple[list[Layer], Tensor]:
    """The records' gradients as factors, and their inner products with the weights."""
    before, after = [], []

    def note(_layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        before.append(given[0].detach())
        after.append(output)
        return output.clone()  # the next layer may work in place

    with ExitStack() as hooks:
        for layer in network.eval().modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(note))
        hidden = network(inputs.requires_grad_())
    rivals = hidden.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    slopes = torch.autograd.grad((hidden.gather(1, labels[:, None])[:, 0] - rivals).sum(), after)
    products = [
        (slope * output.detach()).sum(1) for slope, output in zip(slopes, after, strict=True)
    ]
    return list(zip(before, slopes, strict=True)), torch.stack(products).sum(0)


def gram_matrix(layers: list[Layer]) -> Tensor:
    """The inner products of the records' gradients with each other."""
    gram = layers[0][0].new_zeros(len(layers[0][0]), len(layers[0][0]))
    for inputs, slope in layers:
        parts = zip(*(each.split(1024) for each in (gram, inputs, slope)), strict=True)
        for part, own, own_slope in parts:
            part.addcmul_((own @ inputs.T).add_(1), own_slope @ slope.T)
    return gram


def gram_product(layers: list[Layer], vector: Tensor) -> Tensor:
    total = torch.zeros_like(vector)
    for inputs, slope in layers:
        weighted = vector[:, None] * slope
        total += (torch.addmm(weighted.sum(0), inputs, inputs.T @ weighted) * slope).sum(1)
    return total


def _non_negative_solution(gram: Callable[[Tensor], Tensor], alignment: Tensor) -> Tensor:
    """Minimises x·Gx/2 − x·a over x ≥ 0, by accelerated projected gradient steps."""
    probe = torch.ones_like(alignment).cumsum(0).sin() + 0.5
    for _ in range(20):
        probe = gram(probe / probe.norm())
    rate = 0.95 / probe.norm()  # the inverse of the largest eigenvalue
    solution = ahead = torch.zeros_like(alignment)
    for step in range(STEPS):
        earlier, solution = solution, (ahead + rate * (alignment - gram(ahead))).clamp(min=0)
        ahead = solution + step / (step + 3) * (solution - earlier)
    return solution
