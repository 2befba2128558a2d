"""scikit-learn estimators, and those of XGBoost and LightGBM that follow its interface."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from miaudit.arrays import Array
from miaudit.config.recipe import Estimator as EstimatorSettings
from miaudit.config.tasks import is_kind_of
from miaudit.data.inputs import Inputs, as_dense, as_numbers
from miaudit.errors import AuditError
from miaudit.models.base import (
    SEVERAL_TARGETS,
    UNKNOWN_TASK,
    Expectation,
    FileOptions,
    Model,
    TrainingFunction,
)
from miaudit.models.boosters import booster_categories
from miaudit.models.cloning import final_step, recipe_of, seeded, unwrapped, weight_parameter
from miaudit.models.function import Function

# These libraries document the order of their scores, and their labels may rightly differ from the
# highest score, as an SVC's do.
DOCUMENTED_LIBRARIES = ("sklearn.", "xgboost.", "lightgbm.", "catboost.")
INNER_ESTIMATORS = ("_preprocessor", "estimator_", "estimator", "regressor_")


class Estimator(Function):
    def __init__(self, estimator: BaseEstimator, classes: Array | None = None) -> None:
        """`classes` replace the estimator's own, if it was trained on their positions."""
        last = final_step(estimator)
        self.name = name = type(last).__name__
        if not (is_classifier(estimator) or is_regressor(estimator)):
            raise self.error(UNKNOWN_TASK)
        if not _is_fitted(estimator):
            raise self.error("has not been fitted.")
        super().__init__(estimator)
        self.name = name
        self.task = "regression" if is_regressor(estimator) else "classification"
        if is_classifier(estimator):
            if _has_several_outputs(estimator, last):
                raise self.error(SEVERAL_TARGETS)
            self.classes = np.asarray(estimator.classes_) if classes is None else classes
            self.gives = self.gives or "labels"
            may_score_pairs = self.gives == "logits" and len(self.classes) > 2
            is_documented = type(last).__module__.startswith(DOCUMENTED_LIBRARIES)
            self.checks_labels = may_score_pairs or not is_documented
        parts = list(_parts(unwrapped(estimator), self.expects.columns))
        self.expects = _expectation(estimator, self.expects.columns, parts)
        first = next(part for part, _ in parts if not isinstance(part, Pipeline))
        if isinstance(first, BaseEstimator):
            self.takes_sparse = get_tags(first).input_tags.sparse
        # Weights keep the dtype of the training data, which a CSV file has lost.
        weights = vars(last).get("coefs_", [vars(last).get("coef_")])[0]
        self._is_float32 = getattr(weights, "dtype", None) == np.float32

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> Any:
        from miaudit.models.skops_file import load_skops

        return load_skops(path, options.trust_pickle)

    def prepare(self, inputs: Inputs) -> Inputs:
        if issparse(inputs) and self.takes_sparse:
            return inputs
        expects = self.expects
        if not isinstance(inputs := as_dense(inputs), pd.DataFrame):
            flat = inputs.reshape(len(inputs), -1) if expects.width else inputs
            return pd.DataFrame(flat, columns=expects.columns) if expects.columns else flat
        dtype = np.float32 if self._is_float32 and expects.numbers_only else None
        if expects.columns:
            return inputs.astype(dtype) if dtype else inputs
        if expects.width is None:  # a text pipeline takes one column of strings
            return inputs.iloc[:, 0] if inputs.shape[1] == 1 else inputs
        return as_numbers(inputs, dtype) if expects.numbers_only else inputs.to_numpy()

    def training_function(self) -> TrainingFunction:
        recipe = recipe_of(self.native)
        classes = 0 if self.classes is None else len(self.classes)

        def train(inputs: Inputs, labels: Array, seed: int, weights: Array | None = None) -> Model:
            trained = _fit(recipe, classes, self.prepare(inputs), labels, seed, weights)
            trained.expects = self.expects
            return trained

        return TrainingFunction(
            f"clones of the {self.name}",
            train,
            lambda: recipe,
            in_threads=True,
            takes_weights=bool(weight_parameter(recipe)),
        )


def configured(settings: EstimatorSettings, task: str, classes: int) -> TrainingFunction:
    """Return the training function of a study's `estimator`."""
    recipe = _build(settings.model_dump())
    if is_regressor(recipe) != is_kind_of(task, "regression"):
        raise AuditError(f"{settings.name} does not suit the data set's task, {task}.")
    train = partial(_fit, recipe, classes)
    return TrainingFunction(
        f"{type(recipe).__name__} models", train, lambda: recipe, in_threads=True
    )


