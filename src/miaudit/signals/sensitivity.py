"""Yuan and Zhang's signal: how fast each class's probability changes near a record."""

import torch
from torch import nn

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Sensitivity
from miaudit.training.feed import Feed, make_picks
from miaudit.training.predict import batches


@torch.no_grad()
def sensitivities(
    network: nn.Module, feed: Feed, rows: Ints, query: Sensitivity, seed: int
) -> Floats:
    """The mean of |p(x + εu) − p(x)| / ε over Gaussian u, of shape (records, classes)."""
    rng = torch.Generator(feed.device).manual_seed(seed)
    means = []
    for batch in batches(feed, make_picks(rows)):
        inputs = feed(batch)
        unperturbed = network(inputs).double().softmax(1)
        total = torch.zeros_like(unperturbed)
        for _ in range(query.directions):
            nudge = torch.randn(inputs.shape, generator=rng, device=feed.device)
            total += (network(inputs + query.step * nudge).double().softmax(1) - unperturbed).abs()
        means.append(total / (query.directions * query.step))
    return torch.cat(means).cpu().numpy()
