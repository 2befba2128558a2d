"""The oracle, its log, and the rounds of an extraction."""

import numpy as np
import pytest
import torch
from helpers import model_key, plan_of, specs_of, tiny
from hypothesis import given
from hypothesis import strategies as st

from miaudit.config.extraction import Extraction
from miaudit.config.recipe import Mlp, Recipe
from miaudit.data.dataset import Dataset
from miaudit.errors import AuditError
from miaudit.extraction import oracle as oracle_module
from miaudit.extraction import surrogates
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.extraction.log import QueryLog
from miaudit.extraction.oracle import LabelOracle
from miaudit.extraction.rounds import Extractor
from miaudit.extraction.selection import by_entropy, by_margin, nearest_in_turn
from miaudit.extraction.synthesis import Synthesiser
from miaudit.pipeline.direct import run
from miaudit.signals import querier
from miaudit.specs import SurrogateSpec
from miaudit.store.entries import Store
from miaudit.training.build import build_network
from miaudit.training.feed import Feed

RNG = np.random.default_rng(0)
LABELS = np.arange(200) % 3
RECIPE = Recipe(network=Mlp(hidden=(32,), activation="tanh", dropout=0))
BITS = Dataset.labelled((RNG.random((200, 21)) < 0.3).astype(np.uint8), LABELS)
AGE = (RNG.integers(18, 70, 200) - 40) / 13
COLUMNS = [
    AGE,
    RNG.normal(size=200),
    RNG.integers(2, size=200),
    np.eye(4)[RNG.integers(4, size=200)],
]
MIXED = Dataset(np.column_stack(COLUMNS).astype(np.float32), LABELS, ("a", "b", "c"), ((3, 7),))
IMAGES = Dataset.labelled(RNG.integers(256, size=(200, 3, 3, 2), dtype=np.uint8), LABELS)


class Target:
    """A linear rule that keeps its own record of what it is asked."""

    def __init__(self, width, fails_after=np.inf):
        self.weights = np.random.default_rng(1).normal(size=(width, 3))
        self.weights -= self.weights.mean(axis=0)
        self.asked, self.fails_after = [], fails_after

    def __call__(self, records):
        if len(self.asked) + len(records) > self.fails_after:
            raise ConnectionError
        self.asked += map(tuple, records)
        return (records @ self.weights).argmax(axis=1)


def extract(folder, target, budgets, dataset=BITS, **settings):
    settings = Extraction.model_validate({"auxiliary": 40, "training": {"epochs": 5}} | settings)
    domain, store = Domain.of(dataset), Store(folder)
    log = QueryLog(store, "log", domain, max(budgets))
    oracle = LabelOracle(target, domain, max(budgets), log)
    real = np.unique(dataset.flat(np.arange(200)), axis=0)
    real = np.random.default_rng(0).permutation(real)[: settings.real_records]
    network = build_network(RECIPE, (domain.width,), 3, 0)
    surrogate = FlatModel(network, Feed(dataset.inputs, torch.device("cpu")))
    results = Extractor(oracle, log, real, RECIPE, settings, 0).extract(surrogate, budgets)
    probe = dataset.flat(np.arange(200))
    return {each.budget: (each.queries, each.surrogate.logits(probe)) for each in results}


def test_the_oracle_refuses_to_pass_its_budget_or_leave_the_domain():
    target = Target(21)
    oracle = LabelOracle(target, Domain.of(BITS), budget=10)
    oracle(BITS.flat(np.arange(7)))
    with pytest.raises(AuditError, match="pass the budget of 10"):
        oracle(BITS.flat(np.arange(4)))
    with pytest.raises(AuditError, match="does not accept"):
        oracle(BITS.flat(np.arange(1)) / 2)
    assert oracle.queries == len(target.asked) == 7


@pytest.mark.parametrize("dataset", [BITS, MIXED, IMAGES], ids=["bits", "mixed", "images"])
def test_the_log_gives_back_what_was_asked(tmp_path, dataset):
    domain, records = Domain.of(dataset), dataset.flat(np.arange(9))
    log = QueryLog(Store(tmp_path), "log", domain, 20)
    log.append(records[:4], LABELS[:4])
    log.append(records[4:], LABELS[4:9])
    for capacity in (20, 6):
        again = QueryLog(Store(tmp_path), "log", domain, capacity)
        np.testing.assert_array_equal(domain.unpack(again.packed), records[:capacity])
        np.testing.assert_array_equal(again.labels, LABELS[: min(9, capacity)])


@given(st.integers(0, 99), st.sampled_from(["perturb", "blend"]), st.sampled_from([0.0, 0.5]))
def test_made_up_queries_keep_to_each_features_own_values(seed, synthesis, chance):
    rng, settings = np.random.default_rng(seed), Extraction(synthesis=synthesis)

    def made_up(dataset):
        domain = Domain.of(dataset)
        queries = Synthesiser(dataset.flat(np.arange(30)), domain, settings)(50, rng, chance)
        queries = np.concatenate([queries, domain.sample(50, rng)])
        assert domain.holds(queries)
        return queries

    assert set(np.unique(made_up(BITS))) == {0, 1}
    assert set(np.unique(made_up(IMAGES))) <= set(range(256))
    mixed = made_up(MIXED)
    ages = mixed[:, 0] * 13 + 40
    np.testing.assert_allclose(ages, ages.round().clip(18, 69), atol=1e-3)
    assert (np.clip(mixed[:, 1], *np.sort(MIXED.inputs[:, 1])[[0, -1]]) == mixed[:, 1]).all()
    assert set(np.unique(mixed[:, 2:])) == {0, 1}
    assert (mixed[:, 3:].sum(axis=1) == 1).all()


