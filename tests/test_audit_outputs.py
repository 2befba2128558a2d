"""Audits of models with several labels, of survival models, and of bare numeric outputs."""

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from auditing import audit, fitted, forest
from catboost import CatBoostClassifier, CatBoostRegressor
from helpers import config_of
from serving import served
from skl2onnx import to_onnx
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.ensemble import IsolationForest, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import (
    ClassifierChain,
    MultiOutputClassifier,
    MultiOutputRegressor,
    RegressorChain,
)
from sklearn.neighbors import KernelDensity
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.pipeline.direct import run as run_study
from miaudit.pipeline.plan import Plan
from miaudit.tasks.survival import Survival

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5)).astype(np.float32)
NUMBERS = (X[:, :3] + 1.5 * RNG.normal(size=(400, 3))) * [1, 100, 0.01]
BITS = (NUMBERS > 0).astype(int)
WORDS = np.c_[np.array(["no", "yes"])[BITS[:, 0]], np.array(["a", "b", "c"])[BITS[:, 1:].sum(1)]]
TIME = RNG.exponential(np.exp(-X[:, 0])).round(2) + 0.01
EVENT = RNG.random(400) < 0.7
STRUCTURED = np.array(list(zip(EVENT, TIME, strict=True)), [("event", bool), ("time", float)])
FRAME = pd.DataFrame(X, columns=list("vwxyz"))
TREES = RandomForestRegressor(8, random_state=0)
SMALL = {"n_estimators": 8, "n_jobs": 1}
QUIET = {"iterations": 5, "allow_writing_files": False, "verbose": False, "thread_count": 1}


def halves(labels=None, inputs=X):
    if labels is None:
        return inputs[:200], inputs[200:]
    return (inputs[:200], labels[:200]), (inputs[200:], labels[200:])


def run(folder, recipe, labels, give=lambda model: model, **options):
    model = fitted(recipe, (X[:200], None if labels is None else labels[:200]))
    return model, audit(folder, give(model), *halves(labels), **options).summary


def passes_its_controls(summary):
    return all(control["passed"] for control in summary["controls"].values())


class Risk(BaseEstimator):
    """Like scikit-survival's estimators, it states no type and takes the event first."""

    def fit(self, inputs, labels):
        event, time = (labels[name] for name in labels.dtype.names)
        assert event.dtype == bool
        self.trees_ = fitted(TREES, (inputs, event - np.log(time)))
        return self

    def predict(self, inputs):
        return self.trees_.predict(inputs)


def as_onnx(model):
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    return to_onnx(model, X[:1], options=options)


@pytest.mark.parametrize(
    ("recipe", "give"),
    [
        (forest(), None),
        (MultiOutputClassifier(LogisticRegression()), None),
        (MultiOutputClassifier(LinearSVC()), None),
        (ClassifierChain(LogisticRegression()), None),
        (OneVsRestClassifier(LogisticRegression()), None),
        (RidgeClassifier(), None),
        (MLPClassifier(8, max_iter=10, random_state=0), None),
        (xgboost.XGBClassifier(**SMALL), None),
        (xgboost.XGBClassifier(**SMALL), xgboost.XGBClassifier.get_booster),
        (forest(), as_onnx),
        (MultiOutputClassifier(LogisticRegression()), as_onnx),
        (forest(), lambda model: model.predict_proba),
        (forest(), lambda model: model.predict),
        (CatBoostClassifier(loss_function="MultiLogloss", **QUIET), None),
    ],
    ids=range(14),
)
def test_a_multilabel_classifier_is_read_as_it_predicts(tmp_path, recipe, give):
    options = {"give": give, "train": lambda *data: give(fitted(recipe, data))} if give else {}
    if give is as_onnx:
        options["train"] = lambda *data: fitted(recipe, data)
    model, summary = run(tmp_path, recipe, BITS, attacks=["lira_online"], **options)
    assert summary["task"] == "multilabel"
    f1 = metrics.f1_score(BITS[200:], model.predict(X[200:]), average="micro")
    assert summary["test_micro_f1"] == pytest.approx(f1, abs=0.02 if give is as_onnx else 1e-6)
    assert passes_its_controls(summary)


