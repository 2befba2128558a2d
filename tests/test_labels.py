"""Labels and known categories are exact, and are matched loosely only where that is safe."""

import numpy as np
import pandas as pd
import pytest
from auditing import audit, fitted, forest, noisy

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.config.data import TableFile
from miaudit.data.spelling import AMBIGUOUS, UNKNOWN, match
from miaudit.data.tables import read_table
from miaudit.models.base import Expectation
from miaudit.records.joining import join
from miaudit.records.labels import Labels
from miaudit.records.records import Records
from miaudit.records.sources import read_source

DISTINCT = [
    [16777216, 16777217, 16777218],
    [10**17 + 1, 10**17 + 2, 10**17 + 3],
    ["Ab", "aB", "ab"],
    ["401", "401.0", "401.00"],
    ["001", "01", "1"],
    ["-", "NA", "None"],
    ["1", "True", "true"],
]
PLAIN = {"references": 0, "attacks": ["gap"]}


def frames(names):
    return [
        pd.DataFrame(inputs).add_prefix("x").assign(y=np.array(names)[labels])
        for inputs, labels in noisy(size=90, classes=len(names))
    ]


def model_of(frame):
    return fitted(forest(), (frame.drop(columns="y"), frame["y"]))


def written(folder, tables):
    for name, frame in zip("ab", tables, strict=True):
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder / "a.csv", folder / "b.csv"


@pytest.mark.parametrize("names", DISTINCT, ids=str)
@pytest.mark.parametrize("method", [None, "predict_proba", "predict"])
def test_an_audit_keeps_classes_apart(tmp_path, names, method):
    members, nonmembers = frames(names)
    model = model_of(members)
    target = (lambda x: getattr(model, method)(x)) if method else model
    for sources in ((members, nonmembers), written(tmp_path, (members, nonmembers))):
        result = audit(tmp_path, target, *sources, label="y", **PLAIN)
        assert sorted(set(result.records["label"])) == list(map(str, names))
        accuracy = model.score(nonmembers.drop(columns="y"), nonmembers["y"])
        assert result.summary["test_accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("names", DISTINCT, ids=str)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_study_keeps_classes_apart(tmp_path, names, suffix):
    frame, path = frames(names)[0], tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix}")(path)
    table = read_table(TableFile(kind="table", path=path, label="y"))
    assert np.array(table.class_names)[table.labels].tolist() == frame["y"].astype(str).tolist()


@pytest.mark.parametrize(
    ("values", "known", "places"),
    [
        ([" ILL.", "Well"], ["ill", "well"], [0, 1]),
        (["1.0", True, "0,0", "FALSE", "01"], [0, 1], [1, 1, 0, 0, 1]),
        (["A", " a", "b."], ["a", "A", "b"], [1, 0, 2]),
        (["aB"], ["ab", "AB"], [AMBIGUOUS]),
        (["b", "B"], ["a", "A", "b"], [2, UNKNOWN]),
        ([250.0, 250.1], ["250.10", "250.00", "250.000"], [AMBIGUOUS, AMBIGUOUS]),
        (["250.1", "250.10"], ["250.1"], [0, UNKNOWN]),
        ([1067], ["01067"], [0]),
        (["1,000"], [1, 1000], [UNKNOWN]),
        ([str(10**17 + 1)], [10**17], [UNKNOWN]),
        (["0.1"], np.float32([0.1]), [0]),
        (["2024-01-31"], np.array(["2024-01-31"], "M8[ns]"), [0]),
    ],
)
def test_matching(values, known, places):
    assert match(values, known).tolist() == places


RESPELT = {
    "full stop": (["ill", "well"], lambda y: y + "."),
    "capitals": (["ill", "well"], lambda y: " " + y.str.upper()),
    "some capitals": (["ill", "well"], lambda y: y.where(y.index % 3 > 0, y.str.title())),
    "floats": ([3, 10], lambda y: y.astype(float)),
    "booleans": ([0, 1], lambda y: y.astype(bool)),
}


@pytest.mark.parametrize("name", RESPELT)
@pytest.mark.parametrize("method", [None, "predict_proba", "predict"])
def test_other_spellings_of_the_labels_give_the_clean_result(tmp_path, name, method):
    names, respell = RESPELT[name]
    members, nonmembers = frames(names)
    model = model_of(members)
    target = (lambda x: getattr(model, method)(x)) if method else model
    files = written(tmp_path, (members, nonmembers.assign(y=respell(nonmembers["y"]))))
    clean, other = (
        audit(tmp_path, target, *sources, label="y", **PLAIN).summary
        for sources in ((members, nonmembers), files)
    )
    assert (other["test_accuracy"], len(other["by_class"])) == (clean["test_accuracy"], 2)


def test_the_models_classes_settle_the_spelling_before_records_are_compared():
    sources = {"members": ["Ill", "ill", "well", "well"], "nonmembers": ["ILL", "well."]}
    records = {n: Records.of(np.zeros((len(y), 1)), np.array(y)) for n, y in sources.items()}
    labels = Labels.of(join(records, Expectation()), np.array(["ill", "well"]))
    assert (labels.names, labels.codes.tolist()) == (["ill", "well"], [0, 0, 1, 1, 0, 1])


@pytest.mark.parametrize("names", [["ill", "well"], [0, 1]], ids=str)
@pytest.mark.parametrize("marker", [None, "NA", "?"])
def test_a_missing_label_is_refused(tmp_path, names, marker):
    members, nonmembers = frames(names)
    model = model_of(members)
    nonmembers["y"] = nonmembers["y"].astype(object).where(nonmembers.index > 2, marker)
    files = written(tmp_path, (members, nonmembers))
    for target in (model, lambda x: model.predict_proba(x), lambda x: model.predict(x)):
        with pytest.raises(AuditError, match="no label"):
            audit(tmp_path, target, *files, label="y", **PLAIN)
    with pytest.raises(AuditError, match="row 2 has no label"):
        read_table(TableFile(kind="table", path=files[1], label="y"))


def test_studies_and_audits_read_a_regression_label_as_they_read_features(tmp_path):
    (path := tmp_path / "t.csv").write_text("x;y\n0,5;1.200 €\n1,5;2.400,5 €\n2,5;-3 €\n")
    settings, expected = AuditSettings(label="y", task="regression"), np.array([1200, 2400.5, -3])
    records = join({"members": read_source(path, "", settings, Expectation())}, Expectation())
    labels = Labels.of_numbers(records)
    assert np.array(labels.keys, float)[labels.codes].tolist() == expected.tolist()
    table = read_table(TableFile(kind="table", path=path, label="y", task="regression"))
    np.testing.assert_allclose(table.labels, (expected - expected.mean()) / expected.std())


def test_a_label_that_could_be_either_class_is_refused(tmp_path):
    members, nonmembers = frames(["AB", "ab"])
    nonmembers.loc[0, "y"] = "Ab"
    with pytest.raises(AuditError, match="'Ab' resembles"):
        audit(tmp_path, model_of(members), members, nonmembers, label="y", **PLAIN)
