"""ONNX models, run by ONNX Runtime."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from miaudit.arrays import Array
from miaudit.data.inputs import Inputs, as_numbers
from miaudit.errors import AuditError
from miaudit.models.base import Expectation, FileOptions, Model
from miaudit.models.named_outputs import Outputs, are_probabilities, as_outputs, joined
from miaudit.models.reading import LEAST_AGREEMENT

TYPES = {"float": "float32", "double": "float64", "string": "object"}
VOTE_ROUNDING = 5e-5  # what a float32 sum of trees' votes may leave to a class that has none


class OnnxGraph(Model):
    """A graph with one input for all features or, like a converted pipeline, one a column."""

    name = "ONNX"
    values_per_batch = 2**19

    def __init__(self, source: onnx.ModelProto | bytes | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        self.path = source if isinstance(source, Path) else None
        """Its file, beside which external weights may lie."""
        if isinstance(source, onnx.ModelProto):
            source = source.SerializeToString()
        try:
            if isinstance(source, bytes):
                model = onnx.load_from_string(source)
            else:  # the runtime finds external weights by the path
                model = onnx.load(source, load_external_data=False)
            graph = model.graph
            self._margins = _margins(graph)
            if self._margins:
                graph.output.add(name=self._margins)
                source = model.SerializeToString()
                graph.output.pop()
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        except Exception as error:  # their errors share no other base
            raise AuditError(f"The model is not valid ONNX: {error}") from error
        super().__init__(model)
        self._uses_margins = False
        self._inputs = [  # as plain values, which can be sent to a cluster job
            SimpleNamespace(name=each.name, type=each.type, shape=each.shape)
            for each in self._session.get_inputs()
        ]
        outputs = [each for each in self._session.get_outputs() if each.name != "class_labels"]
        self._output_names = [each.name for each in outputs]
        labels = [each for each in outputs if each.type in ("tensor(int64)", "tensor(string)")]
        self._sequences = {each.name for each in outputs if each.type.startswith("seq(tensor")}
        if labels and self._sequences:
            self.task = "multilabel"
        elif labels:
            self.classes = _classes(graph, labels[0].name)
            self.task = None if self.classes is None else "classification"
        elif _is_regressor(model):
            self.task = "regression"
        settings = [(node, _settings(node)) for node in graph.node]
        self._sums_votes = any(
            node.op_type == "TreeEnsembleClassifier" and own.get("post_transform") == b"NONE"
            for node, own in settings
        )
        # The label of an SVC comes from its margin, and may rightly differ from its probabilities.
        self._has_platt_scaling = any("prob_a" in own for _, own in settings)
        known = {"": [name.decode() for _, own in settings for name in own.get("cats_strings", ())]}
        first, *others = self._inputs
        self._widths = [_width(each) or 1 for each in self._inputs]
        self._takes_columns = bool(others) or first.type == "tensor(string)"
        if not self._takes_columns:
            self.expects = Expectation(width=_width(first), numbers_only=True)
        elif max(self._widths) > 1:
            self.expects = Expectation(width=sum(self._widths), categories=known)
        else:
            names = tuple(each.name for each in self._inputs)
            self.expects = Expectation(
                names, None, known, original_names=partial(_original_names, names)
            )
        is_fixed = first.shape and isinstance(first.shape[0], int)  # no dynamic batch
        self._batch: int | None = first.shape[0] if is_fixed else None

    @classmethod
    def load(cls, path: Path, options: FileOptions) -> Model:
        return cls(path)

    def prepare(self, inputs: Inputs) -> Inputs:
        if self._takes_columns:
            return inputs
        numbers = as_numbers(inputs, _type_of(self._inputs[0]))
        shape = self._inputs[0].shape[1:]
        if numbers.ndim == 4 and len(shape) == 3 and list(numbers.shape[1:]) != shape:
            channel_axis = 3 if shape[-1] in (1, 3) else 1
            if channel_axis == 3 and numbers.shape[1] in (1, 3):
                numbers = numbers.transpose(0, 2, 3, 1)
            if (numbers.shape[channel_axis], shape[channel_axis - 1]) == (1, 3):  # grey to colour
                numbers = numbers.repeat(3, channel_axis)
        return numbers.reshape(len(numbers), -1) if len(shape) == 1 else numbers

    def feeds(self, inputs: Any) -> dict[str, Array]:
        """Return prepared records by the name of the graph's input."""
        feeds = {self._inputs[0].name: inputs}
        if self._takes_columns:
            frame = pd.DataFrame(inputs)
            ends = np.cumsum(self._widths)
            if frame.shape[1] != ends[-1]:
                raise ValueError(f"it takes {ends[-1]} columns")
            feeds = {
                each.name: _columns(frame.iloc[:, end - width : end], each)
                for each, width, end in zip(self._inputs, self._widths, ends, strict=True)
            }
        return feeds

    def predict_batch(self, inputs: Any) -> Outputs:
        feeds = self.feeds(inputs)
        size = self._batch or len(inputs)
        batches = []
        for start in range(0, len(inputs), size):
            rows = np.arange(start, start + size) % len(inputs)
            results = self._session.run(self._output_names, {n: v[rows] for n, v in feeds.items()})
            named = dict(zip(self._output_names, results, strict=True))
            if self.task == "multilabel":
                named = self._by_label(named)
            results = list(named.values())
            # A network that squeezes its output has no axis left for a batch of one.
            results = [each if isinstance(each, list) else np.atleast_1d(each) for each in results]
            if size == 1:
                results = [each if len(each) == 1 else [each] for each in results]
            batches.append(as_outputs(dict(zip(named, results, strict=True))))
        outputs = {name: each[: len(inputs)] for name, each in joined(batches).items()}
        for name, each in outputs.items():
            if self._sums_votes and np.asarray(each).dtype.kind == "f":
                outputs[name] = each * (np.abs(each) > VOTE_ROUNDING)
        return outputs

    def _by_label(self, outputs: Outputs) -> Outputs:
        """Give each label's probabilities an output, where skl2onnx has put the labels first."""
        split: Outputs = {}
        outputs.pop(self._margins, None)
        for name, each in outputs.items():
            is_stacked = self.native.producer_name == "skl2onnx" and getattr(each, "ndim", 0) == 3
            if is_stacked or name in self._sequences:
                split |= {f"{name} {i}": table for i, table in enumerate(each)}
            else:
                split[name] = each
        return split

    def _read(self, outputs: Outputs) -> Array:
        """Replace the scores by the inner `_margins`, if the two rank the classes differently."""
        margins = outputs.pop(self._margins, None)
        scores = {n: each for n, each in outputs.items() if np.asarray(each).dtype.kind == "f"}
        if self._reading is None and margins is not None and scores:
            table = np.column_stack(list(scores.values()))
            if table.shape == margins.shape:
                chosen = table[np.arange(len(table)), margins.argmax(axis=1)]
                self._uses_margins = np.mean(chosen >= table.max(axis=1) - 1e-6) < LEAST_AGREEMENT
        if self._uses_margins:
            outputs = {n: outputs[n] for n in outputs if n not in scores} | {"scores": margins}
        if (
            self._has_platt_scaling
            and not self.outputs
            and all(map(are_probabilities, scores.values()))
        ):
            self.outputs = ["probabilities"]
        return super()._read(outputs)


