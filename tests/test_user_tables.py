import numpy as np
import pandas as pd
import pytest
from helpers import plan_of, tiny

from miaudit.config.data import TableFile
from miaudit.data import dataset
from miaudit.data.tables import read_table
from miaudit.errors import AuditError
from miaudit.pipeline.direct import run

CLEAN = """age,pay,town,smoker,outcome
30,1200.5,Köln,true,ill
40,,Bonn,false,well
50,2400.25,Köln,true,ill
60,3600.75,Bonn,false,well
"""
LINES = CLEAN.splitlines()


def read(tmp_path, text, encoding="utf-8", **settings):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(TableFile(**{"kind": "table", "path": path, "label": "outcome"} | settings))


def assert_same(first, second):
    np.testing.assert_array_equal(first.inputs, second.inputs)
    np.testing.assert_array_equal(first.labels, second.labels)


def test_numbers_are_standardised_bits_kept_and_categories_spread(tmp_path):
    table = read(tmp_path, CLEAN)
    age = (np.array([30, 40, 50, 60]) - 45) / np.sqrt(125)
    pay = np.array([-1200, 0, -0.25, 1200.25]) / np.std([1200.5, 2400.25, 3600.75])
    missing, bonn, koeln, smoker = [0, 1, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0], [1, 0, 1, 0]
    np.testing.assert_allclose(table.inputs.T, [age, pay, smoker, missing, bonn, koeln], atol=1e-6)
    assert (table.labels.tolist(), table.class_names) == ([0, 1, 0, 1], ("ill", "well"))


VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Outcome, by town\nexported today\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("ill\n", "ill\n\n,,,,\n"),
    "letter case": CLEAN.upper().replace("KÖLN", "köln", 1).replace("WELL", "Well", 1),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the rows only": "\n".join([LINES[0], *(f"{r}," for r in LINES[1:])]),
    "saved index": "\n".join(f"{i or ''},{line}" for i, line in enumerate(LINES)),
    "repeated header": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "question mark": CLEAN.replace(",,", ",?,"),
    "thousands": CLEAN.replace("1200.5", '"$1,200.50"'),
    "full stop": CLEAN.replace("well", "well.", 1),
    "column order": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "No"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, name):
    assert_same(read(tmp_path, VARIANTS[name]), read(tmp_path, CLEAN))


def test_parquet_reads_like_csv(tmp_path):
    clean = read(tmp_path, CLEAN)
    frame = pd.read_csv(tmp_path / "table.csv").astype({"town": "category"})
    frame.set_axis([9, 7, 5, 1]).to_parquet(tmp_path / "table.parquet")
    file = TableFile(kind="table", path=tmp_path / "table.parquet", label="Outcome")
    assert_same(read_table(file), clean)


def test_settings_name_what_the_file_cannot(tmp_path):
    clean = read(tmp_path, CLEAN)
    assert_same(
        read(tmp_path, "\n".join(["|a note", *LINES[1:]]), columns=LINES[0].split(",")), clean
    )
    with_ids = "\n".join(f"{f'p{i}' if i else 'id'},{line}" for i, line in enumerate(LINES))
    assert_same(read(tmp_path, with_ids, drop=["ID"]), clean)
    path = tmp_path / "table.csv"
    path.write_bytes(CLEAN.encode("cp1252"))
    assert_same(
        read_table(TableFile(kind="table", path=path, label="outcome", encoding="cp1252")), clean
    )
    codes = "zip,outcome\n10,a\n20,b\n10,a\n20,b\n"
    assert read(tmp_path, codes, categorical=["zip"]).inputs.tolist() == [[1, 0], [0, 1]] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns"),
        (LINES[0], "no records"),
        (CLEAN.replace("outcome", "outcomes"), "nearest valid one is 'outcomes'"),
        ("\n".join(LINES[1:]), "no header"),
        (CLEAN.replace("age", "town"), "'town'"),
        (CLEAN.replace("50,", "5O,"), "row 4, column 'age': '5o' is not a number"),
        ("Title\n" + CLEAN + "Total,7201.5,,,\n", "row 7"),
        ("Title\n" + CLEAN.replace("Bonn,false", "Bonn,DE,false", 1), "line 4"),
        (CLEAN.replace("Köln", "Ulm", 1).replace("Bonn", "Hof", 1), "'town' has 4 different"),
        (CLEAN.replace("well", "ill"), "1 different values"),
        ("x,outcome\n1,0.1\n2,0.2\n3,0.3\n4,0.4\n", "not classes"),
        ("x;outcome\n1.200;a\n2;b\n3;a\n4;b\n", "'1.200' can be read in two ways"),
        (CLEAN.replace("30,", "1e999,"), "infinite"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(AuditError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(AuditError, match="set `encoding`"):
        read(tmp_path, CLEAN, "cp1252")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 100)
    with pytest.raises(AuditError, match="the limit is"):
        read(tmp_path, CLEAN)


def test_a_users_table_runs_end_to_end(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(50, 20, (600, 30))).add_prefix("x")
    frame["outcome"] = np.where(frame["x0"] + rng.normal(0, 20, 600) > 50, "=high", "<b>low")
    frame.to_csv(tmp_path / "mine.csv", sep=";", decimal=",")
    mine = {"kind": "table", "path": tmp_path / "mine.csv", "label": "outcome"}
    overlay = tiny({"datasets": {"mine": mine}}, dataset="mine", recipe={"epochs": 30})
    row = run(plan_of(tmp_path, overlay)).iloc[1]
    assert row["test_accuracy"] > 0.55
    assert row["auc"] > 0.6