def test_labels_of_different_classes_come_from_the_columns_of_a_file(tmp_path):
    table = FRAME.assign(ill=WORDS[:, 0], ward=WORDS[:, 1])
    model = fitted(forest(), (FRAME[:200], WORDS[:200]))
    table[:200].to_csv(members := tmp_path / "a.csv", index=False)
    table[200:].to_csv(others := tmp_path / "b.csv", index=False)
    summary = audit(tmp_path, model, members, others, label="ill, ward").summary
    assert summary["verdict"] == "leak"
    accuracy = (model.predict(FRAME[200:]) == WORDS[200:]).mean()
    assert summary["test_label_accuracy"] == pytest.approx(accuracy)
    with pytest.raises(AuditError, match="do not match"):
        audit(tmp_path, model, members, others, label=["ward", "ill"])


def test_one_column_may_have_a_comma_in_its_name(tmp_path):
    FRAME.assign(**{"x,y": BITS[:, 0]})[:200].to_csv(tmp_path / "a.csv", index=False)
    others = FRAME.assign(**{"x,y": BITS[:, 0]})[200:]
    model = fitted(forest(), (FRAME[:200], BITS[:200, 0]))
    summary = audit(tmp_path, model, tmp_path / "a.csv", others, label="x,y").summary
    area = metrics.roc_auc_score(BITS[200:, 0], model.predict_proba(FRAME[200:])[:, 1])
    assert (summary["task"], summary["test_roc_auc"]) == ("classification", pytest.approx(area))


def test_a_label_with_one_positive_member_still_trains_every_reference(tmp_path):
    labels = np.c_[BITS, np.arange(400) == 7]
    _, summary = run(tmp_path, MultiOutputClassifier(LogisticRegression()), labels)
    assert summary["verdict"] == "no_leak_found"


@pytest.mark.parametrize(
    ("recipe", "give"),
    [
        (TREES, None),
        (MultiOutputRegressor(Ridge()), None),
        (RegressorChain(Ridge()), None),
        (xgboost.XGBRegressor(**SMALL), xgboost.XGBRegressor.get_booster),
        (TREES, as_onnx),
        (CatBoostRegressor(loss_function="MultiRMSE", **QUIET), None),
    ],
    ids=range(6),
)
def test_several_targets_report_r2_and_rmse(tmp_path, recipe, give):
    options = {"give": give, "train": lambda *data: fitted(recipe, data)} if give else {}
    model, summary = run(tmp_path, recipe, NUMBERS, **options)
    truth = NUMBERS[200:], model.predict(X[200:])
    assert summary["task"] == "multioutput"
    assert summary["test_r2"] == pytest.approx(metrics.r2_score(*truth), abs=1e-3)
    assert summary["test_rmse"] == pytest.approx(metrics.root_mean_squared_error(*truth), rel=1e-3)
    assert passes_its_controls(summary)


def test_several_outputs_find_more_than_any_one(tmp_path):
    recipe = DecisionTreeRegressor(max_depth=5, random_state=0)
    alone = [run(tmp_path, recipe, column)[1]["auc"] for column in NUMBERS.T]
    assert run(tmp_path, MultiOutputRegressor(recipe), NUMBERS)[1]["auc"] > max(alone) + 0.03


def test_a_torch_network_gets_its_labels_back_as_fractions(tmp_path):
    def train(inputs, labels):
        network = torch.nn.Linear(5, 3)
        torch.nn.functional.binary_cross_entropy_with_logits(network(inputs), labels)
        return network

    data = halves(torch.tensor(BITS).float(), torch.tensor(X))
    assert audit(tmp_path, train(*data[0]), *data, train=train).summary["task"] == "multilabel"


def test_an_endpoint_with_a_probability_for_each_label(tmp_path):
    recipe = OneVsRestClassifier(DecisionTreeClassifier(min_samples_leaf=2, random_state=0))
    with served(fitted(recipe, halves(BITS)[0]).predict_proba) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        options = {"endpoint": address, "model_version": "1", "query_budget": 400, "rate": 1e3}
        result = audit(
            tmp_path, None, *halves(BITS), train=lambda *data: fitted(recipe, data), **options
        )
    assert (result.verdict, result.summary["task"]) == ("leak", "multilabel")


@pytest.mark.parametrize("sign", [1, -1])
def test_references_teach_which_way_training_moves_an_output(tmp_path, sign):
    def train(inputs):
        density = KernelDensity(bandwidth=0.3).fit(inputs)
        return lambda rows: sign * density.score_samples(rows)

    for attacks in (["loss"], ["lira_offline", "rmia", "watson", "lira_online"]):
        options = {"task": "anomaly", "train": train, "attacks": attacks}
        result = audit(tmp_path, train(X[:200]), *halves(), **options)
        assert result.verdict == "leak"
        assert result.metrics["auc"].min() > 0.75


