"""XGBoost's boosters and model files."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xgboost

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs
from miaudit.errors import AuditError
from miaudit.models.base import SEVERAL_TARGETS, UNKNOWN_TASK, FileOptions, Model, TrainingFunction
from miaudit.models.boosters import Booster
from miaudit.models.xgboost_recipe import recipe_of

PARTLY_KNOWN = (
    "XGBoost's own format keeps few training settings. The references' rounds, depth, learning "
    "rate and least leaf weight were read off the trees, and the rest are defaults. A skops file "
    "keeps them all."
)


class XgBooster(Booster):
    name = "XGBoost"
    gives = "logits"

    def __init__(self, native: xgboost.Booster) -> None:
        config = json.loads(native.save_config())["learner"]
        objective = config["objective"]["name"]
        if objective.startswith(("binary:", "multi:")):
            self.task = "classification"
        elif not objective.startswith(("reg:", "count:")):
            raise self.error(UNKNOWN_TASK)
        elif objective != "reg:logistic":  # which serves both tasks
            self.task = "regression"
        if int(config["learner_model_param"].get("num_target", 1)) > 1:
            raise self.error(SEVERAL_TARGETS)
        super().__init__(native, tuple(native.feature_names or ()), native.num_features())
        best = native.attr("best_iteration")
        self._best = native if best is None else native[: int(best) + 1]

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> xgboost.Booster:
        try:
            return xgboost.Booster(model_file=bytearray(path.read_bytes()))
        except xgboost.core.XGBoostError as error:
            raise AuditError(f"{path} is no XGBoost model: {str(error).splitlines()[0]}") from error

    @staticmethod
    def categories(model: Any) -> dict[str, list[Any]]:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        if "c" not in (booster.feature_types or ()):  # a linear booster cannot be asked
            return {}
        known = booster.get_categories(export_to_arrow=True)
        if known.empty():
            return {}
        return {name: _decoded(each) for name, each in known.to_arrow() if each is not None}

    def predict_batch(self, inputs: Any) -> Any:
        data = xgboost.DMatrix(inputs, enable_categorical=True)
        as_logits = self.task in (None, "classification")
        return {
            "scores": self._best.predict(data, output_margin=as_logits, validate_features=False)
        }

    def training_function(self) -> TrainingFunction | None:
        recipe, is_complete = recipe_of(self.native)
        if recipe is None:
            return None
        rounds = self._best.num_boosted_rounds()

        def train(inputs: Inputs, labels: Array, seed: int, weights: Array | None = None) -> Model:
            data = xgboost.DMatrix(
                self.prepare(inputs), labels, weight=weights, enable_categorical=True, nthread=1
            )
            return self._reference(xgboost.train({"seed": seed % 2**31} | recipe, data, rounds))

        caveat = "" if is_complete else PARTLY_KNOWN
        return TrainingFunction(
            "XGBoost models",
            train,
            lambda: (recipe, rounds),
            in_threads=True,
            caveat=caveat,
            takes_weights=True,
        )


def _decoded(categories: pa.Array) -> list[Any]:
    """Restore non-ASCII names, which XGBoost measures in characters and then cuts in bytes."""
    if not pa.types.is_string(categories.type):
        return categories.to_pylist()
    pieces = categories.view(pa.binary()).to_pylist()
    text = b"".join(pieces).decode(errors="ignore")
    ends = np.cumsum([0, *map(len, pieces)])
    return [text[start:end] for start, end in pairwise(ends) if end <= len(text)]
