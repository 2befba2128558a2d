"""XGBoost's and LightGBM's own models, and their own file formats."""

import json
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs, as_numbers
from miaudit.errors import AuditError, require_extra
from miaudit.models.base import (
    Expectation,
    Model,
    TrainingFunction,
    refuse_regressor,
    refuse_several_outputs,
)
from miaudit.models.named_outputs import Outputs

# Of a LightGBM file's settings, these name the run or the machine, or would make it use a network.
NOT_OF_THE_RECIPE = (
    *("num_threads", "num_iterations", "early_stopping", "categorical", "machine"),
    *("num_machines", "tree_learner", "device", "gpu", "file", "valid", "data", "config"),
    *("output", "input", "task", "save_binary", "snapshot"),
)
PARTLY_KNOWN = (
    "XGBoost's own format keeps few training settings. The references' rounds, depth, learning "
    "rate and least leaf weight were read off the trees, and the rest are defaults. A skops file "
    "keeps them all."
)


def load_xgboost(path: Path) -> Model:
    require_extra("xgboost", "boosting")
    import xgboost

    try:
        return XgBooster(xgboost.Booster(model_file=bytearray(path.read_bytes())))
    except xgboost.core.XGBoostError as error:
        raise AuditError(f"{path} is no XGBoost model: {str(error).splitlines()[0]}") from error


def load_lightgbm(path: Path) -> Model:
    require_extra("lightgbm", "boosting")
    import lightgbm

    try:
        return LightBooster(lightgbm.Booster(model_str=path.read_text("utf-8")))
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise AuditError(f"{path} is no LightGBM model: {error}") from error


def bare_booster(estimator: Any) -> Any:
    """The booster of an estimator whose own settings do not describe a classifier, or None."""
    settings = vars(estimator)
    is_classifier = hasattr(estimator, "predict_proba")
    # XGBoost's `load_model` sets the first two of these, and leaves the others unset.
    names = ("booster", "base_score", "n_estimators", "max_depth", "learning_rate")
    was_loaded = [settings.get(name) is None for name in names] == [False, False, True, True, True]
    return settings.get("_Booster") if was_loaded or not is_classifier else None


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
    line = next((x for x in _light_header(booster) if x.startswith("[categorical_feature:")), "")
    return [int(each) for each in line.strip("[]").partition(":")[2].split(",") if each.strip()]


def _light_header(booster: Any) -> list[str]:
    return booster.model_to_string(num_iteration=1).splitlines()


class _Booster(Model):
    takes_sparse = True

    def __init__(self, booster: Any, names: tuple[str, ...], width: int) -> None:
        self._booster = booster
        categories = booster_categories(booster)
        self.expects = Expectation(names, width, categories, not categories, True)

    def prepare(self, inputs: Inputs) -> Inputs:
        # To XGBoost, a value that a sparse matrix leaves out is missing, and not 0.
        if self.expects.categories or issparse(inputs):
            return inputs
        return as_numbers(inputs).reshape(len(inputs), -1)


class XgBooster(_Booster):
    name, gives = "XGBoost", "logits"

    def __init__(self, booster: Any) -> None:
        config = json.loads(booster.save_config())["learner"]
        if not config["objective"]["name"].startswith(("binary:", "multi:", "reg:logistic")):
            raise refuse_regressor(self.name)
        if int(config["learner_model_param"].get("num_target", 1)) > 1:
            raise refuse_several_outputs(self.name)
        self.native = booster  # a slice of its rounds loses the training settings
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
        super().__init__(booster, tuple(booster.feature_names or ()), booster.num_features())

    def training_function(self) -> TrainingFunction | None:
        import xgboost

        from miaudit.models.xgboost_recipe import recipe_of

        (recipe, is_whole), rounds = recipe_of(self.native), self._booster.num_boosted_rounds()
        if recipe is None:
            return None

        def train(inputs: Inputs, labels: Array, seed: int) -> Model:
            data = xgboost.DMatrix(self.prepare(inputs), labels, enable_categorical=True, nthread=1)
            return XgBooster(xgboost.train({"seed": seed % 2**31} | recipe, data, rounds))

        caveat = "" if is_whole else PARTLY_KNOWN
        return TrainingFunction(
            "XGBoost models", train, lambda: (recipe, rounds), True, caveat=caveat
        )

    def _outputs(self, inputs: Any) -> Outputs:
        import xgboost

        data = xgboost.DMatrix(inputs, enable_categorical=True)
        return {"scores": self._booster.predict(data, output_margin=True, validate_features=False)}


class LightBooster(_Booster):
    name = "LightGBM"

    def __init__(self, booster: Any) -> None:
        self.native = booster
        lines = (line.partition("=") for line in _light_header(booster))
        objective = next((value for name, _, value in lines if name == "objective"), "custom")
        self._objective = objective.partition(" ")[0]
        if not self._objective.startswith(("binary", "multiclass", "cross_entropy", "custom")):
            raise refuse_regressor(self.name)
        # LightGBM does not know the link of a custom objective, and gives its raw scores.
        self.gives = "logits" if self._objective == "custom" else "probabilities"
        names = tuple(booster.feature_name())
        super().__init__(booster, () if names[0] == "Column_0" else names, len(names))

    def training_function(self) -> TrainingFunction | None:
        import lightgbm

        with TemporaryDirectory() as folder:  # before 4.7, only a file's settings are parsed
            path = Path(folder) / "model.txt"
            path.write_bytes("\n".join([*_light_header(self._booster), ""]).encode())
            settings = lightgbm.Booster(model_file=path).params
        if self._objective == "custom" or not settings:
            return None
        # The seeds stay: LightGBM's are fixed even by default, and decide which features it draws.
        recipe = {
            name: value
            for name, value in settings.items()
            if name in ("data_sample_strategy", "data_random_seed")
            or not (name.startswith(NOT_OF_THE_RECIPE) or name.endswith("filename"))
        } | {"num_threads": 1, "verbosity": -1}
        rounds = self._booster.best_iteration
        rounds = rounds if rounds > 0 else self._booster.current_iteration()
        categorical = _light_categorical(self._booster) or "auto"

        def train(inputs: Inputs, labels: Array, seed: int) -> Model:
            data = lightgbm.Dataset(self.prepare(inputs), labels, categorical_feature=categorical)
            trained = LightBooster(lightgbm.train(recipe, data, rounds))
            trained.expects = self.expects
            return trained

        return TrainingFunction(
            "LightGBM models", train, lambda: (recipe, rounds, categorical), True
        )

    def _outputs(self, inputs: Any) -> Outputs:
        # Raw scores would miss `sigmoid`, one-vs-all's link and a forest's averaging.
        scores = self._booster.predict(inputs)
        is_intensity = self._objective == "cross_entropy_lambda"
        return {"scores": -np.expm1(-scores) if is_intensity else scores}
