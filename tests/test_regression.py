"""Regression: the attacks that need only a task's signal run on it, in audits and in studies."""

import numpy as np
import pandas as pd
import pytest
from auditing import audit, by_row, fitted
from helpers import plan_of, tiny
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from miaudit import AuditError
from miaudit.pipeline.direct import run

FOR_ANY_TASK = [
    *("loss", "watson", "lira_offline", "rmia", "rapid", "lira_online"),
    *("rotation_offline", "rotation_online"),
]
QUICK_RAPID = {"rapid": {"scorer": {"epochs": 15, "learning_rate": 0.01, "hidden": [32]}}}
FOREST = RandomForestRegressor(12, random_state=0)


def records(seed, size=250):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(size, 6))
    return inputs, 2 * inputs[:, 0] + rng.normal(size=size)


FILES = records(0), records(1)


def test_each_attack_finds_a_forests_members(tmp_path):
    model = fitted(FOREST, FILES[0])
    options = {"population": records(2, 500), "config": {"settings": QUICK_RAPID}}
    result = audit(tmp_path, model, *FILES, attacks=FOR_ANY_TASK, **options)
    assert (result.verdict, result.summary["task"]) == ("leak", "regression")
    assert list(result.metrics["attack"]) == FOR_ANY_TASK
    assert (result.metrics["auc"] > 0.65).all()
    assert result.summary["test_r2"] == pytest.approx(model.score(*FILES[1]), abs=1e-5)
    assert "accuracy" not in result.report.read_text()


def test_no_score_depends_on_the_labels_unit(tmp_path):
    def scores(factor, shift):
        files = [(inputs, factor * labels + shift) for inputs, labels in FILES]
        return by_row(audit(tmp_path, fitted(Ridge(), files[0]), *files))["lira_online"]

    np.testing.assert_allclose(scores(1, 0), scores(1e5, 3e6), atol=0.01)


def test_a_ridge_regression_passes_unless_it_was_given_the_wrong_label(tmp_path):
    files = records(0, 1_500), records(1, 1_500)
    model = fitted(Ridge(), files[0])
    assert audit(tmp_path, model, *files, fail_above=0.05).passed
    wrong = audit(tmp_path, model, *[(x, x[:, 1] + y / 9) for x, y in files], fail_above=0.05)
    assert (wrong.verdict, wrong.passed) == ("confounded", False)


def test_an_attack_on_classes_says_that_it_needs_a_classifier(tmp_path):
    with pytest.raises(AuditError, match="gap needs a classifier"):
        audit(tmp_path, fitted(FOREST, FILES[0]), *FILES, attacks=["gap"])


def test_a_study_of_a_regressor(tmp_path):
    inputs, labels = records(0, 1_200)
    pd.DataFrame(inputs).add_prefix("x").assign(y=labels).to_csv(tmp_path / "t.csv", index=False)
    table = {"kind": "table", "path": tmp_path / "t.csv", "label": "y", "task": "regression"}
    attacks = ["loss", "rmia", "lira_online"]
    overlay = tiny(
        {"datasets": {"own": table}}, dataset="own", split={"size": 200}, attacks=attacks
    )
    forest = {"name": "sklearn.ensemble.RandomForestRegressor", "params": {"n_estimators": 12}}
    overlay["studies"]["s"]["recipe"] = {"estimator": forest}
    rows = run(plan_of(tmp_path, overlay))
    assert (rows["auc"] > 0.65).all()
    assert 0.5 < rows["test_r2"][0] < rows["train_r2"][0]
