"""Every kind of model, in memory and from its file."""

import pickle
from functools import partial

import lightgbm
import numpy as np
import pytest
import skops.io
import torch
import xgboost
from auditing import audit, by_row, fitted, forest, noisy, people
from PIL import Image
from safetensors.torch import save_file
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from miaudit import AuditError
from miaudit.models.opening import open_model

MEMBERS, NONMEMBERS = noisy(classes=3)
BINARY = noisy()
ESTIMATORS = {
    "forest": forest(),
    "tree, whose probabilities are 0 or 1": DecisionTreeClassifier(),
    "boosting": GradientBoostingClassifier(n_estimators=8, max_depth=6),
    "histogram boosting": HistGradientBoostingClassifier(max_iter=15, min_samples_leaf=3),
    "mlp": MLPClassifier(64, max_iter=100, learning_rate_init=0.03, random_state=0),
    "neighbours": KNeighborsClassifier(2),
    "svm, without probabilities": SVC(gamma=1, C=10),
    "search": GridSearchCV(forest(), {"max_depth": [12, None]}, cv=2),
    "xgboost": xgboost.XGBClassifier(n_estimators=10),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=15, min_child_samples=3, verbose=-1),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_ordinary_estimator_loads_with_no_flag_and_its_leak_is_found(tmp_path, name):
    skops.io.dump(model := fitted(ESTIMATORS[name], MEMBERS), tmp_path / "m.skops")
    result = audit(tmp_path, tmp_path / "m.skops", MEMBERS, NONMEMBERS)
    assert result.verdict == "leak"
    assert result.summary["test_accuracy"] == pytest.approx(model.score(*NONMEMBERS), abs=0.02)
    assert not result.summary["references"]["stand_in"]


def test_a_frozen_model_is_trained_anew_in_the_references(tmp_path):
    model = CalibratedClassifierCV(FrozenEstimator(fitted(forest(), MEMBERS))).fit(
        *noisy(1, classes=3)[0]
    )
    metrics = audit(tmp_path, model, MEMBERS, NONMEMBERS).metrics.set_index("attack")
    assert metrics.loc["lira_online", "auc"] > 0.75


@pytest.mark.parametrize(
    "kind", ["pipeline", "histogram", "xgboost", "lightgbm", "xgboost.json", "lightgbm.txt"]
)
def test_categories_reach_the_model_from_a_csv_as_they_did_in_training(tmp_path, kind):
    columns, files = ["age", "pay", "town", "zip", "smoker"], []
    for name, frame in zip(("a.csv", "b.csv"), people(), strict=True):
        frame.assign(town=frame["town"].str.upper()).to_csv(tmp_path / name, sep=";", decimal=",")
        files.append(tmp_path / name)
    own, held_out = (
        (frame[columns].astype({"town": "category", "zip": "category"}), frame["outcome"] == "well")
        for frame in people()
    )
    spread = (OneHotEncoder(), make_column_selector(dtype_include="category"))
    model = {
        "pipeline": make_pipeline(
            make_column_transformer(spread, remainder=SimpleImputer()), forest()
        ),
        "histogram": HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=2),
        "xgboost": xgboost.XGBClassifier(n_estimators=30, enable_categorical=True),
        "lightgbm": lightgbm.LGBMClassifier(
            n_estimators=30, min_child_samples=2, min_data_per_group=5, verbose=-1
        ),
    }[kind.partition(".")[0]].fit(*own)
    path = tmp_path / (kind if "." in kind else "m.skops")
    if "." in kind:
        getattr(model, "booster_", model).save_model(path)
    else:
        skops.io.dump(model, path)
    result = audit(tmp_path, path, *files, label="outcome", id="person")
    chances = model.predict_proba(held_out[0])[np.arange(300), held_out[1].astype(int)]
    np.testing.assert_allclose(np.exp(by_row(result)["loss"][300:]), chances, atol=0.006)
    assert result.verdict == "leak"


def test_xgboosts_recipe_is_read_off_its_trees(tmp_path):
    fitted(
        xgboost.XGBClassifier(n_estimators=7, max_depth=4, learning_rate=0.07), BINARY[0]
    ).save_model(tmp_path / "m.ubj")
    recipe, rounds = open_model(tmp_path / "m.ubj").training_function().identity()
    assert (rounds, recipe["max_depth"], recipe["eta"]) == (7, 4, 0.07)


