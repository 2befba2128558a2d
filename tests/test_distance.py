"""Distances to the boundary, against the exact ones of a linear model."""

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, minimize

from miaudit.config.queries import HopSkipJump, Linearised, Walks
from miaudit.extraction.distance.gradient import nearest_boundary
from miaudit.extraction.distance.measure import measure
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.training.feed import Feed

WIDTH = 12
BITS = (np.random.default_rng(0).random((30, WIDTH)) < 0.5).astype(np.float32)
SEARCH = HopSkipJump(kind="hopskipjump", iterations=10)


def box(low, high, step=0):
    return Domain(*(np.full(WIDTH, value, np.float32) for value in (low, high, step)))


def flat(network):
    return FlatModel(network.requires_grad_(False), Feed(BITS, torch.device("cpu")))


@pytest.fixture
def linear():
    torch.manual_seed(0)
    network = torch.nn.Linear(WIDTH, 4)
    network.bias.data = -network.weight.data.sum(1) / 2
    return flat(network)


def exact(model, record, domain):
    """The least of a quadratic programme for each rival."""
    weights, logits = model.network.weight.double().numpy(), model.logits(record[None])[0]
    own, room = logits.argmax(), Bounds(domain.low - record, domain.high - record)
    moves = [
        minimize(
            lambda move: move @ move,
            np.zeros(WIDTH),
            bounds=room,
            constraints=LinearConstraint(
                weights[rival] - weights[own], logits[own] - logits[rival]
            ),
            tol=1e-12,
        )
        for rival in range(4)
        if rival != own
    ]
    return min(np.linalg.norm(move.x) for move in moves if move.success)


@pytest.mark.parametrize("domain", [box(-50, 50), box(0, 1)], ids=["open", "boxed"])
def test_the_gradient_method_is_exact_for_a_linear_model(linear, domain):
    distances, _ = nearest_boundary(linear, BITS, linear.labels(BITS), domain, Linearised())
    np.testing.assert_allclose(
        distances, [exact(linear, record, domain) for record in BITS], rtol=0.01
    )


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU])
def test_its_points_cross_the_boundary_and_are_no_farther_than_hopskipjumps(activation):
    torch.manual_seed(1)
    network = torch.nn.Sequential(torch.nn.Linear(WIDTH, 32), activation(), torch.nn.Linear(32, 4))
    network[2].bias.data -= network(torch.tensor(BITS)).mean(0).detach()
    model, domain = flat(network), box(0, 1)
    labels = model.labels(BITS)
    distances, points = nearest_boundary(model, BITS, labels, domain, Linearised())
    assert (model.labels(points) != labels).all()
    assert domain.holds(points)
    np.testing.assert_allclose(np.linalg.norm(points - BITS, axis=1), distances, rtol=1e-3)
    assert np.median(distances[:10] / measure(model, BITS[:10], None, domain, SEARCH, 0)[0]) <= 1


def test_hopskipjump_is_seeded_and_near_the_exact_distance(linear):
    linear.network.bias[2:] = -30  # with more rivals it may settle on one that is not the nearest
    first, second = (measure(linear, BITS[:6], None, box(-1, 2), SEARCH, 0)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    ratios = first / [exact(linear, record, box(-1, 2)) for record in BITS[:6]]
    # ART ends on a step away from the boundary, of the distance over the root of its iterations.
    np.testing.assert_allclose(ratios, 1 + 1 / np.sqrt(SEARCH.iterations), rtol=0.03)


def test_walks_ask_only_bits_and_rank_records_as_the_exact_distance_does(linear):
    asked = []
    linear.network.register_forward_pre_hook(lambda _, inputs: asked.append(inputs[0]))
    lengths, _, queries = measure(linear, BITS, None, box(0, 1, step=1), Walks(), 0)
    assert set(torch.cat(asked).unique().tolist()) == {0, 1}
    assert queries == len(torch.cat(asked))
    assert np.corrcoef(lengths, [exact(linear, record, box(0, 1)) for record in BITS])[0, 1] > 0.8


@pytest.mark.parametrize("query", [Linearised(), Walks(), SEARCH], ids=lambda query: query.kind)
def test_a_misclassified_record_is_at_0_and_a_constant_model_has_no_boundary(linear, query):
    linear.network.weight.zero_()
    labels = linear.labels(BITS[:4]) ^ np.array([0, 0, 1, 1])
    distances, _, _ = measure(linear, BITS[:4], labels, box(0, 1), query, 0)
    np.testing.assert_allclose(distances, [np.sqrt(WIDTH)] * 2 + [0] * 2)
