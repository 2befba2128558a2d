"""Audits of a recipe, where there is no usable hold-out, and columns that a model does not use."""

import json

import numpy as np
import pandas as pd
import pytest
from auditing import QUICK, audit, fitted, forest, noisy
from scipy.special import ndtr, ndtri
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from miaudit.attacks.folds import paired, sides
from miaudit.attacks.lira import LiraOnline
from miaudit.auditing.unused_columns import find_unused_columns
from miaudit.errors import AuditError
from miaudit.evaluation.intervals import auc_interval, tpr_interval
from miaudit.evaluation.roc import Roc

MEMBERS, NONMEMBERS = noisy()
MODEL = fitted(forest(), MEMBERS)
MANY, OTHERS = noisy(size=2_000)
GATE = {"fail_above": 0.1, "release": "answers"}


@pytest.fixture
def quick_gate(monkeypatch):
    """Keeps a gate from adding the attack that trains a scorer."""
    monkeypatch.setattr("miaudit.auditing.from_model.attack_names", lambda *_: list(QUICK))


def logistic(inputs, labels):
    return LogisticRegression().fit(inputs, labels)


def test_the_recipe_is_audited_and_the_report_says_so(tmp_path, quick_gate):
    result = audit(tmp_path, MODEL, MEMBERS, **GATE)
    summary = result.summary
    assert (summary["basis"], result.verdict, summary["gate"]["outcome"]) == (
        "recipe",
        "leak",
        "failed",
    )
    assert summary["members"] == summary["nonmembers"] == len(result.records) == 300
    assert summary["references"]["training_size"] == 262
    assert summary["train_accuracy"] > 0.95 > 0.8 > summary["test_accuracy"]
    assert sum(row["members"] for row in summary["by_class"]) == 300
    assert "estimate for the recipe" in repr(result).splitlines()[0]
    assert "estimate for the recipe" in result.report.read_text("utf-8")
    exposed = pd.read_csv(tmp_path / "out/private/most_exposed.csv")
    assert len(exposed) == 300
    assert exposed[result.attack].is_monotonic_decreasing


def test_no_attack_sees_a_fold_models_members(tmp_path, monkeypatch):
    shown, fit = [], LiraOnline.fit

    def watched(attack, rehearsal):
        scorer = fit(attack, rehearsal)
        return lambda trial: shown.append(trial) or scorer(trial)

    monkeypatch.setattr(LiraOnline, "fit", watched)
    audit(tmp_path, logistic(*MEMBERS), MEMBERS)
    hidden = [trial for trial in shown if trial.model.member is None]
    assert (len(hidden), len(shown)) == (8, 9)  # the other is the shadow model, a reference
    assert {tuple(trial.trained_on.sum(axis=1)) for trial in hidden} == {(225,) * 8}


def test_a_recipe_that_leaks_little_passes(tmp_path, quick_gate):
    assert audit(tmp_path, logistic(*MANY), MANY, **GATE).passed


@pytest.mark.parametrize(
    ("model", "members", "train"),
    [
        (fitted(forest(), MANY), MANY, logistic),
        (fitted(DecisionTreeClassifier(min_samples_leaf=30), MANY), MANY, logistic),
        (logistic(*MANY), (MANY[0], 1 - MANY[1]), None),
        (logistic(*MANY), (MANY[0] * 10, MANY[1]), None),
        (MODEL, NONMEMBERS, None),
        pytest.param(logistic(*MANY).predict_proba, MANY, None, marks=pytest.mark.slow),
    ],
    ids=["milder recipe", "other recipe", "wrong label", "wrong scale", "wrong file", "no recipe"],
)
def test_a_model_that_is_not_of_the_recipe_cannot_pass(tmp_path, quick_gate, model, members, train):
    has_recipe = train or hasattr(model, "fit")
    result = audit(tmp_path, model, members, train=train, **GATE)
    assert not result.passed
    assert result.verdict == "confounded" if has_recipe else "recipe" in result.summary["missing"]


def test_a_regressor_with_groups(tmp_path):
    frame = pd.DataFrame(MEMBERS[0]).add_prefix("x")
    labels = frame["x0"] + np.random.default_rng(0).normal(size=300)
    model = RandomForestRegressor(5, random_state=0).fit(frame, labels)
    members = frame.assign(y=labels, site=["a", "b", "c"] * 100)
    summary = audit(tmp_path, model, members, label="y", group="site").summary
    assert (summary["verdict"], summary["task"]) == ("leak", "regression")
    assert [row["members"] for row in summary["by_group"]] == [100] * 3


def test_several_labels_and_bare_outputs(tmp_path):
    inputs, labels = MEMBERS[0], np.c_[MEMBERS[1], NONMEMBERS[1]]
    model = fitted(RandomForestClassifier(5, random_state=0), (inputs, labels))
    assert audit(tmp_path, model, (inputs, labels)).verdict == "leak"

    def train(inputs, _=None):
        index = NearestNeighbors(n_neighbors=2).fit(inputs)
        return lambda rows: index.kneighbors(rows)[0].mean(axis=1)

    options = {"train": train, "task": "outputs", "attacks": ["lira_online"]}
    assert audit(tmp_path, train(inputs), inputs, **options).verdict == "leak"


def test_the_real_file_is_searched_whatever_the_recipe(tmp_path):
    model = KNeighborsClassifier(25).fit(*MEMBERS)
    options = {"train": logistic, "attacks": ["loss", "stored_rows", "combined"]}
    result = audit(tmp_path, model, MEMBERS, **options)
    assert (result.summary["stored_records"], result.summary["risk"]) == (300, "high")
    assert (result.records["stored_rows"] == 1).all()


