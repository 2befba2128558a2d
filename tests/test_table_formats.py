"""A table gives the same records in each format, and as the data frame that was saved."""

import datetime
import gzip
import zipfile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from auditing import audit, forest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.config.data import TableFile
from miaudit.data import dataset
from miaudit.data.encoding import Encoding
from miaudit.data.tables import read_table
from miaudit.models.base import Expectation
from miaudit.models.estimator import Estimator
from miaudit.records.joining import join
from miaudit.records.sources import read_source

DAYS = pd.to_datetime(["2024-01-31", "2024-02-01", None])
# Each kind of column: its values and its type.
KINDS = {
    "none": ([None, "p", "q"], object),
    "nan": ([np.nan, "p", "q"], object),
    "bools": ([True, False], bool),
    "bools and blanks": ([True, False, np.nan], object),
    "bools and none": ([True, False, None], object),
    "whole floats": ([63.0, 41.0, 7.0], float),
    "floats": ([0.1 + 0.2, 0.3, 1e-17, np.nan], float),
    "days": (DAYS, DAYS.dtype),
    "times": (DAYS + pd.Timedelta("13:45:07"), DAYS.dtype),
    "zeros": (["01067", "1067", "007", np.nan], object),
    "decimal codes": (["250.0", "250.00", "250", "V57", "008"], object),
    "cases": (["a", "A", "a.", "b"], object),
    "markers": (["NA", "None", "?", "-", "null", "x", np.nan], object),
    "spaces": ([" Private", " State-gov", "it's", 'a, "b"'], object),
    "nullable": ([1, 20, None], "Int64"),
    "large": ([2**53 + 1, 2**53 + 2, 2**62 + 1], "int64"),
    "categorical": (["low", "mid", "high", np.nan], pd.CategoricalDtype(["mid", "low", "high"])),
}
# Only a model that lists its categories tells these from their likelier readings.
KNOWN_ONLY = {
    "days": (DAYS[:2], DAYS.dtype),  # scikit-learn cannot encode a missing date
    "times": (DAYS[:2] + pd.Timedelta("13:45:07"), DAYS.dtype),
    "digits": (["1", "2", "10"], object),
    "worded bools": (["True", "False"], object),
    "worded days": (["2024-01-31", "2024-02-01"], object),
    "dates": ([datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)], object),
    "clock": ([datetime.time(8), datetime.time(9, 30)], object),
    "singles": ([0.1, 0.7], "float32"),
}
# Excel keeps 15 digits of a number, and does not tell 63.0 from 63.
NOT_IN_EXCEL = {"floats", "large", "whole floats", "singles"}
SAVE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, sep=";"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
}


def drawn(kinds, seed, size=80):
    rng = np.random.default_rng(seed)
    columns = {
        name: pd.Series(
            np.array(list(values), object)[rng.integers(len(values), size=size)], dtype=kind
        )
        for name, (values, kind) in kinds.items()
    }
    return pd.DataFrame(columns).assign(
        x=rng.normal(size=size).round(6), y=rng.integers(2, size=size)
    )


def saved(folder, frame, suffix):
    paths = [folder / f"{name}.{suffix}" for name in "ab"]
    for path, half in zip(paths, halves(frame), strict=True):
        SAVE[suffix](half, path)
    return paths


