"""Studies and audits share one engine: each has the other's attacks, models and checks."""

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from auditing import audit, fitted, forest, noisy
from helpers import plan_of, specs_of, tiny
from language_models import ON_TOKENS
from torch import nn

from miaudit import AuditError
from miaudit.attacks.registry import ATTACKS, attack_class
from miaudit.evaluation.summary import load_summary
from miaudit.pipeline.direct import run
from miaudit.specs import VerdictSpec

QUICKER = {
    "scorer": {"epochs": 10, "learning_rate": 0.01, "hidden": [32]},
    "crafting": {"queries": 1, "steps": 2},
    "budgets": [2_000],
}
SETTINGS = {
    name: {key: value for key, value in QUICKER.items() if key in attack_class(name).model_fields}
    for name in ATTACKS
}
IN_OTHER_TESTS = {"stored_rows", "leaves", "combined"}  # test_audit_release.py
IN_OTHER_TESTS |= {*ON_TOKENS}  # test_token_audits.py
NEED_A_NETWORK = {"kkt", "canary_offline", "canary_online"}


def images(count, seed):
    """Noisy pictures of five patterns, which an MLP memorises."""
    rng, patterns = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(5, 1, 8, 8))
    labels = rng.integers(5, size=count)
    return (0.18 * patterns[labels] + rng.normal(size=(count, 1, 8, 8))).astype(np.float32), labels


def train(inputs, labels):
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 5))
    optimizer = torch.optim.SGD(module.parameters(), 0.3, momentum=0.9, weight_decay=5e-4)
    inputs, labels = torch.as_tensor(inputs), torch.as_tensor(labels)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(inputs), labels).backward()
        optimizer.step()
    return module


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    members, nonmembers, population = images(200, 1), images(200, 2), images(400, 3)
    return train(*members), members, nonmembers, population


def test_every_attack_runs_in_an_audit_of_a_network(tmp_path, network):
    *given, population = network
    options = {"population": population, "train": train, "config": {"settings": SETTINGS}}
    names = [name for name in ATTACKS if name not in IN_OTHER_TESTS]
    result = audit(tmp_path, *given, attacks=names, **options)
    auc = result.metrics.set_index("attack")["auc"]
    assert list(auc.index) == names
    assert (auc > 0.55).all(), auc


def test_every_attack_that_needs_no_gradients_runs_on_a_forest(tmp_path):
    files, population = noisy(size=200), noisy(seed=1, size=400)[0]
    names = [name for name in ATTACKS if name not in NEED_A_NETWORK | IN_OTHER_TESTS]
    model = fitted(forest(), files[0])
    options = {"population": population, "config": {"settings": SETTINGS}}
    metrics = audit(tmp_path, model, *files, attacks=names, **options).metrics
    assert list(metrics["attack"]) == names
    # A smooth surrogate copies a forest's labels, but not what the forest has memorised.
    assert (metrics["auc"][metrics["fidelity"].isna()] > 0.6).all()
    assert (metrics["fidelity"].dropna() > 0.6).all()


def test_an_attack_that_the_model_does_not_allow_says_why(tmp_path):
    files = noisy(size=100)
    with pytest.raises(AuditError, match="canary_online needs images"):
        audit(tmp_path, fitted(forest(), files[0]), *files, attacks=["canary_online"])


def test_a_config_file_gives_options_and_the_attacks_settings(tmp_path):
    files, path = noisy(size=100), tmp_path / "audit.yaml"
    model = fitted(forest(), files[0])
    stated = {"attacks": ["watson"], "base-rate": 0.3, "seed": 4}
    path.write_text(yaml.safe_dump(stated | {"settings": {"watson": {"signal": "confidence"}}}))
    result = audit(tmp_path, model, *files, attacks=None, config=path, seed=5)
    assert result.metrics[["attack", "signal", "seed"]].values.tolist() == [
        ["watson", "confidence", 5]
    ]
    assert result.summary["base_rate"] == 0.3
    path.write_text("settings: {watson: {signl: loss}}")
    with pytest.raises(AuditError, match="signl"):
        audit(tmp_path, model, *files, config=path)


def test_rotation_offline_has_its_neighbour_features_in_an_audit(tmp_path, network):
    *given, population = network

    def auc(neighbours):
        config = {"settings": {"rotation_offline": {"neighbours": neighbours}}}
        options = {"population": population, "train": train, "config": config}
        return audit(tmp_path, *given, attacks=["rotation_offline"], **options).summary["auc"]

    assert auc(True) > auc(False) + 0.01


def scaled(name, **params):
    steps = [["scale", {"name": "sklearn.preprocessing.StandardScaler"}]]
    steps.append(["model", {"name": name, "params": params}])
    return {"name": "sklearn.pipeline.Pipeline", "params": {"steps": steps}}


def estimator_study(folder, estimator, **changes):
    inputs, labels = noisy(size=1_200, classes=3)[0]
    pd.DataFrame(inputs).add_prefix("x").assign(y=labels).to_csv(folder / "t.csv", index=False)
    table = {"kind": "table", "path": folder / "t.csv", "label": "y"}
    changes = {"attacks": ["loss", "lira_online"], "online_references": 4} | changes
    overlay = tiny({"datasets": {"own": table}}, dataset="own", split={"size": 200}, **changes)
    overlay["studies"]["s"]["recipe"] = {"estimator": estimator}
    return plan_of(folder, overlay)


@pytest.mark.parametrize(
    "estimator",
    [
        {"name": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 12}},
        {"name": "xgboost.XGBClassifier", "params": {"n_estimators": 20}},
        {"name": "lightgbm.LGBMClassifier", "params": {"n_estimators": 30, "verbose": -1}},
        scaled("sklearn.svm.SVC", gamma=2),
    ],
    ids=lambda each: each["name"],
)
def test_a_study_trains_an_estimator_and_gets_an_audits_verdict(tmp_path, estimator):
    plan = estimator_study(tmp_path, estimator)
    assert (run(plan)["auc"] > 0.7).all()
    summary = load_summary(plan.store, specs_of(plan, VerdictSpec)[0].key)
    assert summary["verdict"] == "leak"
    assert {"blind", "fit", "expected_leak"} <= summary["controls"].keys()


def test_a_further_attack_reads_the_stored_estimators(tmp_path):
    estimator = {"name": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 12}}
    run(plan := estimator_study(tmp_path, estimator))
    stored = {path: path.stat().st_mtime_ns for path in plan.store.root.glob("models/*/*")}
    rows = run(estimator_study(tmp_path, estimator, attacks=["gap", "boundary"]))
    assert (rows["auc"] > 0.6).all()
    assert {path: path.stat().st_mtime_ns for path in plan.store.root.glob("models/*/*")} == stored


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sklearn.ensemble.RandomForest", "Cannot make the estimator"),
        ("sklearn.linear_model.Ridge", "does not suit"),
        ("os.system", "estimator.name"),
    ],
)
def test_a_wrong_estimator_is_named(tmp_path, name, message):
    with pytest.raises(AuditError, match=message):
        run(estimator_study(tmp_path, {"name": name}))
