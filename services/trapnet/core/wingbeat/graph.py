"""Writes a wingbeat model file. Only training needs this; `model` reads the result."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trapnet.core.learning.onnx_file import with_metadata
from trapnet.core.wingbeat.model import KIND, ModelInfo

OPSETS = {"": 17, "ai.onnx.ml": 3}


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

    def file(self, outputs: Mapping[str, str], info: ModelInfo) -> bytes:
        """The model file. `outputs` maps the name of each output to the matrix that it gives."""
        nodes = self._nodes + [
            helper.make_node("Identity", [value], [name]) for name, value in outputs.items()
        ]
        results = [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["flights", None]) for n in outputs
        ]
        graph = helper.make_graph(nodes, KIND, list(self._inputs.values()), results, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="trapnet")
        return with_metadata(model, KIND, asdict(info))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"constant_{len(self._constants)}"
        typed = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self._constants.append(numpy_helper.from_array(typed, name))
        return name
