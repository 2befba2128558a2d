"""However a regressor is given, the audit reads what the live model predicts, and retrains it."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from auditing import audit, by_row, fitted, forest, noisy
from onnxmltools.convert.common.data_types import FloatTensorType
from safetensors.torch import save_file
from serving import served
from skl2onnx import to_onnx
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn

from miaudit import AuditError
from miaudit.config.audit import AuditSettings
from miaudit.models.opening import open_model, open_target
from miaudit.store.entries import Store

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(300, 5)).astype(np.float32)
LABELS = 100 * np.exp(0.3 * INPUTS[:, 0] + 0.3 * RNG.normal(size=300))
MEMBERS, NONMEMBERS = (INPUTS[:150], LABELS[:150]), (INPUTS[150:], LABELS[150:])
FOREST = RandomForestRegressor(10, random_state=0)
ESTIMATORS = {
    "forest": FOREST,
    "pipeline": make_pipeline(StandardScaler(), Ridge()),
    "mlp": MLPRegressor(hidden_layer_sizes=8, max_iter=20, random_state=0),
    "log labels": TransformedTargetRegressor(FOREST, func=np.log1p, inverse_func=np.expm1),
    "poisson": HistGradientBoostingRegressor(loss="poisson", max_iter=5),
    "xgboost": xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
    "lightgbm": lightgbm.LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1, n_jobs=1),
}


def network():
    return nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 1))


def give(name, way, path):
    """Return what the user passes as the model, and the live model's predictions."""
    if name == "torch":
        module = network()
        save_file(module.state_dict(), path.with_suffix(".safetensors"))
        if way == "onnx":
            torch.onnx.export(module, torch.zeros(7, 5), path.with_suffix(".onnx"), dynamo=False)
        wanted = module(torch.tensor(INPUTS)).detach().numpy().ravel()
        return module if way == "live" else path.with_suffix(f".{way}"), wanted
    given = model = fitted(ESTIMATORS[name], MEMBERS)
    if way == "skops":
        skops.io.dump(model, given := path.with_suffix(".skops"))
    elif way == "onnx" and name in ("xgboost", "lightgbm"):
        types = [("X", FloatTensorType([None, 5]))]
        given = getattr(onnxmltools, f"convert_{name}")(model, initial_types=types)
    elif way == "onnx":
        given = to_onnx(model, INPUTS[:1])
    elif way in ("booster", "file", "loaded"):
        given = booster = model.get_booster() if name == "xgboost" else model.booster_
        if way != "booster":
            booster.save_model(given := path.with_suffix(".json"))
        if way == "loaded":
            (given := xgboost.XGBRegressor()).load_model(path.with_suffix(".json"))
    elif way == "function":
        given = model.predict
    return given, model.predict(INPUTS)


WITH_A_RECIPE = [
    *((name, way) for name in ESTIMATORS for way in ("live", "skops")),
    *((name, way) for name in ("xgboost", "lightgbm") for way in ("booster", "file")),
    ("xgboost", "loaded"),
]
CONVERTED = [(name, "onnx") for name in ("forest", "pipeline", "mlp", "xgboost", "lightgbm")]
NEEDING_THE_TASK = [
    ("forest", "function"),
    *(("torch", way) for way in ("live", "safetensors", "onnx")),
]


@pytest.mark.parametrize("case", WITH_A_RECIPE + CONVERTED + NEEDING_THE_TASK, ids="-".join)
def test_each_way_of_giving_a_regressor_predicts_as_the_live_model_does(tmp_path, case):
    given, wanted = give(*case, tmp_path / "m")
    settings = AuditSettings(task="regression" if case in NEEDING_THE_TASK else None)
    target = open_target(given, network, settings, None)
    assert target.task == "regression"
    np.testing.assert_allclose(target.predict(INPUTS), wanted, rtol=1e-4, atol=1e-5)
    recipe = target.training_function()
    assert (recipe is not None) == (case in WITH_A_RECIPE)
    if recipe:
        np.testing.assert_allclose(recipe.train(*MEMBERS, 9).predict(INPUTS), wanted, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "count:poisson"},
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.7},
    ],
    ids=str,
)
def test_xgboosts_file_gives_the_recipe_of_other_objectives(tmp_path, settings):
    model = xgboost.XGBRegressor(n_estimators=8, max_depth=3, learning_rate=0.1, **settings)
    model.fit(*MEMBERS).save_model(tmp_path / "m.ubj")
    reference = open_model(tmp_path / "m.ubj").training_function().train(*MEMBERS, 9)
    np.testing.assert_allclose(reference.predict(INPUTS), model.predict(INPUTS), rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(n_estimators=4, objective="reg:logistic"),
        lightgbm.LGBMRegressor(n_estimators=4, objective="cross_entropy", verbose=-1),
    ],
    ids=["xgboost", "lightgbm"],
)
def test_a_logistic_objective_regresses_on_shares_if_the_task_says_so(model):
    shares = LABELS / LABELS.max()
    target = open_target(model.fit(INPUTS, shares), None, AuditSettings(task="regression"), None)
    for each in (target, target.training_function().train(INPUTS, shares, 9)):
        np.testing.assert_allclose(each.predict(INPUTS), model.predict(INPUTS), rtol=1e-5)