def halves(frame):
    return frame[: len(frame) // 2], frame[len(frame) // 2 :]


def inputs_of(sources, expects=None, **options):
    settings, expects = AuditSettings(label="y", **options), expects or Expectation()
    read = {str(i): read_source(each, str(i), settings, expects) for i, each in enumerate(sources)}
    return join(read, expects).inputs


def hashes(frame):
    """What orders an audit's candidates, by column."""
    return {name: pd.util.hash_pandas_object(frame[name], index=False).tolist() for name in frame}


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("suffix", SAVE)
@pytest.mark.parametrize("knows_categories", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_a_file_gives_the_records_of_its_frame(tmp_path, suffix, knows_categories, seed):
    kinds = KINDS | KNOWN_ONLY if knows_categories else KINDS
    kinds = {n: kind for n, kind in kinds.items() if suffix != "xlsx" or n not in NOT_IN_EXCEL}
    frame, expects = drawn(kinds, seed), None
    if knows_categories:
        each = [(OneHotEncoder(sparse_output=False), [name]) for name in kinds]
        model = make_pipeline(make_column_transformer(*each, remainder="passthrough"), forest())
        expects = Estimator(model.fit(frame.drop(columns="y"), frame["y"])).expects
    files = saved(tmp_path, frame, suffix)
    expected = inputs_of(halves(frame), expects)
    assert cells(expected) == cells(frame.drop(columns="y"))
    for sources in (files, [halves(frame)[0], files[1]], [files[0], halves(frame)[1]]):
        found = inputs_of(sources, expects)
        assert cells(found) == cells(expected)
        assert hashes(found) == hashes(expected)
        if knows_categories:  # an unknown category would raise
            np.testing.assert_array_equal(model[0].transform(found), model[0].transform(frame))


NATIVE = {
    "histogram": HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
}


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_model_with_native_categories_gives_one_audit_of_file_and_frame(tmp_path, name, suffix):
    coded = {n: KINDS[n] for n in ("zeros", "cases", "markers", "categorical")}
    coded["integers"] = ([3, 1, 20, np.nan], pd.CategoricalDtype([20, 3, 1]))
    plain = {n: KINDS[n] for n in ("bools", "nullable", "whole floats")}
    frame = drawn(coded | plain, 0, 200).astype(dict.fromkeys(coded, "category"))
    frame = frame.rename(columns=lambda name: name.replace(" ", "_"))
    members = halves(frame)[0]
    model = NATIVE[name].fit(members.drop(columns="y"), members["y"])
    given, read = (
        audit(tmp_path, model, *sources, label="y", fresh=True)
        for sources in (halves(frame), saved(tmp_path, frame, suffix))
    )
    pd.testing.assert_frame_equal(given.metrics, read.metrics)
    accuracy = model.score(members.drop(columns="y"), members["y"])
    assert read.summary["train_accuracy"] == pytest.approx(accuracy)


def test_a_function_gets_dates_and_codes_from_a_file(tmp_path):
    kinds = {n: KINDS[n] for n in ("days", "zeros", "bools and blanks", "nullable", "markers")}
    frame = drawn(kinds, 0, 200)
    frame["single"] = np.random.default_rng(1).normal(size=200).astype(np.float32)

    def predict(x):
        score = (x["days"].dt.day == 31) + 1.0 * (x["zeros"] == "007") + 2 * (x["markers"] == "NA")
        return (score + x["single"] + x["x"]).to_numpy(float)

    given, read = (
        audit(tmp_path, predict, *sources, label="y", references=0, attacks=["loss"])
        for sources in (halves(frame), saved(tmp_path, frame, "csv"))
    )
    pd.testing.assert_frame_equal(given.records, read.records)


def test_codes_that_appear_late_in_a_long_file_keep_their_spelling(tmp_path):
    rows = ["10115,250.10,9007199254740993,0", "80331,428.00,1,1"] * 10_000 + ["01067,V57,,1"]
    (tmp_path / "a.csv").write_text("\n".join(["zip,diagnosis,large,y", *rows]))
    found = cells(inputs_of([tmp_path / "a.csv"]).iloc[[0, -1]])
    assert found == {
        "zip": ["10115", "01067"],
        "diagnosis": ["250.10", "V57"],
        "large": [9007199254740993, None],
    }


def test_codes_that_one_file_has_lost_the_zeros_of_are_mended(tmp_path):
    (tmp_path / "a.csv").write_text("zip,y\n01067,0\n10115,1\n")
    (tmp_path / "b.csv").write_text("zip,y\n1067,0\n80331,1\n")
    files = tmp_path / "a.csv", tmp_path / "b.csv"
    for expects in (None, Expectation(("zip",), 1, {"zip": ["01067", "10115"]})):
        assert inputs_of(files, expects)["zip"].tolist() == ["01067", "10115", "01067", "80331"]


def test_a_marker_that_numbers_use_is_a_gap_among_words_too(tmp_path):
    (tmp_path / "a.csv").write_text("age,town,y\nNA,Ulm,0\n30,NA,1\n")
    assert cells(inputs_of([tmp_path / "a.csv"])) == {"age": [None, 30], "town": ["Ulm", None]}


TABLE = pd.DataFrame(
    {
        "age": [30, 40, 50, 60],
        "pay": [1.5, np.nan, 2400.25, 3.0],
        "town": ["New York", "Bonn", "New York", "Bonn"],
        "y": ["ill", "well", "ill", "well"],
    }
)
TEXTS = {
    "spaces": TABLE.to_csv(sep=" ", index=False),
    "aligned": """A title of four words

  age      pay  town        y
   30      1.5  "New York"  ill
   40        ?  Bonn        well
   50  2400.25\t"New York"  ill\x20

   60      3.0  Bonn well
""",
    "single quotes": TABLE.to_csv(index=False, quotechar="'", quoting=1),
    "single quotes and padding": "age, pay, town, y\n30, 1.5, 'New York', ill\n40, ?, Bonn, well\n"
    "50, 2400.25, 'New York', ill\n60, 3.0, Bonn, well\n",
    "single quotes and spaces": TABLE.to_csv(sep=" ", index=False, quotechar="'", na_rep="?"),
}


def study(path, **settings):
    table = read_table(TableFile(kind="table", path=path, label="y", **settings))
    return table.inputs.tolist(), table.labels.tolist()


@pytest.fixture
def gives_the_table(tmp_path):
    TABLE.to_csv(tmp_path / "clean.csv", index=False)

    def check(path, **settings):
        assert study(path, **settings) == study(tmp_path / "clean.csv")
        assert cells(inputs_of([path], **settings)) == cells(TABLE.drop(columns="y"))

    return check


@pytest.mark.parametrize("name", TEXTS)
def test_uci_styles(tmp_path, gives_the_table, name):
    (tmp_path / "t.data").write_text(TEXTS[name])
    gives_the_table(tmp_path / "t.data")
    (tmp_path / "t.data").write_text(TEXTS[name].split("y", 1)[1].split("\n", 1)[1])
    gives_the_table(tmp_path / "t.data", columns=tuple(TABLE))


def test_a_record_that_holds_the_labels_name_is_no_header(tmp_path):
    (path := tmp_path / "t.csv").write_text("1,n\n2,y\n3,n\n4,y\n")
    assert study(path, columns=("x", "y"))[1] == [0, 1, 0, 1]
    assert inputs_of([path], columns="x,y")["x"].tolist() == [1, 2, 3, 4]


def test_an_apostrophe_is_no_quote(tmp_path):
    (tmp_path / "a.csv").write_text("word,y\n'tis,0\n'quoted',1\nboys',0\n")
    assert inputs_of([tmp_path / "a.csv"])["word"].tolist() == ["'tis", "'quoted'", "boys'"]


def test_a_blank_among_aligned_cells_is_refused(tmp_path):
    (tmp_path / "t.data").write_text(TEXTS["aligned"].replace("?", " "))
    with pytest.raises(AuditError, match="line 5 has fewer than 4 cells"):
        study(tmp_path / "t.data")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "tar.gz"])
