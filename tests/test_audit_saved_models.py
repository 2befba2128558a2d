"""Boosters, saved weights and skops files: what they predict, and how their references train."""

import inspect
import json
import zipfile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from auditing import noisy
from opacus import GradSampleModule
from safetensors.torch import save_file, save_model
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier, kernels
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RepeatedStratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.utils import all_estimators
from torch import nn

from miaudit import AuditError
from miaudit.models.opening import open_model
from miaudit.models.skops_file import load_skops

pytestmark = pytest.mark.filterwarnings("ignore")

(INPUTS, TWO), (_, THREE) = noisy()[0], noisy(classes=3)[0]
BAGGING = {"bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.5}


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "binary", "sigmoid": 2.5, "is_unbalance": True},
        {"objective": "binary", "boosting": "rf", **BAGGING},
        {"application": "binary", "boosting": "dart", "seed": 7, "eta": 0.3, **BAGGING},
        {"objective": "xentropy", "monotone_constraints": [1] + [0] * 7},
        {"objective": "cross_entropy_lambda"},
        {"objective": "ova", "num_class": 3},
        {"objective": "multiclass", "num_class": 3, "boosting": "rf", "random_state": 0, **BAGGING},
    ],
    ids=str,
)
def test_lightgbms_recipe_trains_the_same_model_again(tmp_path, settings, is_file):
    labels = THREE if "num_class" in settings else TWO
    settings = settings | {"verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(INPUTS, labels), 6)
    booster.save_model(tmp_path / "m.txt")
    model, wanted = open_model(tmp_path / "m.txt" if is_file else booster), booster.predict(INPUTS)
    if settings.get("objective") == "cross_entropy_lambda":
        wanted = 1 / (1 + np.exp(-booster.predict(INPUTS, raw_score=True)))
    for each in (model, model.training_function().train(INPUTS, labels, 99)):
        np.testing.assert_allclose(each.predict(INPUTS).squeeze(), wanted, atol=1e-6)
        assert each.gives == "probabilities"


def boosted(settings, rounds=6):
    labels = THREE if "num_class" in settings else TWO
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.2, "nthread": 1} | settings
    return xgboost.train(settings, xgboost.DMatrix(INPUTS, labels), rounds), labels


def margins(booster):
    return booster.predict(xgboost.DMatrix(INPUTS), output_margin=True)


VECTOR_LEAVES = {
    "objective": "multi:softprob",
    "num_class": 3,
    "multi_strategy": "multi_output_tree",
}


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "reg:logistic"},
        {"scale_pos_weight": 4},
        {"num_parallel_tree": 3},
        {"booster": "dart"},
        {"objective": "multi:softmax", "num_class": 3},
        VECTOR_LEAVES,
    ],
    ids=str,
)
def test_the_recipe_in_xgboosts_file_trains_nearly_the_same_model_again(tmp_path, settings):
    booster, labels = boosted(settings)
    booster.save_model(tmp_path / "m.json")
    model = open_model(tmp_path / "m.json")
    np.testing.assert_allclose(model.predict(INPUTS).squeeze(), margins(booster), atol=1e-6)
    again = model.training_function().train(INPUTS, labels, 99).predict(INPUTS).squeeze()
    assert np.abs(again - margins(booster)).mean() < 0.02
    assert "read off the trees" in model.training_function().caveat


@pytest.mark.parametrize(
    "settings", [{"num_parallel_tree": 2}, {"booster": "dart", "rate_drop": 0.4}, VECTOR_LEAVES]
)
def test_a_live_xgboost_booster_gives_its_whole_recipe_with_its_seed(settings):
    booster, labels = boosted(settings | {"subsample": 0.5, "lambda": 7, "seed": 5})
    trainer = open_model(booster).training_function()
    again = trainer.train(INPUTS, labels, 99).predict(INPUTS).squeeze()
    np.testing.assert_allclose(again, margins(booster), atol=1e-5)
    assert not trainer.caveat


def test_darts_dropout_is_read_off_its_weights(tmp_path):
    boosted({"booster": "dart", "rate_drop": 0.3}, 40)[0].save_model(tmp_path / "m.ubj")
    recipe, _ = open_model(tmp_path / "m.ubj").training_function().identity()
    assert recipe["rate_drop"] == pytest.approx(0.3, abs=0.12)


def test_an_estimator_that_loaded_xgboosts_file_is_not_cloned_with_the_defaults(tmp_path):
    xgboost.XGBClassifier(n_estimators=5, max_depth=2).fit(INPUTS, TWO).save_model(
        tmp_path / "m.json"
    )
    (loaded := xgboost.XGBClassifier()).load_model(tmp_path / "m.json")
    recipe, rounds = open_model(loaded).training_function().identity()
    assert (recipe["max_depth"], rounds) == (2, 5)


def test_a_boosters_objective_says_whether_it_classifies():
    model = xgboost.XGBRegressor(n_estimators=2, objective="reg:logistic").fit(INPUTS, TWO)
    np.testing.assert_allclose(
        open_model(model).predict(INPUTS)[:, 0], margins(model.get_booster())
    )
    regressor = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(INPUTS, TWO)
    assert open_model(regressor).task == "regression"
    for ranker in (lightgbm.LGBMRanker(verbose=-1), xgboost.XGBRanker()):
        with pytest.raises(AuditError, match="neither a classifier nor a regressor"):
            open_model(ranker.set_params(n_estimators=2).fit(INPUTS, TWO, group=[300]))
    several = xgboost.XGBClassifier(n_estimators=2).fit(INPUTS, np.c_[TWO, TWO])
    assert open_model(several.get_booster()).task == "multilabel"


