"""ONNX models, run by ONNX Runtime."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import (
    Expectation,
    Inputs,
    Subject,
    as_numbers,
    refuse_regressor,
)
from miaudit.errors import AuditError

TYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxGraph(Subject):
    """It has one input for all features or, as a converted pipeline does, one for each column."""

    name = "ONNX"
    numbers_at_once = 2**19

    def __init__(self, source: str | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base
            raise AuditError(f"The model is not valid ONNX: {error}") from error
        read = onnx.load_from_string if isinstance(source, bytes) else _without_weights
        nodes = read(source).graph.node
        if any(node.op_type.endswith("Regressor") for node in nodes):
            raise refuse_regressor(self.name)
        self._inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        scored = [each for each in outputs if "float" in each.type or "double" in each.type]
        self._output = (scored or outputs)[0].name
        lists = [(each.name, each) for node in nodes for each in node.attribute]
        named = [_values(each) for name, each in lists if name.startswith("classlabels")]
        self.classes = np.array(named[-1]) if named else None
        known = [v for name, each in lists if name == "cats_strings" for v in _values(each)]
        first, *others = self._inputs
        if others or first.type == "tensor(string)":
            self.expects = Expectation(tuple(each.name for each in self._inputs), None, {"": known})
        else:
            width = first.shape[1] if len(first.shape) == 2 else None
            self.expects = Expectation((), width if isinstance(width, int) else None, {}, True)
        if isinstance(first.shape[0], int):  # exported without a dynamic batch
            self._batch: int | None = first.shape[0]
        else:
            self._batch = None

    def prepare(self, inputs: Inputs) -> Inputs:
        if self.expects.columns:
            return inputs
        numbers, shape = as_numbers(inputs, _type_of(self._inputs[0])), self._inputs[0].shape[1:]
        if numbers.ndim == 4 == len(shape) + 1 and list(numbers.shape[1:]) != shape:
            if shape[-1] in (1, 3) and numbers.shape[1] in (1, 3):
                numbers = numbers.transpose(0, 2, 3, 1)
            axis = 3 if shape[-1] in (1, 3) else 1
            if (numbers.shape[axis], shape[axis - 1]) == (1, 3):
                numbers = numbers.repeat(3, axis)
        return numbers.reshape(len(numbers), -1) if len(shape) == 1 else numbers

    def _ask(self, inputs: Any) -> Array:
        if isinstance(inputs, pd.DataFrame):
            feeds = {each.name: _column(inputs[each.name], each) for each in self._inputs}
        else:
            feeds = {self._inputs[0].name: inputs}
        size, replies = self._batch or len(inputs), []
        for start in range(0, len(inputs), size):
            rows = np.arange(start, start + size) % len(inputs)
            replies += [
                *self._session.run([self._output], {n: v[rows] for n, v in feeds.items()})[0]
            ]
        if isinstance(replies[0], dict):  # a converted classifier maps each class to its chance
            assert self.classes is not None
            replies = [[reply[name] for name in self.classes.tolist()] for reply in replies]
        return np.array(replies[: len(inputs)])


def _without_weights(path: Any) -> onnx.ModelProto:
    return onnx.load(path, load_external_data=False)


def _values(attribute: onnx.AttributeProto) -> list[Any]:
    return [each.decode() for each in attribute.strings] or list(attribute.ints)


def _type_of(given: Any) -> str:
    name = given.type.removeprefix("tensor(").removesuffix(")")
    return TYPES.get(name, name)


def _column(column: pd.Series, given: Any) -> Array:
    kind = _type_of(given)
    values = column.astype(object).fillna("").map(str) if kind == "object" else column
    return values.to_numpy(kind).reshape(-1, *[1] * (len(given.shape) - 1))
