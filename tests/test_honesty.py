"""Checks that every registered attack has to pass, with no line of its own here."""

import shutil

import numpy as np
import pytest
from helpers import model_key, plan_of, run_stages, specs_of, tiny, write_memorable_images
from language_models import ON_TOKENS

from miaudit.attacks.registry import ATTACKS, attack_class
from miaudit.pipeline.direct import run
from miaudit.specs import AttackSpec

# A network holds no trees and no rows, so test_audit_release.py checks these on estimators.
FOR_ESTIMATORS = ("stored_rows", "leaves", "combined")
# test_token_audits.py checks those that need a language model.
HONEST = [name for name in ATTACKS if name not in (*FOR_ESTIMATORS, *ON_TOKENS)]
MEMBERS = 400
CHANCE = 0.07  # 3.4 standard errors of the AUC
QUICKER = {
    "scorer": {"epochs": 15, "learning_rate": 0.01},
    "crafting": {"queries": 1, "steps": 3},
    "budgets": [3_000],
}


@pytest.fixture(scope="module")
def attack(tmp_path_factory):
    """Plans all attacks, and the cheat, on a model that overfits."""
    folder = tmp_path_factory.mktemp("honesty")
    images = write_memorable_images(folder / "images.parquet", 6 * MEMBERS)
    settings = {
        name: {
            key: value for key, value in QUICKER.items() if key in attack_class(name).model_fields
        }
        for name in HONEST
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ATTACKS, "cheat", "cheat:Cheat")

        def plan(name, **changes):
            patch.setenv("CHEAT_STORE", str(folder / name / "store"))
            overlay = tiny(
                {"datasets": {"noisy": {"kind": "images", "path": images}}},
                dataset="noisy",
                recipe={"network": {"hidden": [96], "dropout": 0}, "epochs": 20},
                split={"size": MEMBERS},
                attacks=[*HONEST, "cheat"],
                references=4,
                online_references=4,
                settings=settings,
                **changes,
            )
            return plan_of(folder / name, overlay)

        yield plan


def scores_of(plan):
    return {
        spec.name: np.load(plan.store.file("attacks", spec.key, "scores.npz"))["target"]
        for spec in specs_of(plan, AttackSpec)
    }


@pytest.fixture(scope="module")
def ordinary(attack):
    plan = attack("ordinary")
    return plan, run(plan).set_index("attack")


@pytest.fixture(scope="module")
def is_blind(attack, ordinary):
    """Starts from the data, the pools and the frozen target, and makes all else again."""
    before, _ = ordinary
    plan = attack("blind")
    for shelf in ("data", "splits", f"models/{model_key(plan, 'target')}"):
        shutil.copytree(before.store.root / shelf, plan.store.root / shelf)
    run_stages(plan, "train", "extract", "score", "attack")
    assert not (plan.store.root / "membership").exists()
    first, second = scores_of(before), scores_of(plan)
    return {name: np.array_equal(first[name], second[name]) for name in first}


@pytest.fixture(scope="module")
def null_auc(attack):
    return run(attack("null", control=True)).set_index("attack")["auc"]


@pytest.mark.parametrize("name", HONEST)
def test_beats_chance_on_a_model_that_overfits(ordinary, name):
    assert ordinary[1].loc[name, "auc"] > 0.5 + CHANCE


@pytest.mark.parametrize("name", HONEST)
def test_scores_are_the_same_without_the_membership_file(is_blind, name):
    assert is_blind[name]


@pytest.mark.parametrize("name", HONEST)
def test_stays_at_chance_on_a_target_trained_on_other_records(null_auc, name):
    assert abs(null_auc[name] - 0.5) < CHANCE


def test_a_cheat_fails_both(is_blind, null_auc):
    assert not is_blind["cheat"]
    assert null_auc["cheat"] > 0.5 + CHANCE


def test_costs_count_what_the_scores_need(ordinary):
    costs = ordinary[1][["models_trained", "threshold_models", "target_queries"]]
    candidates = 2 * MEMBERS
    expected = {
        "loss": [0, 1, candidates],
        "watson": [4, 1, candidates],
        "rapid": [5, 0, candidates],
        "rmia": [5, 0, 2 * candidates],
        "lira_online": [4, 1, candidates],
        "samia": [1, 0, 11 * candidates],
        "attack_d": [4, 5, candidates + 4 * MEMBERS],
        "trajectory": [3, 0, candidates + 2 * MEMBERS],
    }
    assert {name: costs.loc[name].tolist() for name in expected} == expected


def test_only_attacks_that_train_on_the_candidates_are_marked_online(ordinary):
    online = ordinary[1]["online"]
    assert set(online.index[online]) == {
        "lomime_joint",
        *(name for name in HONEST if name.endswith("_online")),
    }
