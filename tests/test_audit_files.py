"""An audit's files, in and out, and its cache."""

import json
import re
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
import skops.io
from auditing import audit, by_row, fitted, forest, noisy, people
from helpers import ROOT
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from miaudit import AuditError
from miaudit.cli.audit import OPTIONS
from miaudit.cli.main import main

MEMBERS, NONMEMBERS = people()
FEATURES = ["age", "pay", "town", "zip", "smoker"]
OPTIONS_FOR_PEOPLE = {"label": "outcome", "id": "person"}


def pipeline(frame=MEMBERS):
    encode = make_column_transformer((OneHotEncoder(), ["town", "zip"]), remainder="passthrough")
    return make_pipeline(encode, forest()).fit(frame[FEATURES], frame["outcome"])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return audit(folder, pipeline(), MEMBERS, NONMEMBERS, group="town", **OPTIONS_FOR_PEOPLE)


def csv(frame, **how):
    return frame.to_csv(**{"index": False} | how)


SAVED = {
    "plain.csv": csv,
    "index.csv": lambda f: csv(f, index=True),
    "excel.csv": lambda f: (
        "\ufeffExport\r\n\r\n" + csv(f, sep=";", decimal=",", lineterminator="\r\n") + ";;;\r\n"
    ),
    "tabs.tsv": lambda f: csv(f[f.columns[::-1]], sep="\t"),
    "case.csv": lambda f: (
        csv(f.drop(columns="person")).upper().replace("\n", ",x\n").replace(",x", ",Person", 1)
    ),
    "uci.data": lambda f: csv(f.assign(outcome=f["outcome"] + "."), na_rep="?").replace(",", ", "),
    "quoted.csv": lambda f: csv(f, quoting=1),
}


