"""EfficientNet-B0 as ONNX operators."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wings.graph import Graph

Weights = Mapping[str, NDArray[Any]]

#: The number of blocks and the first block's stride, in each stage.
_STAGES = ((1, 1), (2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1))


def stages(graph: Graph, pictures: str, weights: Weights) -> Iterator[str]:
    """Yield the map after each of EfficientNet-B0's seven stages, then the last one, of 1,280 channels.

    `weights` are named as in torchvision. A stage joins the graph only when it is asked for.
    """
    op = graph.op

    def silu(value: str) -> str:
        return op("Mul", value, op("Sigmoid", value))

    def convolve(value: str, name: str, stride: int = 1, *, depthwise: bool = False) -> str:
        scale = weights[f"{name}.1.weight"] / np.sqrt(weights[f"{name}.1.running_var"] + 1e-5)
        kernel = weights[f"{name}.0.weight"] * scale[:, None, None, None]
        bias = weights[f"{name}.1.bias"] - scale * weights[f"{name}.1.running_mean"]
        shape = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        return op("Conv", value, kernel, bias, group=len(kernel) if depthwise else 1, **shape)

    def dense(value: str, name: str) -> str:
        return op("Conv", value, weights[f"{name}.weight"], weights[f"{name}.bias"])

    value = silu(convolve(pictures, "features.0", 2))
    for stage, (blocks, stride) in enumerate(_STAGES, 1):
        for block in range(blocks):
            parts = (f"features.{stage}.{block}.block.{part}" for part in range(4))
            inner = value if stage == 1 else silu(convolve(value, next(parts)))
            inner = silu(convolve(inner, next(parts), 1 if block else stride, depthwise=True))
            squeeze = next(parts)
            gate = dense(silu(dense(op("GlobalAveragePool", inner), f"{squeeze}.fc1")), f"{squeeze}.fc2")
            inner = convolve(op("Mul", inner, op("Sigmoid", gate)), next(parts))
            value = op("Add", value, inner) if block else inner
        yield value
    yield silu(convolve(value, "features.8"))
