import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import torch.nn.functional as F
from helpers import model_key, plan_of, run_stages, specs_of, tiny
from torch import nn

from miaudit.arrays import margin
from miaudit.config.queries import Crafting, Sensitivity
from miaudit.config.recipe import Recipe
from miaudit.signals.crafting import Crafter
from miaudit.signals.gradients import gradient_norms
from miaudit.signals.sensitivity import sensitivities
from miaudit.signals.table import load_table
from miaudit.specs import ScoreSpec
from miaudit.training.build import build_network
from miaudit.training.feed import Feed, ImageFeed, make_picks

CPU = torch.device("cpu")
RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(256, size=(6, 32, 32, 3), dtype=np.uint8), np.arange(6) % 3
PICKS = make_picks(np.arange(6))


def tables(folder, **changes):
    plan = plan_of(folder, tiny(**changes))
    run_stages(plan, "load", "split", "train", "score")
    return plan, {(spec.model, spec.pool): spec.key for spec in specs_of(plan, ScoreSpec)}


def test_a_targets_table_has_no_membership_and_a_shadows_does(tmp_path):
    plan, keys = tables(tmp_path)
    columns = [
        pq.read_schema(
            plan.store.file("scores", keys[model_key(plan, role), pool], "scores.parquet")
        ).names
        for role, pool in (("target", "candidates"), ("shadow", "shadow"))
    ]
    assert columns == [
        ["record", "view", "label", "logits"],
        ["record", "view", "label", "member", "logits"],
    ]
    assert plan.store.facts("models", model_key(plan, "target"))["arrays"] == []


def test_more_views_extend_fewer_and_the_first_is_plain(tmp_path):
    logits = []
    for views in (1, 3, 5):
        plan, keys = tables(
            tmp_path,
            recipe={"augmentation": {"pad": 1, "flip": False}, "min_accuracy": 0},
            views=views,
        )
        logits.append(load_table(plan.store, keys[model_key(plan, "target"), "candidates"]).values)
    np.testing.assert_allclose(logits[0], logits[2][:, :1], atol=1e-5)
    np.testing.assert_allclose(logits[1], logits[2][:, :3], atol=1e-5)
    assert not np.allclose(logits[2][:, 1], logits[2][:, 2])


def test_online_references_are_complementary_pairs(tmp_path):
    plan, keys = tables(tmp_path, attacks=["lira_online"], online_references=4)
    member = [
        load_table(plan.store, keys[model_key(plan, "online", i), "candidates"]).member
        for i in range(4)
    ]
    assert (member[0] ^ member[1]).all()
    assert (member[2] ^ member[3]).all()
    assert 0.3 < (member[0] == member[2]).mean() < 0.7


@pytest.mark.parametrize("kind", ["cnn", "mobilenet_v2"])
def test_gradient_norms_match_a_backward_pass_a_record(kind):
    network = build_network(Recipe(network={"kind": kind}), (3, 32, 32), 3, 0).eval()
    feed = ImageFeed(IMAGES, CPU, None)
    expected = []
    for pick in torch.tensor(PICKS)[:, None]:
        loss = F.cross_entropy(network(feed(pick)), torch.tensor(LABELS)[pick[:, 0]])
        expected.append(nn.utils.get_total_norm(torch.autograd.grad(loss, network.parameters())))
    got = gradient_norms(network.requires_grad_(False), feed, PICKS, LABELS)
    np.testing.assert_allclose(got, expected, rtol=1e-3)


def test_sensitivity_of_a_linear_model_is_known():
    torch.manual_seed(0)
    network, features = nn.Linear(5, 3), RNG.normal(size=(6, 5)).astype(np.float32)
    got = sensitivities(network, Feed(features, CPU), np.arange(6), Sensitivity(directions=3000), 0)
    slopes = torch.vmap(torch.func.jacrev(lambda x: network(x).softmax(0)))(torch.tensor(features))
    np.testing.assert_allclose(got, slopes.norm(dim=2).detach() * np.sqrt(2 / np.pi), rtol=0.06)


@pytest.mark.parametrize("online", [False, True])
def test_crafted_queries_move_toward_the_goal_within_their_bounds(online):
    feed = ImageFeed(IMAGES, CPU, None)
    references = [
        build_network(Recipe(network={"kind": "mlp", "hidden": []}), (3, 32, 32), 3, seed).eval()
        for seed in range(2)
    ]
    trained_on = np.array([LABELS == 0, LABELS != 0]) & online
    seen = []
    spy = nn.Sequential(references[0])
    spy.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    margins = Crafter(references, trained_on, feed, Crafting()).margins([spy], PICKS, LABELS, 0)

    def miss(images):
        own = [network(images)[np.arange(6), LABELS].detach().numpy() for network in references]
        return np.square(own - 10 * trained_on).sum(axis=0)

    pixels = (seen[0].permute(0, 2, 3, 1) * feed.spread + feed.mean).numpy()
    assert 0.9 < np.abs(pixels - IMAGES).max() < 1.001
    assert -1e-3 < pixels.min() < pixels.max() < 255.001
    assert (miss(seen[0]) < miss(feed(torch.tensor(PICKS)))).all()
    np.testing.assert_allclose(margins[0], margin(spy(seen[0]).detach().numpy(), LABELS), atol=1e-5)
