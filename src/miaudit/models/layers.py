"""Users' linear models and MLPs as torch modules, for the regression on their gradients."""

import copy
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import (
    LogisticRegression,
    Perceptron,
    SGDClassifier,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from torch import Tensor, nn

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs, as_numbers
from miaudit.models.base import Model
from miaudit.models.cloning import unwrapped
from miaudit.models.forms import transformed

# Their weights are sums of margin gradients. Those of ridge and discriminant analysis are not.
LINEAR = (LogisticRegression, LinearSVC, SGDClassifier, Perceptron)
ACTIVATIONS = {"identity": nn.Identity, "logistic": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}
# The regression holds the dense inputs and each layer's values for all records at once.
MOST_NUMBERS = 2**28


@dataclass(frozen=True)
class Layers:
    network: nn.Module
    """A float32 copy on the CPU, with a logit for each of the model's classes, in their order."""
    inputs: Tensor
    """The records as its first layer takes them."""


class _TwoLogits(nn.Module):
    """From the second class's log-odds, without adding weights."""

    def forward(self, logits: Tensor) -> Tensor:
        logits = logits.reshape(len(logits), -1)
        return logits if logits.shape[1] > 1 else torch.cat([torch.zeros_like(logits), logits], 1)


def layers_of(model: Model, inputs: Inputs) -> Layers | None:
    """None unless the model is a linear classifier or a plain MLP that fits in memory."""
    if model.task not in (None, "classification"):
        return None
    steps, last = _split(model.native)
    network = _copy(last) if isinstance(last, nn.Module) else _from_estimator(last)
    if network is None:
        return None
    values = model.prepare(inputs)
    for step in steps:
        values = transformed(step, values)
    widths = sum(each.out_features for each in network.modules() if isinstance(each, nn.Linear))
    if values.shape[0] * (prod(values.shape[1:]) + 2 * widths) > MOST_NUMBERS:
        return None
    records = torch.tensor(np.ascontiguousarray(as_numbers(values, np.float32)))
    if not _is_plain(network, records[:2]):
        return None
    return Layers(nn.Sequential(network, _TwoLogits()).eval(), records)


def _split(estimator: Any) -> tuple[list[Any], Any]:
    """The steps before the last, and the last."""
    if not isinstance(estimator := unwrapped(estimator), Pipeline):
        return [], estimator
    inner, last = _split(estimator.steps[-1][1])
    return [step for _, step in estimator.steps[:-1]] + inner, last


def _from_estimator(estimator: Any) -> nn.Module | None:
    if isinstance(estimator, LINEAR) or type(estimator).__name__ == "PassiveAggressiveClassifier":
        return _linear(as_numbers(estimator.coef_), estimator.intercept_)
    if not isinstance(estimator, MLPClassifier):
        return None
    network = nn.Sequential()
    for weights, bias in zip(estimator.coefs_, estimator.intercepts_, strict=True):
        network.extend([_linear(weights.T, bias), ACTIVATIONS[estimator.activation]()])
    return network[:-1]


def _linear(weights: Array, bias: Array | float) -> nn.Module:
    layer = nn.Linear(weights.shape[1], len(weights), device="meta")  # draws no random numbers
    layer.weight = nn.Parameter(torch.tensor(weights, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.tensor(bias + np.zeros(len(weights)), dtype=torch.float32))
    return layer


def _copy(module: nn.Module) -> nn.Module | None:
    owners = [each for each in module.modules() if list(each.parameters(recurse=False))]
    if not owners or any(type(each) is not nn.Linear for each in owners):
        return None
    return copy.deepcopy(module).cpu().float().eval().requires_grad_()


def _is_plain(network: nn.Module, records: Tensor) -> bool:
    """Whether each linear layer acts once, on one vector a record, and leads to the logits."""
    calls: list[tuple[nn.Module, Tensor]] = []
    layers = [each for each in network.modules() if isinstance(each, nn.Linear)]
    hooks = [
        each.register_forward_hook(lambda layer, _, output: calls.append((layer, output)))
        for each in layers
    ]
    with torch.enable_grad():
        logits = network(records)
        for hook in hooks:
            hook.remove()
        if not (isinstance(logits, Tensor) and logits.requires_grad and logits.ndim <= 2):
            return False
        slopes = torch.autograd.grad(logits.sum(), [e.weight for e in layers], allow_unused=True)
    return (
        len(calls) == len(layers)
        and all(output.shape[:-1] == (len(records),) for _, output in calls)
        and all(slope is not None for slope in slopes)
        and _are_logits(logits, calls[-1][1])
    )


def _are_logits(outputs: Tensor, last: Tensor) -> bool:
    """The margin of probabilities, taken for logits, would have other gradients."""
    if outputs.numel() != last.numel():
        return False
    outputs = outputs.reshape(last.shape)
    return torch.allclose(outputs, last) or torch.allclose(outputs, last.log_softmax(1), atol=1e-5)
