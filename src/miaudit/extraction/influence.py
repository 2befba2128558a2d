"""Each candidate's influence on the labels that the target gave to the logged queries.

The target's logits are modelled as a *prior*, a model fitted to all labelled candidates, plus
Σ λ_i k(x, x_i) g_i. The kernel k is linear, and g_i is the direction in which training on candidate
i moves the logits. That has one unknown for each candidate, far fewer than a surrogate has.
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

MAX_QUERY_VALUES = 2**28  # of a longer log, only the latest queries are used
RIVAL_TEMPERATURE = 2.0  # softens the prior's probabilities of the other classes, in g_i
PRIOR_WEIGHT = 0.3  # the initial weight of the prior's logits
SHARED_PENALTY = 0.1  # on a linear term for what no candidate explains; lighter than that on λ


def stored_influence(
    store: Store,
    surrogate: str,
    prior: nn.Module,
    feed: Feed,
    dataset: Dataset,
    rows: Ints,
    settings: Influence,
) -> Floats:
    """Return λ for the candidates `rows`, from the query log of a stored surrogate."""
    facts = store.facts("models", surrogate)
    domain = Domain.of(dataset)
    log = QueryLog(store, facts["log"], domain, facts["queries"])
    if log.count < facts["queries"]:
        store.discard("models", surrogate)
        raise AuditError("Part of a query log is missing. Run again, and it will be asked anew.")
    latest = slice(-(MAX_QUERY_VALUES // domain.width), None)
    logged = domain.unpack(log.packed[latest]), log.labels[latest]
    return influence(
        FlatModel(prior, feed), (dataset.flat(rows), dataset.labels[rows]), logged, settings
    )


def influence(
    prior: FlatModel,
    candidates: tuple[Floats, Ints],
    logged: tuple[Floats, Ints],
    settings: Influence,
) -> Floats:
    """Fit λ for each candidate. `candidates` and `logged` are flat records and their labels."""
    arrays = (*candidates, prior.logits(candidates[0]), *logged, prior.logits(logged[0]))
    records, labels, own_logits, queries, query_labels, prior_logits = (
        torch.from_numpy(array).to(prior.feed.device) for array in arrays
    )
    is_label = F.one_hot(labels, own_logits.shape[1])
    rivals = (own_logits / RIVAL_TEMPERATURE).masked_fill(is_label == 1, -torch.inf)
    direction = is_label - rivals.softmax(1)
    centre = records.mean(0)
    length = (records - centre).square().sum(1).mean().sqrt()
    records, queries = (records - centre) / length, (queries - centre).div_(length)
    classes = own_logits.shape[1]
    weights = records.new_zeros(len(records), requires_grad=True)
    shared = records.new_zeros((records.shape[1], classes), requires_grad=True)
    prior_change = records.new_zeros(1, requires_grad=True)
    bias = records.new_zeros(classes, requires_grad=True)
    parameters = [weights, shared, prior_change, bias]
    optimizer = torch.optim.LBFGS(
        parameters, max_iter=settings.steps, history_size=20, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        linear = records.T @ (weights[:, None] * direction) + shared / length
        logits = (PRIOR_WEIGHT + prior_change) * prior_logits + bias + queries @ linear
        size = weights.square().sum() + SHARED_PENALTY * shared.square().sum()
        loss = F.cross_entropy(logits, query_labels, reduction="sum") + settings.penalty * size
        loss.backward()
        return loss

    optimizer.step(objective)
    return weights.detach().cpu().numpy()