@pytest.mark.parametrize("name", ["forest", "xgboost", "lightgbm"])
@pytest.mark.parametrize("side", [0, 1])
def test_a_class_that_one_file_and_some_references_lack(tmp_path, name, side):
    files = [(inputs, labels * 2) for inputs, labels in noisy()]
    files[side][1][0] = 1
    if name == "xgboost" and side:  # it cannot skip a class
        files = [(inputs, np.array([0, 2, 1])[labels]) for inputs, labels in files]
    assert audit(tmp_path, fitted(ESTIMATORS[name], files[0]), *files).verdict == "leak"


@pytest.mark.parametrize("references", [1, 3, 5, 7])
def test_an_odd_number_of_references(tmp_path, references):
    model = fitted(forest(), MEMBERS)
    result = audit(tmp_path, model, MEMBERS, NONMEMBERS, references=references, attacks=None)
    assert result.verdict == "leak"
    assert result.summary["references"]["count"] == max(2, references - 1)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [0.5, 1.5], [-1, 1], [1, 2]])
def test_labels_of_any_type(tmp_path, names):
    files = [(inputs, np.array(names)[labels]) for inputs, labels in BINARY]
    numbered = audit(tmp_path, fitted(forest(), BINARY[0]), *files)
    assert numbered.summary["train_accuracy"] > 0.95
    if names != [0.5, 1.5]:  # which scikit-learn refuses
        assert audit(tmp_path, fitted(forest(), files[0]), *files).summary["train_accuracy"] > 0.95


def test_a_model_that_only_predicts(tmp_path):
    model = fitted(forest(), MEMBERS)

    class Labeller:
        predict = staticmethod(model.predict)

    attacks = ["gap", "boundary", "lomime", "rotation_online"]
    result = audit(
        tmp_path,
        Labeller(),
        MEMBERS,
        NONMEMBERS,
        attacks=attacks,
        query_budget=20_000,
        train=lambda x, y: forest().fit(x, y),
    )
    metrics = result.metrics.set_index("attack")
    assert result.verdict == "leak"
    assert set(metrics["access"]) == {"labels"}
    assert (metrics["auc"] > 0.55).all()
    assert metrics["target_queries"].drop("gap").sum() <= 20_000


def network(outputs=1):
    return nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Dropout(0.01), nn.Linear(64, outputs))


def train(inputs, labels):
    inputs, labels, module = torch.as_tensor(inputs).float(), torch.as_tensor(labels), network()
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(120):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            module(inputs)[:, 0], labels.float()
        ).backward()
        optimizer.step()
    return module


def test_a_network_with_one_logit_in_memory_as_safetensors_and_as_onnx(tmp_path):
    torch.manual_seed(0)
    module = train(*BINARY[0])
    live = audit(tmp_path, module, *BINARY, train=train)
    assert (live.verdict, module.training) == ("leak", True)
    assert "understates" not in live.report.read_text()
    save_file(module.state_dict(), tmp_path / "m.safetensors")
    torch.onnx.export(module.eval(), torch.zeros(7, 8), tmp_path / "m.onnx", dynamo=False)
    for name in ("m.safetensors", "m.onnx"):
        stored = audit(
            tmp_path,
            tmp_path / name,
            *BINARY,
            train=f"{__name__}:train",
            network=f"{__name__}:network",
        )
        np.testing.assert_allclose(
            by_row(stored)["lira_online"], by_row(live)["lira_online"], atol=1e-3
        )
    with pytest.raises(AuditError, match="--network"):
        audit(tmp_path, tmp_path / "m.safetensors", *BINARY)
    with pytest.raises(AuditError, match="does not fit the network"):
        audit(tmp_path, tmp_path / "m.safetensors", *BINARY, network=partial(network, 2))


def test_without_a_recipe_the_closest_substitute_serves_and_the_page_says_so(tmp_path):
    files = [
        (inputs.astype(np.float32), np.array(["a", "b", "c"])[y])
        for inputs, y in noisy(size=150, classes=3)
    ]
    model = fitted(forest().set_params(n_estimators=60), files[0])
    result = audit(tmp_path, to_onnx(model, files[0][0]), *files)
    assert (result.verdict, result.summary["references"]["recipe"]) == (
        "leak",
        "substitutes (random forest)",
    )
    assert "understates the risk" in result.report.read_text()