def test_a_files_stored_rows_are_found_without_labels(tmp_path):
    model = OneClassSVM().fit(FRAME[:200])
    for name, half in zip("ab", halves(inputs=FRAME), strict=True):
        half.to_csv(tmp_path / f"{name}.csv", index=False)
    result = audit(tmp_path, model, tmp_path / "a.csv", tmp_path / "b.csv", attacks=["stored_rows"])
    assert result.summary["stored_records"] == len(model.support_)
    assert "no measure of quality" in result.report.read_text("utf-8")


@pytest.mark.parametrize(
    ("recipe", "labels"), [(IsolationForest(n_estimators=8), None), (TREES, NUMBERS)]
)
def test_leaves_steps_aside_from_trees_that_it_cannot_read(tmp_path, recipe, labels):
    _, summary = run(tmp_path, recipe, labels, attacks=["lira_online", "leaves", "stored_rows"])
    assert "one class or one number" in summary["stepped_aside"]["leaves"]
    assert "file" in summary["missing"]


def test_without_a_utility_a_model_of_other_inputs_is_confounded(tmp_path):
    def train(inputs, labels):
        assert labels is None
        return KernelDensity(bandwidth=3).fit(inputs)

    model = train(X[:200] + 2, None).score_samples
    assert audit(tmp_path, model, *halves(), task="outputs", train=train).verdict == "confounded"


def harrells_c(risk, event, time):
    is_earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    return (np.sign(risk[:, None] - risk)[is_earlier & event[:, None]].mean() + 1) / 2


def test_the_concordance_index_counts_ties_and_censoring():
    risk, time = X[:, 0].round(1), TIME.round(1) + 0.1
    for labels in (np.c_[EVENT, time], np.c_[time, EVENT], np.where(EVENT, time, -time)):
        found = Survival.utility(risk[:, None, None], labels).mean()
        assert found == pytest.approx(harrells_c(risk, EVENT, time))


@pytest.mark.parametrize("kind", ["structured", "cox", "aft"])
def test_a_survival_model_takes_its_labels_as_arrays_or_as_two_columns(tmp_path, kind):
    labels = np.where(EVENT, TIME, -TIME)
    if kind == "structured":
        model, labels = Risk().fit(X[:200], STRUCTURED[:200]), STRUCTURED
    elif kind == "cox":
        model = xgboost.XGBRegressor(objective="survival:cox", **SMALL).fit(*halves(labels)[0])
    else:
        bounds = {"label_lower_bound": TIME, "label_upper_bound": np.where(EVENT, TIME, np.inf)}
        data = xgboost.DMatrix(X, **bounds).slice(range(200))
        model = xgboost.train({"objective": "survival:aft", "nthread": 1}, data, 8)
    risk = -model.predict(xgboost.DMatrix(X)) if kind == "aft" else model.predict(X)
    frames = halves(inputs=FRAME.assign(days=TIME, died=EVENT))
    for data, label in ((halves(labels), None), (frames, "days,died")):
        summary = audit(tmp_path, model, *data, label=label).summary
        assert (summary["task"], summary["verdict"]) == ("survival", "leak")
        wanted = harrells_c(risk[200:], EVENT[200:], TIME[200:])
        assert summary["test_concordance"] == pytest.approx(wanted, abs=1e-3)
        assert passes_its_controls(summary)


def test_several_quantiles_are_bare_outputs(tmp_path):
    quantiles = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}
    model = xgboost.XGBRegressor(**quantiles, **SMALL).fit(*halves(NUMBERS[:, 0])[0])
    summary = audit(tmp_path, model, *halves(NUMBERS[:, 0])).summary
    assert (summary["task"], summary["verdict"]) == ("outputs", "leak")