def test_compressed_text(tmp_path, gives_the_table, suffix):
    TABLE.to_csv(path := tmp_path / f"t.csv.{suffix}", index=False)
    gives_the_table(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(AuditError, match="cannot be unpacked"):
        study(path)


def test_the_size_limit_holds_for_the_unpacked_file(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 100_000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,a\n2,b\n" * 20_000))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 200_000)
    for name in ("t.csv.gz", "t.xlsx"):
        with pytest.raises(AuditError, match=f"{name} would take"):
            study(tmp_path / name)


def test_a_workbook_gives_the_sheet_that_has_the_label(tmp_path, gives_the_table):
    def write(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
            pd.DataFrame({"note": ["Made today"], "by": ["us"]}).to_excel(book, sheet_name="Notes")
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=3, startcol=1)
                book.sheets[name]["A1"] = "Patients, by town"
        return tmp_path / "t.xlsx"

    gives_the_table(write(Train=TABLE))
    path = write(Test=TABLE[::-1], Train=TABLE)
    gives_the_table(path, sheet="train")
    with pytest.raises(AuditError, match="Set `sheet` to one of: Test, Train"):
        study(path)
    with pytest.raises(AuditError, match="nearest valid one is 'Train'"):
        study(path, sheet="Trains")
    path.write_text("x,y\n1,a\n")
    with pytest.raises(AuditError, match="not a readable Excel file"):
        study(path)


@pytest.mark.parametrize("kind", [str, datetime.date.fromisoformat])
def test_a_files_dates_take_the_type_of_the_frame_beside_it(tmp_path, kind):
    frame = pd.DataFrame({"day": [*map(kind, ["2024-01-31"] * 3 + ["2024-02-01"])], "y": 0})
    sources = halves(frame)[0], saved(tmp_path, frame, "csv")[1]
    assert inputs_of(sources)["day"].tolist() == frame["day"].tolist()
    sources[1].write_text("day,y\n01/02/2024,0\n")
    with pytest.raises(AuditError, match="dates in one source and not in another"):
        inputs_of([tmp_path / "a.csv", sources[1]])


def test_a_column_of_nothing_but_marks_is_missing_to_a_model_without_that_category(tmp_path):
    (tmp_path / "a.csv").write_text("weight,town,y\n?,Ulm,0\n?,?,1\n")
    expects = Expectation(("weight", "town"), 2, {"town": ["?", "Ulm"]})
    found = cells(inputs_of([tmp_path / "a.csv"], expects))
    assert found == {"weight": [None, None], "town": ["Ulm", "?"]}


def test_categories_that_a_file_may_have_changed_give_a_warning(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("gene,town,y\nTP53,,0\n2-Sep,Ulm,1\n")
    known = {"gene": ["SEPT2", "TP53"], "town": ["Ulm", None, np.nan]}
    inputs_of([tmp_path / "a.csv"], Expectation(("gene", "town"), 2, known))
    assert "column 'gene', such as '2-Sep'" in caplog.text
    assert "tells None from NaN in the column 'town'" in caplog.text


def test_whole_floats_survive_the_encoding_that_label_only_searches_use():
    frame = pd.DataFrame({"code": [63.0, 41.0, 7.0, 0.0, np.nan]})
    encoding = Encoding(frame, 10)
    pd.testing.assert_frame_equal(encoding.decode(encoding.encode(frame)), frame, check_exact=True)
