"""XGBoost's and LightGBM's own models, and their own file formats."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import (
    Expectation,
    Inputs,
    Subject,
    Trainer,
    as_numbers,
    refuse_regressor,
)
from miaudit.errors import AuditError, require_extra

# Of a LightGBM file's settings, these name the run or the machine, or would make it use a network.
NOT_OF_THE_RECIPE = (
    *("seed", "num_threads", "num_iterations", "early_stopping", "categorical", "machine"),
    *("num_machines", "tree_learner", "device", "gpu", "file", "valid", "data", "config"),
    *("output", "input", "task", "save_binary", "snapshot"),
)


def load_xgboost(path: Path) -> Subject:
    require_extra("xgboost", "boosting")
    import xgboost

    try:
        return XgBooster(xgboost.Booster(model_file=bytearray(path.read_bytes())))
    except xgboost.core.XGBoostError as error:
        raise AuditError(f"{path} is no XGBoost model: {str(error).splitlines()[0]}") from error


def load_lightgbm(path: Path) -> Subject:
    require_extra("lightgbm", "boosting")
    import lightgbm

    try:
        return LightBooster(lightgbm.Booster(model_str=path.read_text("utf-8")))
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise AuditError(f"{path} is no LightGBM model: {error}") from error


def booster_categories(model: Any) -> dict[str, list[Any]]:
    if type(model).__module__.startswith("xgboost"):
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        known = booster.get_categories(export_to_arrow=True)
        if known.empty():
            return {}
        return {name: _mended(each) for name, each in known.to_arrow() if each is not None}
    booster = getattr(model, "booster_", model)
    names = [booster.feature_name()[i] for i in _light_categorical(booster)]
    return dict(zip(names, booster.pandas_categorical or (), strict=False))


def _mended(categories: pa.Array) -> list[Any]:
    """XGBoost counts a name in characters and cuts it in bytes, which garbles all but ASCII."""
    if not pa.types.is_string(categories.type):
        return categories.to_pylist()
    pieces = categories.view(pa.binary()).to_pylist()
    joined = b"".join(pieces)
    if joined.isascii():
        return categories.to_pylist()
    text, ends = joined.decode(errors="ignore"), np.cumsum([0, *map(len, pieces)])
    return [text[start:end] for start, end in pairwise(ends) if end <= len(text)]


def _light_categorical(booster: Any) -> list[int]:
    (line,) = (each for each in _light_header(booster) if each.startswith("[categorical_feature:"))
    return [int(each) for each in line.strip("[]").partition(":")[2].split(",") if each.strip()]


def _light_header(booster: Any) -> list[str]:
    return booster.model_to_string(num_iteration=1).splitlines()


class _Booster(Subject):
    def __init__(self, booster: Any, names: tuple[str, ...], width: int) -> None:
        self._booster = booster
        categories = booster_categories(booster)
        self.expects = Expectation(names, width, categories, not categories, True)

    def prepare(self, inputs: Inputs) -> Inputs:
        return inputs if self.expects.categories else as_numbers(inputs).reshape(len(inputs), -1)


class XgBooster(_Booster):
    name, gives = "XGBoost", "logits"

    def __init__(self, booster: Any) -> None:
        self._config = json.loads(booster.save_config())["learner"]
        if not self._config["objective"]["name"].startswith(("binary:", "multi:")):
            raise refuse_regressor(self.name)
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
        super().__init__(booster, tuple(booster.feature_names or ()), booster.num_features())

    def trainer(self) -> Trainer | None:
        import xgboost

        trees = json.loads(self._booster.save_raw("json"))["learner"]["gradient_booster"]
        if trees["name"] != "gbtree":
            return None
        recipe = _recipe_from_trees(trees["model"]["trees"]) | {
            "objective": self._config["objective"]["name"],
            "num_class": int(self._config["learner_model_param"]["num_class"]),
            "nthread": 1,
        }
        rounds = self._booster.num_boosted_rounds()

        def train(inputs: Inputs, labels: Array, seed: int) -> Subject:
            data = xgboost.DMatrix(self.prepare(inputs), labels, enable_categorical=True, nthread=1)
            return XgBooster(xgboost.train(recipe | {"seed": seed % 2**31}, data, rounds))

        caveat = (
            "XGBoost's own format keeps no training settings. The references' rounds, depth, "
            "learning rate and least leaf weight were read off the trees, and the rest are "
            "defaults. A skops file keeps them all."
        )
        return Trainer("XGBoost models", train, lambda: (recipe, rounds), True, caveat=caveat)

    def _ask(self, inputs: Any) -> Array:
        import xgboost

        data = xgboost.DMatrix(inputs, enable_categorical=True)
        return self._booster.predict(data, output_margin=True, validate_features=False)


def _recipe_from_trees(trees: list[dict[str, Any]]) -> dict[str, Any]:
    depth, lightest, rates = 1, np.inf, [0.3]
    for tree in trees:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        level, deep = np.array([0]), 0
        while len(level := level[left[level] >= 0]) and deep < len(left):
            level, deep = np.r_[left[level], right[level]], deep + 1
        weight, leaf = np.array(tree["sum_hessian"]), left < 0
        depth, lightest = max(depth, deep), min(lightest, weight[leaf].min())
        # A leaf's value is its gradient's share times the rate; its parent keeps the plain sum.
        own = np.array(tree["split_conditions"]) * (weight + 1)
        whole = np.array(tree["base_weights"]) * (weight + 1)
        twigs = ~leaf & leaf[left] & leaf[right] & (np.abs(whole) > 1e-3)
        rates += ((own[left] + own[right])[twigs] / whole[twigs]).tolist()
    rate = float(np.clip(np.median(rates), 1e-4, 1))
    return {"max_depth": depth, "min_child_weight": round(lightest, 2), "eta": float(f"{rate:.3g}")}


class LightBooster(_Booster):
    name, gives = "LightGBM", "logits"

    def __init__(self, booster: Any) -> None:
        if not str(booster.params.get("objective")).startswith(("binary", "multi", "softmax")):
            raise refuse_regressor(self.name)
        names = tuple(booster.feature_name())
        super().__init__(booster, () if names[0] == "Column_0" else names, len(names))

    def trainer(self) -> Trainer:
        import lightgbm

        recipe = {
            name: value
            for name, value in self._booster.params.items()
            if name == "data_sample_strategy"
            or not (name.startswith(NOT_OF_THE_RECIPE) or name.endswith(("seed", "filename")))
        } | {"num_threads": 1, "verbosity": -1}
        rounds = self._booster.best_iteration
        rounds = rounds if rounds > 0 else self._booster.current_iteration()
        categorical = _light_categorical(self._booster) or "auto"

        def train(inputs: Inputs, labels: Array, seed: int) -> Subject:
            data = lightgbm.Dataset(self.prepare(inputs), labels, categorical_feature=categorical)
            trained = LightBooster(lightgbm.train(recipe | {"seed": seed % 2**31}, data, rounds))
            trained.expects = self.expects
            return trained

        return Trainer("LightGBM models", train, lambda: (recipe, rounds, categorical), True)

    def _ask(self, inputs: Any) -> Array:
        return self._booster.predict(inputs, raw_score=True)