@pytest.mark.parametrize(
    ("typed", "task"),
    [("Multi-Label", "multilabel"), ("multi_output", "multioutput"), ("bare outputs", "outputs")],
)
def test_a_task_may_be_spelled_in_the_obvious_ways(typed, task):
    assert AuditSettings(task=typed).task == task


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (fitted(forest(), (X, BITS)), BITS[:, 0], {}, "--label a,b,c"),
        (fitted(forest(), (X, BITS)), BITS[:, :2], {}, "3 outputs a record, for 2 labels"),
        (fitted(forest(), (X, BITS)), BITS, {"task": "outputs"}, "is for multilabel"),
        (fitted(TREES, (X, NUMBERS)), NUMBERS[:, :2], {}, "3 numbers a record, for 2 labels"),
        (fitted(TREES, (X, NUMBERS)), np.where(NUMBERS > 200, np.nan, NUMBERS), {}, "Label 2"),
        (lambda x: x[:, :3], NUMBERS, {}, "--task regression"),
        (lambda x: x[:, 0], None, {"task": "outputs"}, "--train"),
        (lambda x: 0 * x[:, 0], None, {"task": "outputs"}, "the same output"),
        (lambda x: np.log(x[:, 0]), None, {"task": "outputs"}, "gives NaN"),
        (lambda x: x[:, 0], None, {"task": "outputs", "train": lambda _: np.abs}, "same outputs"),
        (lambda x: x[:, 0], NUMBERS[:, :2], {"task": "survival"}, "an event"),
        (
            KernelDensity().fit(X),
            None,
            {"references": 0, "attacks": ["loss"]},
            "which way training moves",
        ),
    ],
    ids=range(12),
)
def test_a_mistake_gets_a_message_that_names_it(tmp_path, model, labels, options, message):
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, model, *halves(labels), **options)


@pytest.mark.parametrize(
    ("labels", "options", "task", "metric"),
    [
        (NUMBERS[:, 1], {}, "regression", "test_rmse"),
        (NUMBERS, {}, "multioutput", "test_rmse"),
        (BITS, {}, "multilabel", "test_micro_f1"),
        (np.c_[EVENT, TIME], {"task": "survival"}, "survival", "test_concordance"),
        (None, {}, "outputs", None),
    ],
    ids=range(5),
)
def test_score_tables_of_each_task(tmp_path, labels, options, task, metric):
    fitted_to = NUMBERS[:, 0] if task in ("survival", "outputs") else labels
    halvings = [np.random.default_rng(seed).permutation(400) < 200 for seed in (1, 2, 3)]
    members = [halvings[0], *(each for half in halvings[1:] for each in (half, ~half))]
    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for path, member in reversed(list(zip(paths, members, strict=True))):
        predicted = fitted(TREES, (X[member], fitted_to[member])).predict(X)
        table = pd.DataFrame({"record": range(400), "member": member})
        table["probabilities" if task == "multilabel" else "prediction"] = predicted.tolist()
        (table if labels is None else table.assign(label=labels.tolist())).to_parquet(path)
    summary = audit(tmp_path, scores=paths[0], reference_scores=paths[1:], **options).summary
    assert (summary["task"], summary["verdict"]) == (task, "leak")
    assert metric is None or summary[metric] > 0
    if metric == "test_rmse":
        rmse = metrics.root_mean_squared_error(labels[~member], predicted[~member])
        assert summary[metric] == pytest.approx(rmse, rel=1e-4)


@pytest.mark.parametrize(
    ("task", "label", "estimator", "metric"),
    [
        ("multilabel", "a,b", "tree.DecisionTreeClassifier", "test_micro_f1"),
        ("multioutput", "a,b", "tree.DecisionTreeRegressor", "test_rmse"),
        ("outputs", "", "svm.OneClassSVM", "auc"),
    ],
)
def test_a_study_of_a_users_table(tmp_path, monkeypatch, task, label, estimator, metric):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(a=BITS[:, 0], b=BITS[:, 1]).to_csv("t.csv", index=False)
    study = {"dataset": "own", "recipe": "own", "attacks": ["loss", "lira_offline"]}
    overlay = {
        "datasets": {"own": {"kind": "table", "path": "t.csv", "label": label, "task": task}},
        "recipes": {"own": {"estimator": {"name": f"sklearn.{estimator}"}}},
        "studies": {"own": study},
        "run": ["own"],
        "seeds": [0],
    }
    assert run_study(Plan(config_of(overlay)))[metric].notna().all()


@pytest.mark.parametrize(
    ("recipe", "labels"),
    [(KernelDensity(bandwidth=0.4), None), (forest(), BITS), (Risk(), STRUCTURED)],
    ids=["outputs", "multilabel", "survival"],
)
def test_the_recipe_is_audited_without_a_hold_out(tmp_path, recipe, labels):
    summary = audit(tmp_path, fitted(recipe, (X, labels)), (X, labels), release="answers").summary
    assert (summary["basis"], summary["verdict"]) == ("recipe", "leak")
    assert passes_its_controls(summary)
