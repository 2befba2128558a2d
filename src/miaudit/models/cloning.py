"""Turn a fitted estimator into an unfitted one that trains reference models like it."""

from copy import copy
from inspect import signature
from numbers import Integral
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder


def unwrapped(estimator: Any) -> Any:
    """Return a search's best estimator, or the inside of a frozen one, which `clone` would keep."""
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator)
    best = getattr(estimator, "best_estimator_", None)
    return estimator if best is None else unwrapped(best)


def final_step(estimator: Any) -> Any:
    """Return the estimator that makes the predictions, at the end of any pipelines."""
    estimator = unwrapped(estimator)
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def recipe_of(part: Any) -> Any:
    """Clone an estimator, or a list of them, adjusted to train on other records."""
    if type(part) in (list, tuple):
        return type(part)(map(recipe_of, part))
    if type(part).__module__.startswith("catboost."):  # whose estimators have no BaseEstimator
        from miaudit.models import catboost_model

        return catboost_model.recipe_of(part)
    if not isinstance(part, BaseEstimator):
        return part
    part = unwrapped(part)
    inner = {name: recipe_of(value) for name, value in part.get_params(deep=False).items()}
    changed = {
        n: v for n, v in inner.items() if isinstance(v, list | tuple) or hasattr(v, "get_params")
    }
    # `clone` also clones the parts, and fails on some that have not been replaced by their recipes.
    with_recipes = copy(part)
    vars(with_recipes).update(changed)
    return clone(with_recipes).set_params(**changed | _adjustments(part, inner))


def seeded(recipe: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone a recipe with one thread, as references train side by side, and with a fixed seed.

    A fixed `random_state` stays: it may decide a projection or a feature map that the target has.
    """
    changes = {}
    for name, value in recipe.get_params().items():
        if name.rpartition("__")[2] == "n_jobs":
            changes[name] = 1
        elif name.rpartition("__")[2] == "random_state" and not isinstance(value, Integral):
            changes[name] = seed % 2**31
    return clone(recipe).set_params(**changes)


def weight_parameter(recipe: Any) -> str | None:
    """Return the keyword by which `fit` hands sample weights to the last step, if it takes any."""
    if isinstance(recipe, Pipeline):
        name, last = recipe.steps[-1]
        inner = weight_parameter(last)
        return inner and f"{name}__{inner}"
    parameters = signature(recipe.fit).parameters
    passes_on = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return "sample_weight" if "sample_weight" in parameters or passes_on else None


def _adjustments(fitted: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters in which a reference has to differ from the fitted estimator."""
    # A reference meets categories that its own training set lacked.
    if isinstance(fitted, OneHotEncoder) and fitted.handle_unknown == "error":
        return {"handle_unknown": "ignore"}
    if isinstance(fitted, OrdinalEncoder) and fitted.handle_unknown == "error":
        return {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    if isinstance(fitted, ColumnTransformer) and hasattr(fitted, "transformers_"):
        # A selector by type could choose other columns from a file than it did at first.
        chosen = {name: columns for name, _, columns in fitted.transformers_}
        return {"transformers": [(n, part, chosen[n]) for n, part, _ in settings["transformers"]]}
    if isinstance(fitted, Pipeline):
        return {"memory": None, "verbose": False}
    library = type(fitted).__module__.partition(".")[0]
    # Early stopping needs the user's validation set, so references take as many rounds as it did.
    if library == "xgboost":
        best = getattr(fitted, "best_iteration", None)
        rounds = {} if best is None else {"n_estimators": best + 1}
        return {"early_stopping_rounds": None, "callbacks": None, "verbosity": 0, **rounds}
    if library == "lightgbm":
        stops = {name: 0 for name in settings if name.startswith(("early_stopping", "n_iter_no"))}
        rounds = {"n_estimators": fitted.n_iter_} if hasattr(fitted, "n_iter_") else {}
        return {"verbose": -1, **stops, **rounds}
    return {"verbose": False} if settings.get("verbose") else {}