def test_the_leaves_of_fold_models_are_read(tmp_path):
    members = MEMBERS[0][:120], MEMBERS[1][:120]
    result = audit(
        tmp_path, fitted(forest(), members), members, attacks=[*QUICK, "leaves", "combined"]
    )
    areas = result.metrics.set_index("attack")["auc"]
    assert min(areas["leaves"], areas["combined"]) > areas["lira_online"] + 0.03


def test_a_failed_blind_control_still_gives_the_estimate_within_the_budget(tmp_path, quick_gate):
    asked, sizes = [], set()

    def model(inputs):
        asked.append(len(inputs))
        return MODEL.predict_proba(inputs)

    def train(inputs, labels):
        if np.isin(inputs[:, 0], MEMBERS[0][:, 0]).all():
            sizes.add(len(inputs))
        return fitted(forest(), (inputs, labels))

    later = NONMEMBERS[0] + 1, NONMEMBERS[1]
    result = audit(tmp_path, model, MEMBERS, later, train=train, query_budget=500, **GATE)
    assert (result.verdict, result.summary["basis"], result.passed) == (
        "confounded",
        "model",
        False,
    )
    recipe = json.loads((tmp_path / "out/summary.json").read_text())["recipe"]
    assert (recipe["basis"], recipe["verdict"], recipe["gate"]) == ("recipe", "leak", None)
    assert sum(asked) <= 500
    assert sizes == {225, 262, 263}
    for text in (repr(result), result.report.read_text("utf-8")):
        assert "estimate for the recipe" in text
        assert f"{recipe['auc']:.3f}" in text


def test_bad_input_names_its_cause_and_keeps_the_report(tmp_path):
    model = logistic(*MEMBERS)
    before = audit(tmp_path, model, MEMBERS, references=0, attacks=["loss"]).report.read_bytes()
    with pytest.raises(AuditError, match="recipe needs at least 40 members, and has 30"):
        audit(tmp_path, model, (MEMBERS[0][:30], MEMBERS[1][:30]))
    with pytest.raises(AuditError, match=r"lomime .* needs --nonmembers"):
        audit(tmp_path, model, MEMBERS, attacks=["lomime"])
    with pytest.raises(AuditError, match="Give --members"):
        audit(tmp_path, model, None, NONMEMBERS)
    assert (tmp_path / "out/report.html").read_bytes() == before


def test_each_record_counts_once_on_each_side():
    inside = np.arange(9) % 3 != np.arange(3)[:, None]
    assert (paired(inside, inside) == sides(9)).all()


def test_intervals_hold_when_a_records_two_scores_are_opposed():
    """That is the worst case for records that count on both sides."""
    rng, member, held = np.random.default_rng(0), sides(1_000), []
    for _ in range(200):
        noise = rng.normal(size=1_000)
        scores = np.c_[1 + noise, -noise].ravel()
        area, rate = auc_interval(member, scores, True), tpr_interval(Roc.of(member, scores), 0.01)
        held.append(
            [area[0] <= ndtr(0.5**0.5) <= area[1], rate[0] <= ndtr(1 + ndtri(0.01)) <= rate[1]]
        )
    assert (np.mean(held, axis=0) >= 0.92).all()


def dated(pair, start):
    """The records as a frame, with a date and a row number that give away which file it is."""
    rows = start + np.arange(len(pair[1]))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows, "D")
    return pd.DataFrame(pair[0]).add_prefix("x").assign(day=days, row=rows), pair[1]


EARLY, LATE = dated(MEMBERS, 0), dated(NONMEMBERS, 300)
USED = list(EARLY[0].columns[:8])


def dropping(inputs, labels):
    steps = make_column_transformer(("passthrough", USED)), LogisticRegression()
    return make_pipeline(*steps).fit(inputs, labels)


@pytest.mark.parametrize("budget", [None, 500, 5_000])
def test_columns_that_a_model_drops_do_not_confound(tmp_path, budget):
    pipeline, asked = dropping(*EARLY), []

    def model(inputs):
        asked.append(len(inputs))
        return pipeline.predict_proba(inputs)

    summary = audit(tmp_path, model, EARLY, LATE, train=dropping, query_budget=budget).summary
    assert (summary["verdict"], summary["unused_columns"]) == ("no_leak_found", 2)
    assert sum(asked) <= (budget or np.inf)


def test_a_column_confounds_only_if_a_tree_splits_on_it(tmp_path):
    members, nonmembers = ((frame.drop(columns="day").to_numpy(), y) for frame, y in (EARLY, LATE))
    stump = fitted(DecisionTreeClassifier(max_depth=1), members)
    assert audit(tmp_path, stump, members, nonmembers).summary["controls"]["blind"]["passed"]
    result = audit(
        tmp_path, fitted(forest(), members), members, nonmembers, references=0, attacks=["loss"]
    )
    assert (result.summary["cause"], result.summary["differing"]) == ("blind", ["8"])


def test_unused_columns_are_blind_to_membership_and_reach_no_attack(tmp_path, monkeypatch):
    targets = []

    def watched(target, *others):
        targets.append(target)
        return find_unused_columns(target, *others)

    monkeypatch.setattr("miaudit.auditing.from_model.find_unused_columns", watched)
    for files in ((EARLY, LATE), (LATE, EARLY)):
        audit(tmp_path, dropping(*EARLY), *files, references=0, attacks=["loss"])
    assert [target.examples.features[1] for target in targets] == [USED, USED]