def test_each_column_changes_with_the_chance_given():
    record = MIXED.flat(np.zeros(2, int))
    made = Synthesiser(record, Domain.of(MIXED), Extraction(perturbation=0.2))(20_000, RNG)
    changed = made != record[0]
    assert changed[:, 2].mean() == pytest.approx(0.2, abs=0.01)
    assert changed[:, 3:].any(axis=1).mean() == pytest.approx(0.2, abs=0.01)


def test_the_samplings_on_known_cases():
    logits = np.array([[9, 0, 0], [1, 0, 0.5], [5, 5, -9]], np.float32)
    assert by_entropy(logits, 2).tolist() == [1, 2]
    assert by_margin(logits, 2).tolist() == [2, 1]
    points, centres = np.array([[0.0], [1], [2], [5], [10]]), np.array([[0.0], [9]])
    assert nearest_in_turn(points, centres, 4).tolist() == [0, 4, 1, 3]


@pytest.mark.parametrize("selection", ["active", "margin", "random"])
def test_a_larger_budget_continues_a_smaller_one(tmp_path, selection):
    at_once, in_steps = Target(21), Target(21)
    whole = extract(tmp_path / "whole", at_once, [130, 400], selection=selection)
    parts = {}
    for budget in (130, 400, 130):
        parts |= extract(tmp_path / "parts", in_steps, [budget], selection=selection)
    assert in_steps.asked == at_once.asked
    assert len(set(at_once.asked)) == len(at_once.asked) == 400
    np.testing.assert_equal(parts, whole)


def test_an_interrupted_extraction_asks_nothing_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(oracle_module, "QUERIES_AT_ONCE", 7)
    steady, flaky = Target(21), Target(21)
    whole = extract(tmp_path / "whole", steady, [300])
    for flaky.fails_after in (20, 95, 230):
        with pytest.raises(ConnectionError):
            extract(tmp_path / "broken", flaky, [300])
    flaky.fails_after = np.inf
    np.testing.assert_equal(extract(tmp_path / "broken", flaky, [300]), whole)
    assert flaky.asked == steady.asked


def test_choosing_queries_beats_not_choosing(tmp_path):
    truth = Target(21)(BITS.flat(np.arange(200)))
    fidelity = {}
    for selection in ("active", "random"):
        settings = {"selection": selection, "training": {"epochs": 40}}
        _, logits = extract(tmp_path / selection, Target(21), [300], **settings)[300]
        fidelity[selection] = (logits.argmax(axis=1) == truth).mean()
    assert fidelity["active"] > max(0.9, fidelity["random"])


def test_it_stops_at_the_target_fidelity(tmp_path):
    target = Target(21)
    results = extract(tmp_path, target, [3_000, 5_000], stop_at_fidelity=0.85, check_records=100)
    assert 140 < results[3_000][0] == results[5_000][0] == len(target.asked) < 3_000


def test_it_stops_when_every_valid_query_has_been_asked(tmp_path):
    target, few = Target(5), Dataset.labelled(BITS.inputs[:, :5], LABELS)
    queries, _ = extract(tmp_path, target, [500], few, auxiliary=8)[500]
    assert queries == len(set(target.asked)) == len(target.asked) > 28


@pytest.mark.parametrize(
    ("attack", "settings"),
    [
        ("gap", {}),
        ("boundary", {"distance": {"kind": "walks", "walks": 3}}),
        (
            "boundary",
            {
                "distance": {"kind": "hopskipjump", "iterations": 2},
                "candidates": 10,
                "random_inputs": 3,
            },
        ),
        ("lomime", {"budgets": [200], "extraction": {"auxiliary": 50}}),
        ("lomime_joint", {"budgets": [200], "extraction": {"auxiliary": 50}}),
    ],
)
def test_the_targets_own_count_equals_target_queries(tmp_path, monkeypatch, attack, settings):
    plan = plan_of(tmp_path, tiny(attacks=[attack], settings={attack: settings}))
    load_model, calls = querier.load_model, []

    def counting(store, key, device):
        model = load_model(store, key, device)
        if key == model_key(plan, "target"):
            model.network.register_forward_pre_hook(lambda _, inputs: calls.append(len(inputs[0])))
        return model

    for module in (querier, surrogates):
        monkeypatch.setattr(module, "load_model", counting)
    row = run(plan).iloc[0]
    evaluations_own = 200  # it measures the target's accuracy on the candidates
    assert sum(calls) - evaluations_own == row["target_queries"] > 0


def test_each_budget_gets_a_row_and_raising_one_keeps_the_rest(tmp_path):
    def plan(*budgets):
        settings = {"lomime": {"budgets": budgets, "extraction": {"auxiliary": 50}}}
        return plan_of(tmp_path, tiny(attacks=["lomime"], settings=settings))

    rows = run(plan(100, 600))
    assert rows["query_budget"].tolist() == rows["target_queries"].tolist() == [100, 600]
    assert rows["fidelity"].is_monotonic_increasing
    small, large = specs_of(plan(100, 900), SurrogateSpec)
    assert small.log == large.log
    assert [plan(100).store.has("models", spec.key) for spec in (small, large)] == [True, False]