def test_a_converted_pipeline_takes_named_columns(tmp_path):
    frames = [frame.drop(columns=["person", "smoker", "pay", "zip"]) for frame in people(150)]
    inputs = frames[0].drop(columns="outcome").astype({"town": object, "age": float})
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encode, forest()).fit(inputs, frames[0]["outcome"])
    result = audit(tmp_path, to_onnx(model, inputs[:1]), *frames, label="outcome", attacks=["loss"])
    own = frames[0].iloc[result.records["row"][result.records["member"]]]
    assert result.summary["train_accuracy"] == pytest.approx(
        model.score(own, own["outcome"]), abs=0.03
    )


def test_folders_of_images(tmp_path):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(120, 8, 8, 3), dtype=np.uint8)
    for i, picture in enumerate(pixels):
        path = tmp_path / ("in" if i < 60 else "held") / ("cat", "dog")[i % 2] / f"{i}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    (tmp_path / "in/cat/.DS_Store").write_text("not an image")
    inputs = (torch.tensor(pixels[:60]).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    module = nn.Sequential(nn.Flatten(), nn.Linear(192, 2, bias=False))
    module[1].weight.data = torch.linalg.lstsq(
        inputs.flatten(1), 9 * torch.eye(2).repeat(30, 1)
    ).solution.T
    result = audit(tmp_path, module, tmp_path / "in", tmp_path / "held", mean=0.5, std=0.25)
    assert (result.verdict, result.summary["train_accuracy"]) == ("leak", 1)
    assert "cat/0.PNG" in set(result.records["id"])
    assert "0.PNG" not in result.report.read_text()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: np.where(x[:, :3] > 2, np.nan, x[:, :3]), "gives NaN for"),
        (lambda x: np.where(x[:, :3] > 2, np.inf, x[:, :3]), "infinite"),
        (lambda x: x[:, 0], "regressor, add --task regression"),
        (lambda x: x[:, 99], "fails on the records"),
        (LinearRegression().fit(MEMBERS[0], MEMBERS[0][:, :2]), "one target at a time"),
        (KMeans(2).fit(MEMBERS[0]), "neither a classifier nor a regressor"),
        (forest(), "not been fitted"),
        (forest().fit(MEMBERS[0], np.array(["x", "y", "z"])[MEMBERS[1]]), "do not match"),
        (3, "no model"),
    ],
)
def test_a_bad_model_gets_a_message_and_no_report(tmp_path, model, message):
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, model, MEMBERS, NONMEMBERS)
    assert not (tmp_path / "out/report.html").exists()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["m.pkl", "m.joblib", "m.pt", "m.skops", "m.onnx", "model"])
def test_a_pickle_is_not_loaded_unasked_whatever_its_name(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(AuditError, match=r"runs whatever code.*--trust-pickle"):
        open_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_trusted_file_loads(tmp_path):
    model = make_pipeline(FunctionTransformer(sorted_rows), forest())
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(model.fit(*MEMBERS)))
    skops.io.dump(model, tmp_path / "m.skops")
    with pytest.raises(AuditError, match=r"sorted_rows.*--trust-pickle"):
        open_model(tmp_path / "m.skops")
    for name in ("m.pkl", "m.skops"):
        assert open_model(tmp_path / name, trust_pickle=True).predict(MEMBERS[0]).shape == (300, 3)


def sorted_rows(inputs):
    return np.sort(inputs)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left", 10**6), ("left", 0), ("right", 10**6), ("feature", 8), ("feature", -5)],
)
@pytest.mark.parametrize("name", ["forest", "boosting", "histogram boosting"])
def test_a_tree_that_points_outside_itself_is_refused(tmp_path, name, field, value):
    model = fitted(ESTIMATORS[name], MEMBERS)
    if name == "histogram boosting":
        model._predictors[-1][-1].nodes[field.replace("feature", "feature_idx")][0] = value
    else:
        tree = np.ravel(model.estimators_)[-1]
        tree.n_features_in_ = 99  # an ensemble does not consult it
        getattr(tree.tree_, field if field == "feature" else f"children_{field}")[0] = value
    skops.io.dump(model, tmp_path / "m.skops")
    with pytest.raises(AuditError, match="points outside"):
        open_model(tmp_path / "m.skops")


def test_a_text_pipeline(tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(900, size=8)) for _ in range(200)]
    labels = rng.choice(["spam", "ham"], 200)
    model = make_pipeline(CountVectorizer(), forest()).fit(texts[:100], labels[:100])
    files = (texts[:100], labels[:100]), (texts[100:], labels[100:])
    assert audit(tmp_path, model, *files, attacks=None).verdict == "leak"
