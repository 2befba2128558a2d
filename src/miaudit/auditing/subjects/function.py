"""Anything else that maps records to replies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import Expectation, Subject


class Function(Subject):
    """A function, or an object with `predict_proba` or `predict`."""

    def __init__(self, model: Any) -> None:
        self.name = getattr(model, "__name__", type(model).__name__)
        self._call: Callable[[Any], Any] = getattr(model, "predict", model)
        if hasattr(model, "predict_proba"):
            self._call, self.gives = model.predict_proba, "probabilities"
        if hasattr(model, "classes_"):
            self.classes = np.asarray(model.classes_)
        self.expects = Expectation(tuple(map(str, getattr(model, "feature_names_in_", ()))))

    def _ask(self, inputs: Any) -> Array:
        return np.asarray(self._call(inputs))
