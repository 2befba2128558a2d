"""Reference models from the user's own training function, `--train`."""

import inspect
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from miaudit.arrays import Array
from miaudit.config.tasks import DEFAULT_TASK, is_kind_of
from miaudit.data.inputs import Inputs
from miaudit.errors import AuditError
from miaudit.models.base import Model, TrainingFunction
from miaudit.models.opening import open_model


def users_training_function(
    function: Callable[..., Any], target: Model, as_tensors: bool
) -> TrainingFunction:
    """Wrap a function that takes inputs and labels, and returns a model.

    It may also take `seed` and `sample_weight`. The function and its models get their inputs in
    the form that the target takes.
    """
    if not callable(function):
        raise AuditError("--train should name a function.")
    parameters = inspect.signature(function).parameters
    task = target.task or DEFAULT_TASK

    def train(inputs: Inputs, labels: Array, seed: int, weights: Array | None = None) -> Model:
        seed %= 2**31
        random.seed(seed)
        np.random.seed(seed)
        inputs = target.prepare(inputs)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)
            if as_tensors:  # from a list, fractions get torch's default dtype, as its losses need
                inputs, labels = torch.as_tensor(inputs), torch.tensor(labels.tolist())
                weights = weights if weights is None else torch.tensor(weights.tolist())
        options: dict[str, Any] = {"seed": seed} if "seed" in parameters else {}
        if weights is not None:
            options["sample_weight"] = weights
        model = function(inputs, labels, **options)
        if model is None:
            raise AuditError("The training function returned nothing. It should return its model.")
        reference = open_model(model)
        if not is_kind_of(task, reference.task):
            raise reference.error(f"from --train is for {reference.task}, not for {task}.")
        reference.task = task
        reference.takes_sparse &= target.takes_sparse
        if type(reference) is type(target):  # --outputs describes models of the target's kind
            reference.outputs = target.outputs
        return reference.after(target.prepare)

    return TrainingFunction(
        "models from your training function",
        train,
        lambda: function,
        takes_weights="sample_weight" in parameters,
    )