def tied():
    module = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Linear(8, 3))
    module[2].weight = module[0].weight
    return module


def under(prefix, module):
    return {prefix + name: each.clone() for name, each in module.state_dict().items()}


CHECKPOINTS = {
    "opacus.safetensors": lambda m: under("", GradSampleModule(m)),
    "nested.safetensors": lambda m: under("_orig_mod.", nn.DataParallel(GradSampleModule(m))),
    "a part.safetensors": lambda m: under("", nn.Sequential(nn.DataParallel(m[0]), *m[1:])),
    "tutorial.pt": lambda m: {"epoch": 3, "model_state_dict": under("module.", m), "loss": 0.1},
    "optimizer.pth": lambda m: {"model": under("", m), "opt": {"state": {0: torch.ones(8)}}},
    "module.pt": lambda m: {"model": m, "epoch": 3},
    "lightning.ckpt": lambda m: {"state_dict": under("net.", m) | {"loss.weight": torch.ones(3)}},
    "tied.safetensors": None,
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_weights_load_however_they_were_saved(tmp_path, name):
    module, path = tied(), tmp_path / name
    wanted = module(torch.tensor(INPUTS).float()).detach()
    if CHECKPOINTS[name] is None:
        save_model(module, path)
    else:
        (save_file if path.suffix == ".safetensors" else torch.save)(
            CHECKPOINTS[name](module), path
        )
    for network in (tied, lambda: nn.DataParallel(tied(), [])):
        found = open_model(path, network, trust_pickle=True).predict(INPUTS)
        np.testing.assert_allclose(softmax(found, 1), softmax(wanted, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (under("model.", tied()) | under("ema.", tied()), "several sets.*'ema'"),
        (under("", tied()) | {"4.weight": torch.ones(3, 3)}, "does not fit"),
        (under("", tied()[:3]), "does not fit"),
    ],
)
def test_weights_are_neither_guessed_nor_left_out(tmp_path, weights, message):
    save_file(weights, tmp_path / "m.safetensors")
    with pytest.raises(AuditError, match=message):
        open_model(tmp_path / "m.safetensors", tied)


LOGISTIC = LogisticRegression()
PLAIN = [
    GaussianProcessClassifier(2 * kernels.Matern() + kernels.WhiteKernel(), optimizer=None),
    TunedThresholdClassifierCV(LOGISTIC, cv=2, thresholds=5),
    OutputCodeClassifier(LOGISTIC, code_size=4, random_state=0),
    KNeighborsClassifier(4, p=3),
    KNeighborsClassifier(4),
    HalvingGridSearchCV(LOGISTIC, {"max_iter": range(8, 10)}, cv=2, scoring="matthews_corrcoef"),
    GridSearchCV(LOGISTIC, {"C": [1]}, cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=1)),
    CalibratedClassifierCV(
        FrozenEstimator(HistGradientBoostingClassifier(max_iter=2).fit(INPUTS, TWO))
    ),
    *(
        make_pipeline(step, LogisticRegression())
        for step in (
            SplineTransformer(),
            SparseRandomProjection(3),
            IterativeImputer(max_iter=1),
            SelectKBest(f_regression, k=3),
            FunctionTransformer(np.nan_to_num),
            make_column_transformer(
                (StandardScaler(), make_column_selector(dtype_include=np.number))
            ),
        )
    ),
]


@pytest.mark.parametrize("model", PLAIN, ids=lambda model: repr(model)[:50])
def test_a_plain_model_loads_from_skops_with_no_flag(tmp_path, model):
    inputs = pd.DataFrame(INPUTS.round()).add_prefix("x")  # rounding makes neighbours tie
    skops.io.dump(model.fit(inputs, TWO), tmp_path / "m.skops")
    found, wanted = (open_model(each).predict(inputs) for each in (tmp_path / "m.skops", model))
    np.testing.assert_allclose(found, wanted)


@pytest.mark.slow
def test_every_estimator_that_skops_can_save_loads_with_no_flag(tmp_path):
    loaded = 0
    for _, kind in all_estimators():
        try:
            model = kind(LOGISTIC) if "estimator" in inspect.signature(kind).parameters else kind()
            skops.io.dump(model.fit(np.abs(INPUTS[:60]), TWO[:60]), tmp_path / "m.skops")
        except Exception:  # it needs other arguments or data
            continue
        loaded += isinstance(load_skops(tmp_path / "m.skops", trust_all=False), kind)
    assert loaded > 150


@pytest.mark.parametrize(
    "name",
    ["numpy.load", "sklearn.metrics.pairwise.delayed", "sklearn.model_selection._split.signature"],
)
def test_a_harmless_modules_imports_are_not_trusted(tmp_path, name):
    skops.io.dump(FunctionTransformer(np.nan_to_num), tmp_path / "plain.skops")
    with zipfile.ZipFile(tmp_path / "plain.skops") as plain:
        schema = json.loads(plain.read("schema.json"))
    function = schema["content"]["content"]["func"]
    function["__module__"], _, function["__class__"] = name.rpartition(".")
    with zipfile.ZipFile(tmp_path / "m.skops", "w") as changed:
        changed.writestr("schema.json", json.dumps(schema))
    with pytest.raises(AuditError, match=f"{name}.*--trust-pickle"):
        open_model(tmp_path / "m.skops")
