"""Any other callable or object that maps records to predictions."""

from typing import Any

import numpy as np

from miaudit.models.base import Expectation, Model
from miaudit.models.named_outputs import Outputs, as_outputs, is_discrete


class Function(Model):
    """A function, or an object with `predict_proba`, `decision_function` or `predict`."""

    checks_labels = takes_sparse = True

    def __init__(self, model: Any) -> None:
        self.name, self.native = getattr(model, "__name__", type(model).__name__), model
        if hasattr(model, "predict_proba"):
            self.gives, self._scores = "probabilities", model.predict_proba
        elif hasattr(model, "decision_function"):
            self.gives, self._scores = "logits", model.decision_function
        if hasattr(model, "classes_"):
            self.classes = np.asarray(model.classes_)
        self.expects = Expectation(tuple(map(str, getattr(model, "feature_names_in_", ()))))

    def _outputs(self, inputs: Any) -> Outputs:
        predict = getattr(self.native, "predict", None)
        if not hasattr(self, "_scores") or "labels" in self.outputs:
            return as_outputs((predict or self.native)(inputs))
        outputs = as_outputs({"scores": self._scores(inputs)})
        # The labels are needed to find the reading, and later only by a reading that uses them.
        if predict and (self._reading.is_for_label if self._reading else self.checks_labels):
            labels = np.asarray(predict(inputs))
            outputs |= {"label": labels} if is_discrete(labels) else {}
        return outputs
