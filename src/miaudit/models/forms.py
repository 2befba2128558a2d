"""The forms that records take inside a model: raw, and as each of its steps transforms them."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from miaudit.data.inputs import Inputs
from miaudit.models.base import Model
from miaudit.models.contents import SCALARS, held_by, named_steps


@dataclass(frozen=True)
class Form:
    values: Any
    """A row for each record. None where a step failed, so that its output is unknown."""
    makers: frozenset[Hashable] = frozenset()
    """The steps that computed it. A lookup table equals its own outputs, and is no record."""
    vectorizer: Any = None
    """For the counts of a text's terms: the step whose vocabulary they follow."""


def forms_of(model: Model, inputs: Inputs) -> Iterator[Form]:
    """One at a time, since each may be as large as the data."""
    yield Form(inputs)
    if (prepared := model.prepare(inputs)) is not inputs:
        yield Form(prepared)
    if hasattr(model, "feeds"):
        from miaudit.models.onnx_contents import graph_forms

        yield from graph_forms(model, prepared)
    else:
        yield from _inside(model.native, Form(prepared), {})


def transformed(step: Any, values: Any) -> Any:
    """What a pipeline's step hands on when it predicts. A sampler acts only in training."""
    if step is None or isinstance(step, str) or hasattr(step, "fit_resample"):
        return values
    with warnings.catch_warnings(action="ignore"):  # the model's predictions have given them
        return step.transform(values)


def _inside(step: Any, given: Form, seen: dict[int, Any]) -> Iterator[Form]:
    """The forms that arise within a step."""
    if isinstance(step, Pipeline):
        for _, each in step.steps[:-1]:
            yield from _inside(each, given, seen)
            if (output := _output(each, given)).values is not given.values:
                yield (given := output)
            if given.values is None:
                return
        yield from _inside(step.steps[-1][1], given, seen)
    elif isinstance(step, ColumnTransformer):
        for _, each, columns in step.transformers_:
            if not isinstance(each, str) and np.size(columns):
                yield (chosen := _columns(given, columns))
                if chosen.values is not None:
                    yield from _inside(each, chosen, seen)
                    yield _output(each, chosen)
    elif hasattr(step, "estimators_features_"):  # bagging
        for each, columns in zip(step.estimators_, step.estimators_features_, strict=True):
            if not hasattr(each, "tree_"):
                yield (chosen := _columns(given, columns))
                yield from _inside(each, chosen, seen)
    else:
        # Any other holder is taken to give its estimators its own input, or else its own output.
        for each in _estimators(step, seen):
            own, width = given, getattr(each, "n_features_in_", None)
            if width and np.shape(given.values)[1:] != (width,) and hasattr(step, "transform"):
                yield (own := replace(_output(step, given), makers=given.makers))
            if own.values is None:
                continue
            yield from _inside(each, own, seen)
            is_transformer = hasattr(each, "transform") and not hasattr(each, "predict")
            if is_transformer and (output := _output(each, own)).values is not None:
                yield output


def _estimators(holder: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The fitted estimators nearest inside an object."""
    queue = [step for _, step in named_steps(holder)] or list(held_by(holder))
    for each in queue:
        if isinstance(each, SCALARS) or id(each) in seen:
            continue
        seen[id(each)] = each
        if not isinstance(each, BaseEstimator):
            queue += held_by(each)
        elif not hasattr(each, "tree_") and _is_fitted(each):
            yield each


def _output(step: Any, given: Form) -> Form:
    try:
        values = transformed(step, given.values)
    except MemoryError:
        raise
    except Exception:  # users' steps may raise anything
        values = None
    has_terms = hasattr(step, "build_analyzer") and hasattr(step, "vocabulary_")
    return Form(values, given.makers | {id(step)}, step if has_terms else None)


def _columns(given: Form, columns: Any) -> Form:
    try:
        return Form(_safe_indexing(given.values, columns, axis=1), given.makers)
    except (ValueError, IndexError, KeyError, TypeError):
        return Form(None)


def _is_fitted(estimator: BaseEstimator) -> bool:
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError):
        return False
    return True
