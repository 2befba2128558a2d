"""Audits and studies whose unit is the person."""

import re

import numpy as np
import pandas as pd
import pytest
from auditing import audit, by_row, fitted, forest
from helpers import plan_of, specs_of, tiny
from lightgbm import LGBMClassifier
from serving import served
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from miaudit import AuditError
from miaudit.data.membership import load_membership
from miaudit.data.splits import load_split
from miaudit.evaluation.summary import load_summary
from miaudit.pipeline.direct import run
from miaudit.specs import ModelSpec, VerdictSpec
from miaudit.training.roles import training_rows

FEATURES = ["a", "b", "c", "d"]
OPTIONS = {"label": "y", "person": "patient"}


def visits(seed=0, people=240, most=6):
    """A table in which each patient's visits have nearly the same values, and mostly one label."""
    rng = np.random.default_rng(seed)
    who = np.arange(people).repeat(rng.integers(1, most + 1, people))
    inputs = rng.normal(size=(people, 4))[who] + 0.3 * rng.normal(size=(len(who), 4))
    risk = inputs[:, 0] + 1.5 * rng.normal(size=people)[who] + 0.5 * rng.normal(size=len(who))
    table = pd.DataFrame(inputs, columns=FEATURES)
    return table.assign(y=(risk > 0).astype(int), risk=risk, patient=who + 70_000)


def by_patient(table):
    """The patients with the lower ids, and the others."""
    is_early = table["patient"] < table["patient"].unique().mean()
    return table[is_early], table[~is_early]


def trained(members, model=None, label="y"):
    return fitted(forest() if model is None else model, (members[FEATURES], members[label]))


MEMBERS, NONMEMBERS = by_patient(visits())
MODEL = trained(MEMBERS)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    return audit(folder, MODEL, MEMBERS, NONMEMBERS, **OPTIONS)


def test_a_split_by_patient_is_a_leak_counted_in_people(result):
    summary = result.summary
    assert (summary["verdict"], summary["unit"]) == ("leak", "person")
    assert (summary["members"], summary["nonmembers"]) == (120, 120)
    assert summary["member_records"] == len(MEMBERS)
    assert sum(row["members"] for row in summary["by_class"]) == 120
    assert all(control["passed"] for control in summary["controls"].values())
    for text in (repr(result), result.report.read_text()):
        assert "Of all 120 people in the training set" in text


def test_private_files_have_the_people_and_their_records_and_no_other_file_has_an_id(result):
    out = result.report.parent
    people = pd.read_parquet(out / "private/people.parquet")
    assert people[result.attack].is_monotonic_decreasing
    sizes = result.records.groupby("person").size()
    assert people.set_index("person")["records"].sort_index().tolist() == sizes.tolist()
    assert result.records["loss"].nunique() > 1
    assert set(pd.read_csv(out / "private/most_exposed.csv")["person"]) == set(MEMBERS["patient"])
    shared = "".join(path.read_text() for path in out.iterdir() if path.is_file())
    assert not re.search(r"(?<![\w.])70[012]\d\d\b", shared)


def test_scores_depend_neither_on_the_ids_nor_on_which_file_a_person_is_in(tmp_path, result):
    renamed = [
        f.assign(patient=[f"P{99_999 - i}" for i in f["patient"]]) for f in (MEMBERS, NONMEMBERS)
    ]
    # Two people with equally many visits change sides, so the training size stays.
    one, other = (f.groupby("patient").filter(lambda v: len(v) == 2)[:2] for f in renamed)
    files = [
        pd.concat([f.drop(a.index), b])
        for f, a, b in zip(renamed, (one, other), (other, one), strict=True)
    ]
    again = audit(tmp_path, MODEL, *files, **OPTIONS)
    assert again.people["lira_online"].tolist() == result.people["lira_online"].tolist()


def test_an_id_that_repeats_is_a_person_and_a_row_number_is_not(tmp_path, result):
    by_id = audit(tmp_path, MODEL, MEMBERS, NONMEMBERS, label="y", id="patient")
    assert (by_id.summary["unit"], by_id.summary["auc"]) == ("person", result.summary["auc"])
    files = [f.assign(n=[f"row-{i}" for i in range(len(f))]) for f in (MEMBERS, NONMEMBERS)]
    files[0] = pd.concat([files[0], files[0][:5]])  # copies of a record keep its id
    numbered = audit(tmp_path, MODEL, *files, label="y", id="n", references=0, attacks=["loss"])
    assert (numbered.summary["unit"], numbered.people) == ("record", None)
    assert "row numbers" in repr(numbered)
    assert not (tmp_path / "out/private/people.parquet").exists()