def _build(given: Any) -> Any:
    """Construct each estimator that a part of a config describes."""
    if isinstance(given, list):
        return [_build(each) for each in given]
    if not (isinstance(given, dict) and "name" in given):
        return given
    try:
        settings = EstimatorSettings.model_validate(given)
        kind = resolve_name(settings.name)
        if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
            raise TypeError("it is no estimator")
        return kind(**{name: _build(value) for name, value in settings.params.items()})
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise AuditError(f"Cannot make the estimator {given['name']}: {error}") from error


def _fit(
    recipe: BaseEstimator,
    classes: int,
    inputs: Any,
    labels: Array,
    seed: int,
    weights: Array | None = None,
) -> Estimator:
    """Fit a clone of `recipe`. `classes` is their number in all the data, or 0 for a regressor."""

    def fitted(model: BaseEstimator, targets: Array) -> BaseEstimator:
        if weights is None:
            return model.fit(inputs, targets)
        with config_context(enable_metadata_routing=False):  # which refuses a step's keyword
            return model.fit(inputs, targets, **{str(weight_parameter(model)): weights})

    if not classes:
        return Estimator(fitted(seeded(recipe, seed), labels))
    present, numbered = np.unique(labels, return_inverse=True)
    model = seeded(recipe if len(present) > 1 else DummyClassifier(), seed)
    # XGBoost refuses labels that skip a class, and a softmax over two.
    is_xgboost = type(final_step(recipe)).__module__.startswith("xgboost")
    if is_xgboost and len(present) == 2 < classes:
        final_step(model).set_params(objective="binary:logistic", num_class=None)
    return Estimator(fitted(model, numbered if is_xgboost else labels), present)


def _is_fitted(estimator: BaseEstimator) -> bool:
    if is_classifier(estimator):
        return hasattr(estimator, "classes_")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _has_several_outputs(estimator: Any, last: Any) -> bool:
    binarizer = vars(last).get("label_binarizer_") or vars(last).get("_label_binarizer")
    is_multilabel = getattr(binarizer, "y_type_", "").startswith("multilabel")
    return is_multilabel or np.ndim(estimator.classes_[0]) > 0


def _expectation(estimator: Any, names: tuple[str, ...], parts: list[Any]) -> Expectation:
    """Return what an estimator's fitted `_parts` say about its inputs."""
    categories: dict[str, list[Any]] = {}
    for part, columns in parts:
        for column, values in _categories(part, columns):
            categories.setdefault(column, []).extend(values)
    if names[:1] == ("Column_0",):  # LightGBM's own, for an array
        names = ()
    width = getattr(estimator, "n_features_in_", None)
    is_bare = not any(isinstance(part, Pipeline) for part, _ in parts)
    numbers_only = is_bare and bool(width) and not categories
    return Expectation(names, width, categories, numbers_only, wants_category_type=is_bare)


def _parts(estimator: Any, names: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    """Yield each fitted part, with the names of the columns that reach it, if they are known."""
    yield estimator, names
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _parts(step, names)
            names = () if isinstance(step, ColumnTransformer) else names
    elif isinstance(estimator, ColumnTransformer):
        for _, part, chosen in estimator.transformers_:
            yield from _parts(part, list(getattr(part, "feature_names_in_", ())) or _named(chosen))
    elif isinstance(estimator, BaseEstimator):
        inner = [vars(estimator).get(name) for name in INNER_ESTIMATORS]
        inner += [each.estimator for each in vars(estimator).get("calibrated_classifiers_", ())]
        inner += vars(estimator).get("named_estimators_", {}).values()
        for part in inner:
            if hasattr(part, "n_features_in_"):
                yield from _parts(part, names)


def _named(chosen: Any) -> list[str]:
    return [each for each in np.ravel(chosen).tolist() if isinstance(each, str)]


def _categories(part: Any, names: Sequence[str]) -> Iterator[tuple[str, Sequence[Any]]]:
    if (known := getattr(part, "categories_", None)) is not None:
        if len(known) == len(names):
            yield from zip(names, known, strict=True)
        else:
            yield "", [value for column in known for value in column]
    elif type(part).__module__.startswith(("xgboost.", "lightgbm.")):
        yield from booster_categories(part).items()
