"""Writes a wingbeat model file. Only training needs this; `model` reads the result."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from trapnet.core.learning.onnx_file import with_metadata
from trapnet.core.wingbeat.model import KIND, ModelInfo

OPSETS = {"": 17, "ai.onnx.ml": 3}


class Tree(NamedTuple):
    """A decision tree, by node. A flight goes left when its feature is at most the threshold."""

    feature: NDArray[np.integer]
    threshold: NDArray[np.floating]
    #: Zero or less at a leaf.
    left: NDArray[np.integer]
    right: NDArray[np.integer]
    #: (nodes, outputs)
    values: NDArray[np.floating]


class Graph:
    """An ONNX graph, built one operator at a time. Values are known by their names.

    >>> graph = Graph()
    >>> octaves = graph.op("Div", graph.op("Log", graph.input("f0_hz")), np.log(2))
    """

    def __init__(self) -> None:
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, width: int | None = None) -> str:
        """A feature, as a matrix. With no `width` it is one value a flight, and becomes one column."""
        shape: list[str | int] = ["flights", width] if width else ["flights"]
        self._inputs[name] = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        return name if width else self.op("Unsqueeze", name, np.array([1]))

    def op(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Apply `operator`. An operand that is not a name is a constant: float32, or int64 if whole."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain or None, **attributes))
        return result

    def network(self, source: str, fitted: Any) -> str:
        """The class probabilities of a scikit-learn `MLPClassifier` with ReLU layers."""
        for depth, (weights, bias) in enumerate(zip(fitted.coefs_, fitted.intercepts_, strict=True)):
            source = self.op("Gemm", self.op("Relu", source) if depth else source, weights, bias)
        if fitted.n_outputs_ == 1:
            source = self.op("Mul", source, [0.0, 1.0])
        return self.op("Softmax", source, axis=1)

    def trees(self, source: str, trees: Sequence[Tree]) -> str:
        """The sum over `trees` of the values of the leaves that each flight reaches."""
        feature, threshold, left, right, values = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree.left) for tree in trees]
        tree_ids = np.repeat(np.arange(len(trees)), sizes)
        node_ids = np.concatenate([np.arange(size) for size in sizes])
        leaf = left <= 0
        leaves, targets = np.nonzero(values * leaf[:, None])
        # Rounding a threshold down to float32 sends every float32 input the way that it went in training.
        rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, -np.inf), rounded)
        return self.op(
            "TreeEnsembleRegressor",
            source,
            domain="ai.onnx.ml",
            n_targets=values.shape[1],
            nodes_treeids=tree_ids.tolist(),
            nodes_nodeids=node_ids.tolist(),
            nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
            nodes_featureids=(feature * ~leaf).tolist(),
            nodes_values=rounded.tolist(),
            nodes_truenodeids=(left * ~leaf).tolist(),
            nodes_falsenodeids=(right * ~leaf).tolist(),
            target_treeids=tree_ids[leaves].tolist(),
            target_nodeids=node_ids[leaves].tolist(),
            target_ids=targets.tolist(),
            target_weights=values[leaves, targets].tolist(),
        )

    def file(self, outputs: Mapping[str, str], info: ModelInfo) -> bytes:
        """The model file. `outputs` maps the name of each output to the matrix that it gives."""
        return with_metadata(self.proto(outputs), KIND, asdict(info))

    def proto(self, outputs: Mapping[str, str]) -> onnx.ModelProto:
        nodes = self._nodes + [
            helper.make_node("Identity", [value], [name]) for name, value in outputs.items()
        ]
        results = [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["flights", None]) for n in outputs
        ]
        graph = helper.make_graph(nodes, KIND, list(self._inputs.values()), results, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="trapnet")

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"constant_{len(self._constants)}"
        typed = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self._constants.append(numpy_helper.from_array(typed, name))
        return name