def test_a_person_column_that_the_model_takes_is_no_feature_of_the_blind_control(tmp_path):
    model = forest().fit(MEMBERS[[*FEATURES, "patient"]], MEMBERS["y"])
    summary = audit(tmp_path, model, MEMBERS, NONMEMBERS, **OPTIONS).summary
    assert summary["controls"]["blind"]["passed"]


def test_more_records_for_each_member_fake_no_leak(tmp_path):
    unrelated = trained(visits(1))
    summary = audit(
        tmp_path, unrelated, MEMBERS, NONMEMBERS.groupby("patient").head(2), **OPTIONS
    ).summary
    assert (summary["verdict"], summary["cause"]) == ("confounded", "blind")
    assert summary["differing"][0] == "the number of records a person"


def test_references_train_on_whole_people_of_the_candidates_and_of_the_population(tmp_path):
    table, seen = visits(people=480), []
    (members, nonmembers), population = by_patient(by_patient(table)[0]), by_patient(table)[1]

    def train(inputs, labels):
        seen.append(table[table["a"].isin(inputs["a"])]["patient"].value_counts())
        return forest().fit(inputs, labels)

    further = pd.concat([population, members[:20].assign(a=9.0)])
    options = {"population": further, "train": train, "attacks": ["lira_online", "lira_offline"]}
    audit(tmp_path, trained(members), members, nonmembers, **options, **OPTIONS)
    sizes = table["patient"].value_counts()
    assert seen
    assert all(counts.equals(sizes[counts.index]) for counts in seen)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="patient"), "unknown column 'patient'"),
        (lambda f: f.assign(patient=f["patient"].where(f["a"] < 2)), "has no person in 'patient'"),
        (lambda f: f.assign(patient=f["patient"] % 3), "has 120 and 3, counted in people"),
    ],
)
def test_a_bad_person_column_is_named(tmp_path, change, message):
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, MODEL, MEMBERS, change(NONMEMBERS), **OPTIONS)


def test_the_attacks_on_a_file_score_people(tmp_path):
    attacks = ["loss", "leaves", "stored_rows", "combined"]
    booster = trained(MEMBERS, LGBMClassifier(n_estimators=15, verbose=-1))
    trees = audit(tmp_path, booster, MEMBERS, NONMEMBERS, attacks=attacks, **OPTIONS)
    assert (trees.attack, trees.summary["members"]) == ("combined", 120)
    assert trees.summary["auc"] > 0.95
    assert by_row(trees)[attacks].notna().all(axis=None)
    neighbours = trained(MEMBERS, KNeighborsClassifier())
    stored = audit(tmp_path, neighbours, MEMBERS, NONMEMBERS, attacks=["stored_rows"], **OPTIONS)
    assert (stored.summary["auc"], stored.summary["stored_records"]) == (1, len(MEMBERS))
    assert f"{len(MEMBERS)} of the {len(MEMBERS)} training records" in repr(stored)


def test_people_on_both_sides_get_the_risk_from_the_recipe(tmp_path):
    members, others = MEMBERS[::2], MEMBERS[1::2]
    options = {"attacks": ["loss"], "fail_above": 0.5, "references": 0, **OPTIONS}
    result = audit(tmp_path, model := trained(members), members, others, **options)
    summary = result.summary
    assert (summary["verdict"], summary["basis"], summary["unit"]) == ("leak", "recipe", "person")
    assert summary["members"] == members["patient"].nunique()
    assert "The same people are on both sides" in repr(result)
    assert "The same people are on both sides" in result.report.read_text()
    alone = audit(tmp_path, model, members, **options)
    assert (alone.summary["unit"], alone.summary["members"]) == ("person", summary["members"])
    assert alone.summary["auc"] == pytest.approx(summary["auc"], abs=0.1)


def test_one_person_in_both_files_is_set_aside_however_the_id_is_spelt(tmp_path):
    again = MEMBERS[:1].assign(a=9.0, patient="070000.0")
    files = MEMBERS, pd.concat([NONMEMBERS, again])
    result = audit(tmp_path, MODEL, *files, attacks=["loss"], references=0, **OPTIONS)
    assert (result.summary["basis"], result.summary["members"]) == ("model", 119)
    assert "Both files have records of 1 of the 121 people" in repr(result)