@pytest.mark.parametrize("name", [*SAVED, "typed.parquet"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_file_as_people_save_it_gives_the_same_scores(tmp_path, clean, name, side):
    files = [MEMBERS, NONMEMBERS]
    if name in SAVED:
        (tmp_path / name).write_bytes(SAVED[name](files[side]).encode())
    else:
        files[side].astype({"town": "category"}).to_parquet(tmp_path / name)
    files[side] = tmp_path / name
    result = audit(tmp_path, pipeline(), *files, **OPTIONS_FOR_PEOPLE)
    np.testing.assert_allclose(by_row(result)["lira_online"], by_row(clean)["lira_online"])


def test_files_without_a_header(tmp_path, clean):
    for name, frame in (("a", MEMBERS), ("b", NONMEMBERS)):
        (tmp_path / name).write_text("|a note\n" + csv(frame[[*FEATURES, "outcome"]], header=False))
    for columns in (None, [*FEATURES, "outcome"]):
        result = audit(
            tmp_path, pipeline(), tmp_path / "a", tmp_path / "b", label="outcome", columns=columns
        )
        assert result.summary["auc"] == clean.summary["auc"]


def test_numpy_files(tmp_path):
    files = noisy()
    model = fitted(forest(), files[0])
    for name, (inputs, labels) in zip("ab", files, strict=True):
        np.savez(tmp_path / name, X=inputs, y=labels)
        np.save(tmp_path / name, np.c_[inputs, labels])
    expected = pytest.approx(audit(tmp_path, model, *files).metrics["auc"][0])
    assert (
        audit(tmp_path, model, tmp_path / "a.npz", tmp_path / "b.npz").metrics["auc"][0] == expected
    )
    assert (
        audit(tmp_path, model, tmp_path / "a.npy", tmp_path / "b.npy", label="-1").metrics["auc"][0]
        == expected
    )
    np.savez(tmp_path / "a", X=files[0][0].astype(object), y=files[0][1])
    with pytest.raises(AuditError, match="pickles"):
        audit(tmp_path, model, tmp_path / "a.npz", tmp_path / "b.npz")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (csv(NONMEMBERS.drop(columns="pay")), {}, "unknown column 'pay'"),
        (csv(NONMEMBERS), {"label": "outcom"}, "nearest valid one is 'outcome'"),
        (csv(NONMEMBERS) + "Total,,99,,,,\n", {}, "Record 301 of the nonmembers has no label"),
        (csv(NONMEMBERS) + "P,4O,1,Ulm,01067,True,ill\n", {}, "row 302, column 'age'"),
        (csv(NONMEMBERS[:5]), {}, "at least 10"),
        (csv(MEMBERS), {}, "600 rows, in both files"),
        (csv(NONMEMBERS), {"label": "pay"}, "no label|regressor"),
        (csv(NONMEMBERS), {"label": None}, "--label"),
        (csv(NONMEMBERS), {"attacks": ["lira"]}, "unknown attack"),
        (csv(NONMEMBERS), {"attacks": ["kkt"]}, "kkt reads only linear"),
        (csv(NONMEMBERS), {"attacks": ["rotation_offline"]}, "--population"),
        (csv(NONMEMBERS), {"fail_above": 5}, "fail_above"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_gets_a_message_that_names_the_cause(tmp_path, text, options, message):
    (tmp_path / "b.csv").write_text(text)
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, pipeline(), MEMBERS, tmp_path / "b.csv", **OPTIONS_FOR_PEOPLE | options)


def test_a_population_trains_references_that_never_saw_a_candidate(tmp_path):
    members, (inputs, labels) = noisy(size=200, others=700)
    nonmembers, population = (inputs[:200], labels[:200]), (inputs[200:], labels[200:])
    attacks = ["lira_offline", "rotation_offline"]
    result = audit(
        tmp_path,
        fitted(forest(), members),
        members,
        nonmembers,
        population=population,
        attacks=attacks,
    )
    assert not result.metrics["online"].any()
    assert (result.metrics["auc"] > 0.7).all()


def test_only_the_private_folder_holds_ids_and_small_groups(clean):
    out = clean.report.parent
    assert {path.name for path in out.iterdir()} == {
        "report.html",
        "metrics.csv",
        "summary.json",
        "private",
    }
    shared = "".join(path.read_text() for path in out.iterdir() if path.is_file())
    assert "Bonn" in shared
    assert not re.search(r"P-\d{5}|None|" + re.escape(str(out.parent)), shared)
    assert not re.search(r"<script|src=|href=|url\(", clean.report.read_text())
    assert (out / "private").stat().st_mode & 0o077 == 0
    records = pd.read_parquet(out / "private/records.parquet")
    assert records[clean.attack].is_monotonic_decreasing
    assert (
        MEMBERS["person"].iloc[records["row"][records["member"]]].tolist()
        == records["id"][records["member"]].tolist()
    )


def test_a_group_or_class_that_is_a_person_is_not_named(tmp_path):
    files = [f.assign(person=[f"P-00{i % 3}" for i in range(300)]) for f in (MEMBERS, NONMEMBERS)]
    (tmp_path / "out/private").mkdir(0o755, parents=True)
    result = audit(
        tmp_path,
        pipeline(),
        *(f.assign(ward=f["person"]) for f in files),
        group="ward",
        **OPTIONS_FOR_PEOPLE,
    )
    out = result.report.parent
    assert "P-00" not in "".join(path.read_text() for path in out.iterdir() if path.is_file())
    assert (out / "private").stat().st_mode & 0o077 == 0


def test_markup_and_formulas_stay_text_and_the_json_is_strict(tmp_path):
    names = {"ill": "<script>alert(1)</script>", "well": "=HYPERLINK(A1)"}
    files = [
        f.assign(outcome=f["outcome"].map(names), person="@" + f["person"])
        for f in (MEMBERS[:60], NONMEMBERS[:15])
    ]
    model = pipeline(MEMBERS.assign(outcome=MEMBERS["outcome"].map(names)))
    out = audit(tmp_path, model, *files, group="outcome", **OPTIONS_FOR_PEOPLE).report.parent
    assert "&lt;script&gt;" in (page := (out / "report.html").read_text())
    assert "<script" not in page
    exposed = pd.read_csv(out / "private/most_exposed.csv")
    assert set(exposed["label"]) == {names["ill"], "'" + names["well"]}
    assert exposed["id"].str.startswith("'@").all()
    assert json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail)["verdict"]


def test_a_retrained_model_is_asked_again(tmp_path):
    members, nonmembers = noisy()
    assert audit(tmp_path, fitted(forest(), members), members, nonmembers).verdict == "leak"
    assert (
        audit(tmp_path, fitted(forest(), noisy(1)[0]), members, nonmembers).verdict == "confounded"
    )


def test_the_command_and_its_exit_status(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    skops.io.dump(pipeline(), "m.skops")
    MEMBERS.to_csv("a.csv")
    NONMEMBERS.to_csv("b.csv")

    def status(members, nonmembers, more=""):
        line = f"audit --model m.skops --label outcome --attacks loss,lira_online {more}"
        return main([*line.split(), "--members", members, "--nonmembers", nonmembers])

    assert status("a.csv", "b.csv") == 0
    assert "Leak:" in capsys.readouterr().out
    assert status("a.csv", "b.csv", "--fail-above 0.9") == 0
    assert status("a.csv", "b.csv", "--fail-above 0.01") == 3
    assert status("b.csv", "a.csv", "--fail-above 0.9") == 4
    assert status("a.csv", "c.csv") == 2
    assert "There is no file" in capsys.readouterr().err


def test_the_docs_name_every_option():
    page = "".join(path.read_text() for path in ROOT.glob("docs/audit*.md"))
    assert [
        name for section in OPTIONS.values() for name in section if f"--{name}" not in page
    ] == []


def test_the_readmes_example_runs_as_written(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "audit/summary.json").read_text())["verdict"] == "leak"
