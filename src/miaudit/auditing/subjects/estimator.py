"""scikit-learn classifiers, and those of XGBoost and LightGBM that follow its interface."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import (
    Expectation,
    Inputs,
    Subject,
    Trainer,
    as_dense,
    as_numbers,
    refuse_regressor,
    refuse_several_outputs,
)
from miaudit.auditing.subjects.cloning import final_step, recipe_of, seeded, unwrapped
from miaudit.auditing.subjects.function import Function
from miaudit.errors import AuditError

LIBRARIES = ("sklearn.", "xgboost.", "lightgbm.")


class Estimator(Function):
    def __init__(self, estimator: BaseEstimator, classes: Array | None = None) -> None:
        last = final_step(estimator)
        name = type(last).__name__
        if not is_classifier(estimator):
            raise refuse_regressor(name)
        if not hasattr(estimator, "classes_"):
            raise AuditError(f"The model ({name}) has not been fitted.")
        if _has_several_outputs(estimator, last):
            raise refuse_several_outputs(name)
        super().__init__(estimator)
        self.name = name
        self.classes = np.asarray(estimator.classes_) if classes is None else classes
        self.gives = self.gives or "labels"
        # These libraries document their columns, and their labels may rightly differ, as an SVC's
        # do. Only their scores for 3 or more classes are open to doubt: those may be for pairs.
        self.checks_labels = not type(last).__module__.startswith(LIBRARIES) or (
            self.gives == "logits" and len(self.classes) > 2
        )
        names = tuple(map(str, getattr(estimator, "feature_names_in_", ())))
        if names[:1] == ("Column_0",):  # LightGBM's own, for an array
            names = ()
        parts = list(_parts(unwrapped(estimator), names))
        categories: dict[str, list[Any]] = {}
        for name, values in (pair for part, own in parts for pair in _categories(part, own)):
            categories.setdefault(name, []).extend(values)
        # Weights keep the type of the training data, which a CSV file has lost.
        weights = vars(last).get("coefs_", [vars(last).get("coef_")])[0]
        self._is_single = getattr(weights, "dtype", None) == np.float32
        first = next(part for part, _ in parts if not isinstance(part, Pipeline))
        self.takes_sparse = (
            not isinstance(first, BaseEstimator) or get_tags(first).input_tags.sparse
        )
        width = getattr(estimator, "n_features_in_", None)
        bare = not any(isinstance(part, Pipeline) for part, _ in parts)
        self.expects = Expectation(
            names,
            width,
            categories,
            numbers_only=bare and bool(width) and not categories,
            wants_category_type=bare,
        )

    def prepare(self, inputs: Inputs) -> Inputs:
        if issparse(inputs) and self.takes_sparse:
            return inputs
        if not isinstance(inputs := as_dense(inputs), pd.DataFrame):
            flat = inputs.reshape(len(inputs), -1) if self.expects.width else inputs
            return (
                pd.DataFrame(flat, columns=self.expects.columns) if self.expects.columns else flat
            )
        if self._is_single and self.expects.numbers_only:
            inputs = inputs.astype(np.float32)
        if not self.expects.columns:
            if self.expects.width is None:  # a text pipeline takes one column of strings
                return inputs.iloc[:, 0] if inputs.shape[1] == 1 else inputs
            kind = np.float32 if self._is_single else None
            return as_numbers(inputs, kind) if self.expects.numbers_only else inputs.to_numpy()
        return inputs

    def trainer(self) -> Trainer:
        recipe = recipe_of(self._model)
        counts_classes = type(final_step(recipe)).__module__.startswith("xgboost")

        def train(inputs: Inputs, labels: Array, seed: int) -> Subject:
            present, numbered = np.unique(labels, return_inverse=True)
            reference = seeded(recipe if len(present) > 1 else DummyClassifier(), seed)
            # XGBoost refuses labels that skip a class, and a softmax over two.
            if counts_classes and len(present) == 2 < len(self._model.classes_):
                final_step(reference).set_params(objective="binary:logistic", num_class=None)
            reference.fit(self.prepare(inputs), numbered if counts_classes else labels)
            trained = Estimator(reference, present)
            trained.expects = self.expects
            return trained

        return Trainer(f"clones of the {self.name}", train, lambda: recipe, in_threads=True)


def _has_several_outputs(estimator: Any, last: Any) -> bool:
    binarizer = vars(last).get("label_binarizer_") or vars(last).get("_label_binarizer")
    is_multilabel = getattr(binarizer, "y_type_", "").startswith("multilabel")
    return is_multilabel or np.ndim(estimator.classes_[0]) > 0


def _parts(estimator: Any, names: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    """Each fitted part, with the input columns that reach it where that can be told."""
    yield estimator, names
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _parts(step, names)
            names = () if isinstance(step, ColumnTransformer) else names
    elif isinstance(estimator, ColumnTransformer):
        for _, part, chosen in estimator.transformers_:
            yield from _parts(part, list(getattr(part, "feature_names_in_", ())) or _named(chosen))
    elif isinstance(estimator, BaseEstimator):
        inner = [vars(estimator).get(name) for name in ("_preprocessor", "estimator_", "estimator")]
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
    elif type(part).__module__.startswith(("xgboost", "lightgbm")):
        from miaudit.auditing.subjects.boosters import booster_categories

        yield from booster_categories(part).items()
