"""References made by the user's own training function."""

import inspect
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import Inputs, Subject, Trainer
from miaudit.auditing.subjects.opening import open_model
from miaudit.errors import AuditError


def users_trainer(function: Callable[..., Any], target: Subject, as_tensors: bool) -> Trainer:
    """The function takes inputs and labels and, if it has such a parameter, `seed`."""
    if not callable(function):
        raise AuditError("--train should name a function.")
    takes_seed = "seed" in inspect.signature(function).parameters

    def train(inputs: Inputs, labels: Array, seed: int) -> Subject:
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
        return _Prepared(reference, target)

    return Trainer("models from your training function", train, lambda: function)


class _Prepared(Subject):
    """A reference that is asked in the form in which it was trained."""

    def __init__(self, reference: Subject, target: Subject) -> None:
        self._reference, self._target = reference, target
        self.name, self.classes, self.gives = reference.name, reference.classes, reference.gives
        self.takes_sparse = target.takes_sparse

    def _ask(self, inputs: Any) -> Array:
        return self._reference.ask(self._target.prepare(inputs))