def test_a_regressor_is_audited_by_person(tmp_path):
    model = trained(MEMBERS, RandomForestRegressor(12), "risk")
    summary = audit(tmp_path, model, MEMBERS, NONMEMBERS, **OPTIONS | {"label": "risk"}).summary
    assert (summary["verdict"], summary["members"]) == ("leak", 120)


def test_a_query_budget_takes_whole_people(tmp_path):
    files = [f[[*FEATURES, "y", "patient"]] for f in (MEMBERS, NONMEMBERS)]
    with served(MODEL.predict_proba) as server:
        endpoint = {"endpoint": f"http://127.0.0.1:{server.server_port}", "model_version": "1"}
        endpoint |= {"query_budget": 400, "train": lambda x, y: forest().fit(x, y)}
        result = audit(tmp_path, None, *files, **endpoint, **OPTIONS)
    assert result.verdict == "leak"
    assert 394 < server.rows <= 400
    sizes = pd.concat(files)["patient"].value_counts()
    assert result.people["records"].tolist() == sizes[result.people["person"]].tolist()


def test_score_tables_with_a_person_column(tmp_path):
    table = visits()

    def write(name, member):
        probabilities = list(trained(table[member]).predict_proba(table[FEATURES]))
        columns = {"record": table.index, "person": table["patient"], "label": table["y"]}
        frame = pd.DataFrame(columns | {"member": member, "probabilities": probabilities})
        frame.to_parquet(path := tmp_path / f"{name}.parquet")
        return path

    target = write("target", table["patient"] < 70_120)
    halves = [table["patient"] // step % 2 == side for step in (1, 2) for side in (0, 1)]
    references = [write(i, half) for i, half in enumerate(halves)]
    summary = audit(tmp_path, scores=target, reference_scores=references).summary
    assert (summary["verdict"], summary["unit"], summary["members"]) == ("leak", "person", 120)
    rows = {"scores": write("rows", table.index % 2 == 0), "attacks": ["loss"]}
    assert "The audit is by record" in repr(audit(tmp_path, **rows))
    with pytest.raises(AuditError, match="as after a split by row"):
        audit(tmp_path, person="person", **rows)


def test_a_study_keeps_each_person_in_one_pool_and_on_one_side(tmp_path):
    table = visits(people=600).drop(columns="risk").sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "visits.csv", index=False)
    data = {"kind": "table", "path": tmp_path / "visits.csv", **OPTIONS}
    attacks = ["loss", "rmia", "lira_online"]
    overlay = tiny(
        {"datasets": {"v": data}},
        dataset="v",
        attacks=attacks,
        split={"size": 300, "share_known": 0.9},
    )
    estimator = {"name": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 3}}
    overlay["studies"]["s"]["recipe"] = {"estimator": estimator}
    metrics = run(plan := plan_of(tmp_path, overlay))
    (verdict,) = specs_of(plan, VerdictSpec)
    split, who = load_split(plan.store, verdict.split), table["patient"].to_numpy()
    for spec in specs_of(plan, ModelSpec):
        rows = training_rows(plan.store, split, spec)
        assert np.isin(who, who[rows]).sum() == len(rows), spec.role
    assert sum(len(set(who[rows])) for rows in split.pools.values()) == len(
        set(who[np.concatenate(list(split.pools.values()))])
    )
    members = who[split.pools["candidates"][load_membership(plan.store, verdict.split)]]
    assert (metrics["members"] == len(set(members))).all()
    assert (metrics["features"] == len(FEATURES)).all()
    summary = load_summary(plan.store, verdict.key)
    assert (summary["unit"], summary["verdict"]) == ("person", "leak")


@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_null_audits_of_clustered_rows_raise_few_alarms(tmp_path, count):
    """The model trained on other people."""
    leaks = unlike = 0
    for seed in range(count):
        model = trained(visits(1_000 + seed, 100), DecisionTreeClassifier(max_depth=4))
        files = by_patient(visits(seed, 200, most=10))
        summary = audit(tmp_path, model, *files, seed=seed, **OPTIONS).summary
        leaks += summary["verdict"] == "leak"
        unlike += not summary["controls"]["blind"]["passed"]
    print(f"Of {count} audits, {leaks} say leak and {unlike} fail the blind control")
    assert max(leaks, unlike) <= 0.04 * count
