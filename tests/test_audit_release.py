"""What is handed over decides the verdict: the model's file, its answers, or its labels."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from auditing import audit, by_row, fitted, forest, noisy
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from test_engine import estimator_study
from xgboost import XGBClassifier

from miaudit import AuditError
from miaudit.cli.main import main
from miaudit.pipeline.direct import run

FILES = noisy(size=400)
LIGHT = fitted(LGBMClassifier(n_estimators=40, verbose=-1), FILES[0])
WITH_FILE = ["loss", "lira_online", "stored_rows", "leaves", "combined"]
LOW = "tpr_at_fpr_0.01"


def test_a_boosters_file_gives_away_more_than_its_answers(tmp_path):
    result = audit(tmp_path, LIGHT, *FILES, attacks=None, fail_above=0.6)
    summary = result.summary
    assert (summary["release"], result.attack, summary["stored_records"]) == ("file", "combined", 0)
    assert summary[LOW] > 0.95 > 0.6 > summary["answers"][LOW]
    assert summary["gate"]["outcome"] == "failed"
    for text in (str(result), result.report.read_text()):
        assert "--release answers" in text
        assert "holds all the members" in text
    served = audit(tmp_path, LIGHT, *FILES, attacks=None, release="answers")
    assert served.summary[LOW] == summary["answers"][LOW]
    assert "leaves" not in set(served.metrics["attack"])


def test_a_file_that_holds_records_fails_whatever_the_attacks_find(tmp_path, capsys):
    model = fitted(make_pipeline(StandardScaler(), SVC(C=0.01)), FILES[0])
    skops.io.dump(model, tmp_path / "m.skops")
    words = ["audit", "--model", f"{tmp_path}/m.skops", "--label", "y", "--out", f"{tmp_path}/o"]
    for option, (inputs, labels) in zip(("members", "nonmembers"), FILES, strict=True):
        pd.DataFrame(inputs).add_prefix("x").assign(y=labels).to_csv(tmp_path / option, index=False)
        words += [f"--{option}", str(tmp_path / option)]
    words += ["--fail-above", "0.99", "--references", "0"]
    assert main(words) == 3
    printed = capsys.readouterr().out
    assert printed.startswith("Leak: high risk")
    assert f"holds {len(model[-1].support_)} of the 400 training records" in printed
    assert "svc (SVC)" in printed
    assert main([*words, "--release", "answers"]) == 4


def test_a_rare_category_is_counted_and_never_named(tmp_path):
    frames = [pd.DataFrame(x).add_prefix("x").assign(y=y, town="Bonn") for x, y in FILES]
    frames[0].loc[:2, "town"] = "Ulm"
    frames[0].loc[3:4, "town"] = "Kleinkleckersdorf"
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(columns, LogisticRegression())
    model.fit(frames[0].drop(columns="y"), frames[0]["y"])
    result = audit(tmp_path, model, *frames, label="y")
    assert (result.summary["stored_records"], result.summary["risk"]) == (2, "high")
    shared = (path for path in (tmp_path / "out").iterdir() if path.is_file())
    assert not any("Kleinkleckersdorf" in path.read_text() for path in shared)


def test_a_plain_linear_model_holds_nothing_and_passes(tmp_path):
    files = noisy(size=2_000)
    result = audit(tmp_path, fitted(LogisticRegression(), files[0]), *files, fail_above=0.05)
    assert (result.summary["stored_records"], result.passed) == (0, True)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (fitted(AdaBoostClassifier(n_estimators=3), FILES[0]), "no trees that it can read"),
        (fitted(LogisticRegression(), FILES[0]).predict_proba, "only the model's answers"),
    ],
)
def test_a_file_that_cannot_be_read_does_not_pass(tmp_path, model, reason):
    options = {"release": "file", "fail_above": 0.9}
    if callable(model):
        options["train"] = lambda x, y: LogisticRegression().fit(x, y)
    result = audit(tmp_path, model, *FILES, **options)
    assert result.summary["gate"]["reasons"] == ["file"]
    assert reason in str(result)


def test_an_exports_leaves_are_read_without_its_recipe(tmp_path):
    files = noisy(size=150)
    model = fitted(GradientBoostingClassifier(n_estimators=60, max_depth=4), files[0])
    graph = to_onnx(model, files[0][0][:1].astype(np.float32))
    result = audit(tmp_path, graph, *files, attacks=WITH_FILE)
    assert result.attack == "combined"
    assert result.summary["auc"] > result.summary["answers"]["auc"] + 0.03


def test_kkt_reads_a_wide_linear_model_and_steps_aside_for_a_forest(tmp_path):
    files = noisy(size=150, width=400)
    result = audit(tmp_path, fitted(LogisticRegression(), files[0]), *files, attacks=None)
    auc = result.metrics.set_index("attack")["auc"]
    assert auc["kkt"] > auc["loss"] + 0.03
    result = audit(tmp_path, fitted(forest(), FILES[0]), *FILES, attacks=["kkt", "loss"])
    assert list(result.metrics["attack"]) == ["loss"]
    assert "kkt reads only linear" in result.report.read_text()


def test_with_labels_released_no_confidence_is_used(tmp_path):
    def scores(model, **options):
        options |= {"train": lambda x, y: fitted(forest(), (x, y)), "attacks": ["lira_online"]}
        result = audit(tmp_path, model, *FILES, **options)
        assert result.summary["release"] == "labels"
        return by_row(result)["lira_online"]

    model = fitted(forest(), FILES[0])
    np.testing.assert_array_equal(scores(model, release="labels"), scores(model.predict))


def test_an_attack_on_the_file_is_refused_for_another_release(tmp_path):
    with pytest.raises(AuditError, match="leaves reads the model's file, and the release is"):
        audit(tmp_path, LIGHT, *FILES, attacks=["leaves"], release="answers")


def test_no_score_from_the_file_depends_on_which_file_a_record_is_in(tmp_path):
    def scores(files):
        records = audit(tmp_path, LIGHT, *files, attacks=WITH_FILE).records
        return np.sort(records[["stored_rows", "leaves", "combined"]], axis=0)

    np.testing.assert_array_equal(scores(FILES), scores(FILES[::-1]))


@pytest.mark.parametrize(
    ("estimator", "attack"),
    [
        (
            {"name": "lightgbm.LGBMClassifier", "params": {"verbose": -1, "n_estimators": 30}},
            "leaves",
        ),
        ({"name": "sklearn.neighbors.KNeighborsClassifier"}, "stored_rows"),
    ],
)
@pytest.mark.parametrize("control", [False, True])
def test_the_attacks_run_in_a_study_and_are_at_chance_on_a_control(
    tmp_path, estimator, attack, control
):
    plan = estimator_study(tmp_path, estimator, attacks=WITH_FILE, control=control)
    auc = run(plan).set_index("attack")["auc"]
    if control:
        assert (abs(auc - 0.5) < 0.1).all()
    else:
        assert auc[[attack, "combined"]].min() > 0.98


def test_a_linear_booster_is_audited_and_its_file_does_not_pass(tmp_path):
    model = fitted(XGBClassifier(booster="gblinear", n_estimators=5), FILES[0])
    assert "file" in audit(tmp_path, model, *FILES, fail_above=0.9).summary["gate"]["reasons"]


def test_a_file_that_holds_records_fails_though_the_files_are_swapped(tmp_path):
    result = audit(tmp_path, fitted(SVC(gamma=3), FILES[0]), *FILES[::-1], fail_above=0.9)
    assert result.summary["gate"]["outcome"] == "failed"
    assert "probably swapped" in str(result)
