"""scikit-learn models to audit: classifiers on Adult and Location, and regressors on housing."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from sklearn.base import BaseEstimator
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.neural_network import MLPClassifier, MLPRegressor

from miaudit.data.catalog import CATALOG
from miaudit.data.download import fetch
from miaudit.data.published.bits import read_location

CASES = ("forest", "boosting", "mlp")
Pair = tuple[np.ndarray, np.ndarray]


def read_adult(data_dir: Path) -> Pair:
    """UCI Adult, one-hot, from `adult/adult.data`."""
    adult = pd.read_csv(data_dir / "adult/adult.data", header=None, skipinitialspace=True)
    inputs = pd.get_dummies(adult.iloc[:, :-1]).to_numpy(np.float32)
    return inputs, (adult[14] == ">50K").to_numpy(int)


def read_housing(data_dir: Path) -> Pair:
    """Californian districts, standardised, and their prices, from `housing/housing.csv`."""
    housing = pd.read_csv(data_dir / "housing/housing.csv").dropna()
    prices = housing.pop("median_house_value").to_numpy() / 1e5
    inputs = pd.get_dummies(housing).to_numpy(float)
    return (inputs - inputs.mean(axis=0)) / inputs.std(axis=0), prices


def make_case(name: str, data_dir: Path, seed: int) -> tuple[BaseEstimator, Pair, Pair]:
    """The fitted model, its members and as many non-members."""
    if name == "mlp":
        files = [fetch(each, data_dir / "location") for each in CATALOG["location"].downloads]
        location = read_location(files)
        inputs, labels, size = location.inputs.astype(np.float32), location.labels, 1_600
        model = MLPClassifier((128,), max_iter=200)
    else:
        (inputs, labels), size = read_adult(data_dir), 10_000
        boosting = HistGradientBoostingClassifier(max_iter=300, early_stopping=False)
        model = RandomForestClassifier() if name == "forest" else boosting
    return fit_case(model, inputs, labels, size, seed)


def make_regression_case(name: str, data_dir: Path, seed: int) -> tuple[BaseEstimator, Pair, Pair]:
    """The same for a regressor of 5,000 Californian districts."""
    model = {
        "forest": RandomForestRegressor(50),
        "boosting": HistGradientBoostingRegressor(max_iter=200, early_stopping=False),
        "mlp": MLPRegressor(hidden_layer_sizes=(128, 64), max_iter=150),
    }[name]
    return fit_case(model, *read_housing(data_dir), 5_000, seed)


def fit_case(
    model: BaseEstimator, inputs: np.ndarray, labels: np.ndarray, size: int, seed: int
) -> tuple[BaseEstimator, Pair, Pair]:
    """Fit the model on `size` random records, and hold out as many."""
    rows = np.random.default_rng(seed).permutation(len(inputs))
    members, nonmembers = ((inputs[own], labels[own]) for own in np.split(rows[: 2 * size], 2))
    seeds = {name: seed for name in model.get_params() if name.endswith("random_state")}
    with warnings.catch_warnings(action="ignore"):
        return model.set_params(**seeds).fit(*members), members, nonmembers


def save_case(name: str, data_dir: Path, seed: int, folder: Path) -> None:
    model, *pairs = make_case(name, data_dir, seed)
    folder.mkdir(parents=True, exist_ok=True)
    skops.io.dump(model, folder / "model.skops")
    (folder / "case.pickle").write_bytes(pickle.dumps((model, *pairs)))  # for the peer
    for file, (inputs, labels) in zip(("members.csv", "nonmembers.csv"), pairs, strict=True):
        frame = pd.DataFrame(inputs).add_prefix("x").assign(label=labels)
        frame.to_csv(folder / file, index=False, float_format="%.9g")