@pytest.mark.parametrize(
    ("layout", "outputs"),
    [
        (lambda values: values, None),
        (lambda values: values[:, None], None),
        (lambda values: [{"prediction": each, "ms": 1.5, "id": "r"} for each in values], None),
        (lambda values: {"std": 0 * values + 0.5, "mean": values}, "mean"),
    ],
)
def test_an_endpoint_whose_first_predictions_look_like_probabilities(tmp_path, layout, outputs):
    inputs = np.arange(100.0)[:, None]
    with served(lambda rows: layout(rows[:, 0] / 70)) as server:
        settings = AuditSettings(
            endpoint=f"http://127.0.0.1:{server.server_port}",
            model_version="1",
            query_budget=100,
            batch_size=50,
            task="regression",
            outputs=outputs,
        )
        found = open_target(None, None, settings, Store(tmp_path)).predict(inputs)
    np.testing.assert_allclose(found, inputs[:, 0] / 70)


def test_a_function_with_train_is_audited_like_the_live_model(tmp_path):
    model = fitted(FOREST, MEMBERS)
    live = audit(tmp_path, model, MEMBERS, NONMEMBERS)
    assert live.verdict == "leak"

    def train(inputs, labels):
        return fitted(FOREST, (inputs, labels)).predict

    given = audit(tmp_path, model.predict, MEMBERS, NONMEMBERS, task="regression", train=train)
    np.testing.assert_allclose(by_row(given)["lira_online"], by_row(live)["lira_online"])


def test_train_gets_tensors_that_torchs_loss_takes(tmp_path):
    def train(inputs, labels):
        assert labels.dtype == inputs.dtype == torch.float32
        return network()

    files = [tuple(torch.tensor(x).float() for x in pair) for pair in (MEMBERS, NONMEMBERS)]
    result = audit(tmp_path, network(), *files, task="regression", train=train)
    assert result.summary["references"]["count"] == 4


def test_a_regressor_without_a_recipe_gets_the_closest_substitute(tmp_path):
    model = fitted(RandomForestRegressor(60, random_state=0), MEMBERS)
    summary = audit(tmp_path, to_onnx(model, INPUTS[:1]), MEMBERS, NONMEMBERS).summary
    assert summary["verdict"] == "leak"
    assert summary["references"]["recipe"] == "substitutes (random forest)"


def test_text_columns_reach_a_pipeline_inside_a_transformed_target(tmp_path):
    frame = pd.DataFrame({"x": INPUTS[:, 0], "town": RNG.choice(["Ulm", "Bonn"], 300), "y": LABELS})
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = TransformedTargetRegressor(make_pipeline(encode, FOREST), transformer=StandardScaler())
    model.fit(frame[["x", "town"]][:150], LABELS[:150])
    assert audit(tmp_path, model, frame[:150], frame[150:], label="y").verdict == "leak"


CLASSES = noisy(size=150, width=5)
CLASSIFIER = fitted(forest(), CLASSES[0])
REGRESSOR = fitted(FOREST, MEMBERS)
REGRESSION = {"task": "regression"}


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (CLASSIFIER, LABELS, REGRESSION, "is for classification, and --task is regression"),
        (to_onnx(CLASSIFIER, INPUTS[:1]), LABELS, REGRESSION, "is for classification"),
        (REGRESSOR, LABELS, {"task": "classification"}, "is for regression"),
        (CLASSIFIER.predict_proba, LABELS, REGRESSION, "2 numbers for each.*leave out --task"),
        (lambda x: np.where(x[:, 0] > 0, "a", "b"), LABELS, REGRESSION, "gives no number"),
        (lambda x: {"mean": x[:, 0], "std": x[:, 1]}, LABELS, REGRESSION, "mean, std.*--outputs"),
        (lambda x: np.log(x[:, 0]), LABELS, REGRESSION, "finite number"),
        (REGRESSOR.predict, LABELS, {}, "--task regression"),
        (REGRESSOR.predict, LABELS // 50, {}, "--task regression"),
        (REGRESSOR, np.where(LABELS > 100, "high", "low"), {}, "needs a plain number"),
        (REGRESSOR, np.where(LABELS > 200, np.nan, LABELS), {}, "needs a plain number|no label"),
        (REGRESSOR, LABELS, {"train": lambda *_: CLASSIFIER}, "--train is for classification"),
    ],
    ids=range(12),
)
def test_a_mistake_gets_a_message_that_names_it(tmp_path, model, labels, options, message):
    with pytest.raises(AuditError, match=message):
        audit(
            tmp_path, model, (INPUTS[:150], labels[:150]), (INPUTS[150:], labels[150:]), **options
        )
