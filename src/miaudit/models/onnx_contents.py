"""An ONNX graph's constants, and the values that it computes on the way to them."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.numpy_helper import to_array

from miaudit.arrays import Array
from miaudit.models.contents import LONGEST_STRING, Contents, Part
from miaudit.models.forms import Form

STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
KNOWN_EXTENSIONS = ("CDist", "Tokenizer")
DECLARED = ("classlabels", "stopwords", "nodes_modes", "separators")
# Past these operators a value is a distance, an activation or a prediction, and no longer a record.
ENDS = (
    *("Scan", "Loop", "CDist", "TopK", "Exp", "Conv", "Relu", "Gelu", "Erf", "Tanh", "Sigmoid"),
    *("Softmax", "Classifier", "Regressor", "TreeEnsemble"),
)
RECORDS_AT_ONCE = 4096


def graph_contents(model: Any) -> Contents:
    loaded = _load(model)
    contents = Contents()
    _read(loaded.graph, contents)
    for function in loaded.functions:
        _read(onnx.GraphProto(node=function.node), contents)
    if any(len(each.value) > LONGEST_STRING for each in loaded.metadata_props):
        contents.unseen.append("the graph's metadata hold a long text")
    return contents


def graph_forms(model: Any, prepared: Any) -> Iterator[Form]:
    """Each value that meets a table of constants, before the graph has turned it into a score."""
    loaded = _load(model)
    graph = loaded.graph
    constants = {each.name: len(each.dims) > 1 for each in graph.initializer}
    makers: dict[str, frozenset[Hashable]] = {
        each.name: frozenset() for each in graph.input if each.name not in constants
    }
    wanted, kept = [], []
    for node in graph.node:  # in topological order
        if node.op_type == "Constant":
            constants[node.output[0]] = len(node.attribute[0].t.dims) > 1
        if any(map(constants.get, node.input)) or node.op_type.startswith(("SVM", "Scan")):
            wanted += [name for name in node.input if makers.get(name)]
        is_known = all(name in makers or name in constants for name in node.input if name)
        if is_known and not node.op_type.endswith(ENDS):
            kept.append(node)
            if given := [makers[name] for name in node.input if name in makers]:
                own = frozenset[Hashable]([*node.input, node.output[0]]).union(*given)
                makers |= dict.fromkeys(node.output, own)
            elif node.op_type != "Constant":
                constants |= dict.fromkeys(node.output, any(map(constants.get, node.input)))
    if wanted := list(dict.fromkeys(wanted)):
        graph.CopyFrom(_pruned(graph, kept, wanted))
        feeds = model.feeds(prepared)
        try:
            values = _run(loaded, feeds, wanted)
        except Exception:  # ONNX Runtime's errors share no other base
            yield Form(None)
        else:
            yield from (Form(each, makers[name]) for name, each in values.items())


def _read(graph: onnx.GraphProto, contents: Contents) -> None:
    """The paths use only the standard's names, since an exporter may build its own from data."""
    users = {name: node for node in reversed(graph.node) for name in node.input}
    for tensor in graph.initializer:
        user = users.get(tensor.name, onnx.NodeProto(op_type="ONNX"))
        is_classes = user.op_type == "ArrayFeatureExtractor" and user.input[0] == tensor.name
        path, holders = (user.op_type, "initialiser"), frozenset([tensor.name])
        contents.parts.append(Part(to_array(tensor), path, holders, is_classes))
    if graph.sparse_initializer:
        contents.unseen.append("the graph has sparse initialisers")
    for node in graph.node:
        if node.domain not in STANDARD_DOMAINS and node.op_type not in KNOWN_EXTENSIONS:
            contents.unseen.append("the graph has an operator from outside the standard")
        if node.op_type.startswith("TreeEnsemble"):  # thresholds and sums, which `leaves` reads
            contents.holds_trees = True
            continue
        for attribute in node.attribute:
            value = onnx.helper.get_attribute_value(attribute)
            if isinstance(value, onnx.GraphProto):
                _read(value, contents)
            elif isinstance(value, onnx.SparseTensorProto):
                contents.unseen.append("the graph has sparse initialisers")
            elif (array := _as_array(value)) is not None:
                path, holders = (node.op_type, attribute.name), frozenset(node.output)
                is_declared = attribute.name.startswith(DECLARED)
                contents.parts.append(Part(array, path, holders, is_declared))


def _as_array(value: Any) -> Array | None:
    if isinstance(value, onnx.TensorProto):
        return to_array(value)
    if not (isinstance(value, list) and value):
        return None
    if isinstance(value[0], bytes):
        return np.array([each.decode(errors="replace") for each in value], object)
    return np.array(value) if isinstance(value[0], int | float) else None


def _pruned(graph: onnx.GraphProto, nodes: list[Any], outputs: list[str]) -> onnx.GraphProto:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(node.input)
    constants = {each.name for each in graph.initializer}
    return onnx.GraphProto(
        name="forms",
        node=kept[::-1],
        input=[each for each in graph.input if each.name not in constants],
        output=[onnx.ValueInfoProto(name=name) for name in outputs],
        initializer=[each for each in graph.initializer if each.name in needed],
    )


def _run(model: onnx.ModelProto, feeds: dict[str, Array], names: list[str]) -> dict[str, Array]:
    """The named values that have a row for each record."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    count, shape = len(next(iter(feeds.values()))), session.get_inputs()[0].shape
    size = shape[0] if shape and isinstance(shape[0], int) else min(count, RECORDS_AT_ONCE)
    batches = []
    for start in range(0, count, size):
        rows = np.arange(start, start + size) % count
        batches.append(session.run(names, {name: each[rows] for name, each in feeds.items()}))
    return {
        name: np.concatenate(values)[:count]
        for name, *values in zip(names, *batches, strict=True)
        if np.shape(values[0])[:1] == (size,)
    }


def _load(model: Any) -> onnx.ModelProto:
    """Return a copy of the graph, with any external weights."""
    return onnx.load(model.path) if model.path else copy.deepcopy(model.native)
