"""References made by the user's own training function."""

import inspect
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs
from miaudit.errors import AuditError
from miaudit.models.base import Model, TrainingFunction
from miaudit.models.opening import open_model


def users_training_function(
    function: Callable[..., Any], target: Model, as_tensors: bool
) -> TrainingFunction:
    """The function takes inputs and labels and, if it has such a parameter, `seed`."""
    if not callable(function):
        raise AuditError("--train should name a function.")
    takes_seed = "seed" in inspect.signature(function).parameters

    def train(inputs: Inputs, labels: Array, seed: int) -> Model:
        seed %= 2**31
        random.seed(seed)
        np.random.seed(seed)
        given = [target.prepare(inputs), labels]
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
            given = [torch.as_tensor(each) for each in given] if as_tensors else given
        model = function(*given, **({"seed": seed} if takes_seed else {}))
        if model is None:
            raise AuditError("The training function returned nothing. It should return its model.")
        reference = open_model(model)
        if type(reference) is type(target):  # --outputs describes models of the target's kind
            reference.outputs = target.outputs
        reference.task = reference.task or target.task
        return _Prepared(reference, target)

    return TrainingFunction("models from your training function", train, lambda: function)


class _Prepared(Model):
    """A reference that is asked in the form in which it was trained."""

    def __init__(self, reference: Model, target: Model) -> None:
        self._reference, self._target = reference, target
        self.name, self.classes, self.gives = reference.name, reference.classes, reference.gives
        self.takes_sparse, self.native = target.takes_sparse, reference.native
        self.has_gradients = reference.has_gradients

    def _outputs(self, inputs: Any) -> Array:
        predictions = self._reference.predict(self._target.prepare(inputs))
        self.gives = self._reference.gives
        return predictions