def _original_names(inputs: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """Return the column behind each input. skl2onnx makes names C identifiers, numbering twins."""
    original: dict[str, str] = {}
    clashes = False
    for column in columns:
        stem = re.sub(r"[^\w+]|^(?=[0-9])", "_", column)
        name = next(name for i in count() if (name := f"{stem}{i or ''}") not in original)
        original[name] = column
        clashes |= name != stem and stem in inputs
    if clashes and [name for name in original if name in inputs] != list(inputs):
        raise AuditError(
            "Several columns have the same name in the ONNX graph, apart from a number. Give the "
            f"columns in the order of its inputs: {', '.join(inputs)}."
        )
    return tuple(original.get(name, name) for name in inputs)


def _is_regressor(model: onnx.ModelProto) -> bool:
    """Whether a graph without labels has a regressor's operator, or skl2onnx's output for one."""
    if model.producer_name == "skl2onnx" and model.graph.output[0].name == "variable":
        return True
    return any(node.op_type.endswith("Regressor") for node in model.graph.node)


def _settings(node: onnx.NodeProto) -> dict[str, Any]:
    wanted = ("classlabels", "cats_strings", "post_transform", "prob_a")
    attributes = (each for each in node.attribute if each.name.startswith(wanted))
    return {each.name: onnx.helper.get_attribute_value(each) for each in attributes}


def _producers(graph: onnx.GraphProto, name: str) -> Iterator[onnx.NodeProto]:
    """Yield the nodes that lead to a label, backwards, up to the one that chooses it."""
    producers = {output: node for node in graph.node for output in node.output}
    while (node := producers.get(name)) is not None:
        yield node
        is_choice = node.op_type == "ArgMax" or node.op_type.endswith("Classifier")
        name = "" if is_choice else next((each for each in node.input if each in producers), "")


def _classes(graph: onnx.GraphProto, label: str) -> Array | None:
    """Return the list of classes behind the label output, and not that of an ensemble's part."""
    constants = {each.name: each for each in graph.initializer}
    for node in _producers(graph, label):
        for key, values in _settings(node).items():
            if key.startswith("classlabels"):
                return np.array([v.decode() if isinstance(v, bytes) else v for v in values])
        if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in constants:
            return np.array(onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist())
    return None


def _margins(graph: onnx.GraphProto) -> str:
    """Name the inner scores that a converted ensemble's label is chosen by, if it has any.

    skl2onnx scales one-vs-rest margins as though they were probabilities, which garbles them.
    """
    shown = [each.name for each in graph.output]
    if len(shown) < 2 or not any(node.op_type.endswith("Classifier") for node in graph.node):
        return ""
    inner = [node.input[0] for node in _producers(graph, shown[0]) if node.op_type == "ArgMax"]
    return inner[0] if inner and inner[0] not in shown else ""


def _type_of(given: Any) -> str:
    name = given.type.removeprefix("tensor(").removesuffix(")")
    return TYPES.get(name, name)


def _width(given: Any) -> int | None:
    return given.shape[1] if len(given.shape) == 2 and isinstance(given.shape[1], int) else None


def _columns(frame: pd.DataFrame, given: Any) -> Array:
    kind = _type_of(given)
    values = frame.astype(object).fillna("").map(str) if kind == "object" else frame
    return values.to_numpy(kind).ravel() if len(given.shape) == 1 else values.to_numpy(kind)
