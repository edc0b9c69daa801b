"""The network of Nolte et al., and the import of their published weights. Needs the torch extra.

Their file is a whole pickled model. It is opened with an allow-list of the classes that such a model is
made of, and only its numbers are kept.
"""

import importlib.util
import pickle
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trapnet.core.errors import BadInput, TrapnetError
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.wings import efficientnet
from trapnet.core.wings.efficientnet import Weights
from trapnet.core.wings.graph import Graph
from trapnet.core.wings.judge import OTHER, Judge
from trapnet.core.wings.model import INPUT, ModelInfo, model_file
from trapnet.core.wings.prepare import HEIGHT, WIDTH

if TYPE_CHECKING:
    import onnx

#: The labels in the authors' index, in the order of their network's outputs, and the taxa that they mean.
TAXA = {
    "aegypti": "Aedes aegypti",
    "albopictus": "Aedes albopictus",
    "annulipes-group": "Aedes annulipes group",
    "caspius": "Aedes caspius",
    "cataphylla": "Aedes cataphylla",
    "cinereus-geminus-pair": "Aedes cinereus/geminus",
    "claviger-petragnani-pair": "Anopheles claviger/petragnani",
    "communis-punctor-pair": "Aedes communis/punctor",
    "japonicus": "Aedes japonicus",
    "koreicus": "Aedes koreicus",
    "maculipennis s.l.": "Anopheles maculipennis s.l.",
    "modestus": "Culex modestus",
    "morsitans-fumipennis-pair": "Culiseta morsitans/fumipennis",
    "other": OTHER,
    "pipiens s.l.-torrentium-pair": "Culex pipiens s.l./torrentium",
    "richiardii": "Coquillettidia richiardii",
    "rusticus": "Aedes rusticus",
    "stephensi": "Anopheles stephensi",
    "sticticus": "Aedes sticticus",
    "vexans": "Aedes vexans",
    "vishnui-group": "Culex vishnui group",
}

_SLOPE, _OFFSET, _MIN_FOREGROUND = 2.52, -7.85, 0.275
#: Their file holds 16 MB.
_MAX_BYTES = 200 * 2**20
_NOTE = (
    "The published weights of Nolte et al. (CC BY 4.0). They know females only. "
    "Their accuracy through trapnet's preparation has not been measured."
)


def named(entries: Sequence[Entry]) -> Sequence[Entry]:
    """With whole names if these are the bare epithets of the authors' index, and otherwise as they are."""
    if all(entry.taxon in TAXA for entry in entries):
        return [replace(entry, taxon=TAXA[entry.taxon]) for entry in entries]
    return entries


def require_torch() -> None:
    if not all(importlib.util.find_spec(name) for name in ("torch", "torchvision")):
        raise TrapnetError("this needs PyTorch, which is optional; add it with: pip install 'trapnet[torch]'")


def paper_network(classes: int) -> Any:
    """An untrained torchvision EfficientNet-B0 with one input channel and a dropout of 0.5."""
    require_torch()
    import torch
    import torchvision

    network = torchvision.models.efficientnet_b0(dropout=0.5)
    network.classifier[1] = torch.nn.Linear(network.classifier[1].in_features, classes)
    network.features[0][0] = torch.nn.Conv2d(1, 32, 3, stride=2, padding=1, bias=False)
    return network


def as_onnx(network: Any, *, mean: float = 0, sd: float = 1) -> "onnx.ModelProto":
    """A `paper_network` that was trained on pictures less `mean` over `sd`.

    Its classifier is linear in the pooled map, so applying it before pooling gives each class's Grad-CAM.
    """
    weights: Weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    graph = Graph()
    op = graph.op
    *_, last = efficientnet.stages(graph, op("Div", op("Sub", "views", float(mean)), float(sd)), weights)
    cells = (HEIGHT // 32) * (WIDTH // 32)
    kernel, bias = (
        weights["classifier.1.weight"][..., None, None] / cells,
        weights["classifier.1.bias"] / cells,
    )
    outputs = {
        "evidence": op("Conv", last, kernel, bias),
        "embedding": op("Flatten", op("GlobalAveragePool", last)),
    }
    return graph.model(INPUT, outputs)


def import_published(path: Path, name: str) -> bytes:
    """A model file from the authors' `.pt` file, or from a state dict of the same architecture."""
    network = paper_network(len(TAXA))
    loaded = _load(path, network)
    try:
        network.load_state_dict(loaded if isinstance(loaded, dict) else loaded.state_dict())
    except Exception as error:  # What was unpickled may lack any attribute.
        raise BadInput(
            f"{path} is not an EfficientNet-B0 with one input channel and {len(TAXA)} outputs; "
            "give the model file of the authors' MosquitoWingClassifier"
        ) from error
    if not all(np.isfinite(value.numpy()).all() for value in network.state_dict().values()):
        raise BadInput(f"{path} holds weights that are not numbers; download it again")
    classes = tuple(TAXA.values())
    judge = Judge(classes, None, _SLOPE, _OFFSET)
    return model_file(
        as_onnx(network), ModelInfo(name, classes, note=_NOTE), judge, min_foreground=_MIN_FOREGROUND
    )


def _load(path: Path, network: Any) -> Any:
    import torch

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise BadInput(f"{path} is not a PyTorch file, or is cut short; download it again") from None
    if size > _MAX_BYTES:
        raise BadInput(
            f"{path} holds over {_MAX_BYTES >> 20} MB, far more than an EfficientNet-B0; check the file"
        )
    try:
        with torch.serialization.safe_globals([*{type(module) for module in network.modules()}, set]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise BadInput(
            f"{path} holds something besides the layers of an EfficientNet-B0, so it was not opened; "
            "download it again from the authors' repository"
        ) from error
    except Exception as error:  # torch reports a damaged archive in many ways.
        raise BadInput(f"{path} is damaged ({str(error)[:80]}); download it again") from error
