"""How much of each candidate the recorded answers show.

The answers are modelled as a *prior*, a model fitted to all labelled candidates, plus
Σ λ_i k(x, x_i) g_i. The kernel k is linear, and g_i is the direction in which training on
candidate i moves the logits. That has one unknown a candidate, far fewer than a surrogate has.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import Influence
from miaudit.data.dataset import Dataset
from miaudit.errors import AuditError
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.extraction.log import QueryLog
from miaudit.store.entries import Store
from miaudit.training.feed import Feed

MOST_NUMBERS = 2**28  # of queries held at once; a longer log gives its latest
RIVAL_TEMPERATURE = 2.0
PRIOR_WEIGHT = 0.3  # where its fitted weight starts
SHARED_PENALTY = 0.1  # lighter, so that what no candidate explains goes here


def stored_influence(
    store: Store,
    surrogate: str,
    prior: nn.Module,
    feed: Feed,
    dataset: Dataset,
    rows: Ints,
    settings: Influence,
) -> Floats:
    facts, domain = store.facts("models", surrogate), Domain.of(dataset)
    log = QueryLog(store, facts["log"], domain, facts["queries"])
    if log.count < facts["queries"]:
        store.discard("models", surrogate)
        raise AuditError("Part of a query log is missing. Run again, and it will be asked anew.")
    latest = slice(-(MOST_NUMBERS // domain.width), None)
    answers = domain.unpack(log.packed[latest]), log.labels[latest]
    return influence(
        FlatModel(prior, feed), (dataset.flat(rows), dataset.labels[rows]), answers, settings
    )


def influence(
    prior: FlatModel,
    candidates: tuple[Floats, Ints],
    answers: tuple[Floats, Ints],
    settings: Influence,
) -> Floats:
    """λ for each candidate. Both pairs are flat records and their labels."""
    arrays = (*candidates, prior.logits(candidates[0]), *answers, prior.logits(answers[0]))
    records, labels, own_logits, queries, answered, expected = (
        torch.from_numpy(array).to(prior.feed.device) for array in arrays
    )
    hot = F.one_hot(labels, own_logits.shape[1])
    pull = hot - (own_logits / RIVAL_TEMPERATURE).masked_fill(hot == 1, -torch.inf).softmax(1)
    centre = records.mean(0)
    length = (records - centre).square().sum(1).mean().sqrt()
    records, queries = (records - centre) / length, (queries - centre).div_(length)
    shapes = (len(records),), (records.shape[1], hot.shape[1]), (1,), (hot.shape[1],)
    unknowns = [records.new_zeros(shape, requires_grad=True) for shape in shapes]
    weights, shared, trust, bias = unknowns
    optimizer = torch.optim.LBFGS(
        unknowns, max_iter=settings.steps, history_size=20, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        linear = records.T @ (weights[:, None] * pull) + shared / length
        logits = (PRIOR_WEIGHT + trust) * expected + bias + queries @ linear
        size = weights.square().sum() + SHARED_PENALTY * shared.square().sum()
        loss = F.cross_entropy(logits, answered, reduction="sum") + settings.penalty * size
        loss.backward()
        return loss

    optimizer.step(objective)
    return weights.detach().cpu().numpy()
