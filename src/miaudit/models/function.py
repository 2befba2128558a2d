"""Any callable or object that maps records to predictions."""

from functools import partial
from inspect import isroutine
from typing import Any

import numpy as np

from miaudit.models.base import Expectation, Model
from miaudit.models.named_outputs import is_discrete


class Function(Model):
    """A function, or an object with `predict_proba`, `decision_function` or `predict`."""

    takes_sparse = True
    checks_labels = True
    """Whether the reading of its scores is checked against its `predict`."""

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.name = getattr(native, "__name__", type(native).__name__)
        self.expects = Expectation(tuple(map(str, getattr(native, "feature_names_in_", ()))))
        self.has_file = not (isroutine(native) or isinstance(native, partial))
        self._scores = None
        if hasattr(native, "predict_proba"):
            self.gives, self._scores = "probabilities", native.predict_proba
        elif hasattr(native, "decision_function"):
            self.gives, self._scores = "logits", native.decision_function
        classes = getattr(native, "classes_", None)
        if self.gives or classes is not None:
            self.task = "classification"
        if isinstance(classes, list) and classes and np.ndim(classes[0]):
            self.task, self.label_classes = "multilabel", list(map(np.asarray, classes))
        elif classes is not None:
            self.classes = np.asarray(classes)

    def predict_batch(self, inputs: Any) -> Any:
        predict = getattr(self.native, "predict", None)
        if self.task not in (None, "classification"):
            result = (self._scores or predict or self.native)(inputs)
            # scikit-learn gives a list with a table for each label, which is no list of rows.
            is_by_label = isinstance(result, list) and getattr(result[0], "ndim", 0) == 2
            return tuple(result) if is_by_label else result
        if self._scores is None or "labels" in self.outputs:
            return (predict or self.native)(inputs)
        outputs = {"scores": self._scores(inputs)}
        # The labels are needed to find the reading, and later only by a reading that uses them.
        needs_labels = self._reading.is_for_label if self._reading else self.checks_labels
        if predict and needs_labels and is_discrete(labels := np.asarray(predict(inputs))):
            outputs["label"] = labels
        return outputs
