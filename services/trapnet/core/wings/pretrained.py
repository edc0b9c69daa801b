"""Fetches ImageNet's EfficientNet-B0, which is pinned by revision and checked against a hash."""

import hashlib
import re
from pathlib import Path

import safetensors.numpy

from trapnet.core.errors import BadInput, Unavailable
from trapnet.core.wings.efficientnet import Weights

REPOSITORY = "timm/efficientnet_b0.ra_in1k"
#: The grey level and spread of the pictures that the network learned from.
MEAN, SD = 0.449, 0.226

_REVISION = "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"
_FILE = "model.safetensors"
_SHA256 = "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd"
_ADDRESS = f"https://huggingface.co/{REPOSITORY}/tree/{_REVISION}"

# timm's names for the layers, and torchvision's.
_ENDS = {"conv_stem": "0.0", "bn1": "0.1", "conv_head": "8.0", "bn2": "8.1"}
_FIRST_BLOCK = {
    "conv_dw": "0.0", "bn1": "0.1", "se.conv_reduce": "1.fc1", "se.conv_expand": "1.fc2",
    "conv_pw": "2.0", "bn2": "2.1",
}  # fmt: skip
_LATER_BLOCKS = {
    "conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1", "se.conv_reduce": "2.fc1",
    "se.conv_expand": "2.fc2", "conv_pwl": "3.0", "bn3": "3.1",
}  # fmt: skip


def backbone(local: Path | None = None) -> Weights:
    """The weights for one grey channel, under torchvision's names, without the classifier.

    They come from `local`, a file or the folder that holds it, or else from huggingface.co.
    """
    path = _download() if local is None else local / _FILE if local.is_dir() else local
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != _SHA256:
        raise BadInput(f"{path} is not the {_FILE} of {REPOSITORY}; download it from {_ADDRESS}")
    weights = {}
    for name, value in safetensors.numpy.load(data).items():
        layer, _, kind = name.rpartition(".")
        if block := re.fullmatch(r"blocks\.(\d)\.(\d)\.(.+)", layer):
            part = (_FIRST_BLOCK if block[1] == "0" else _LATER_BLOCKS)[block[3]]
            weights[f"features.{int(block[1]) + 1}.{block[2]}.block.{part}.{kind}"] = value
        elif layer in _ENDS:
            weights[f"features.{_ENDS[layer]}.{kind}"] = value
    weights["features.0.0.weight"] = weights["features.0.0.weight"].sum(axis=1, keepdims=True)
    return weights


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, _FILE, revision=_REVISION))
    except Exception as error:  # The hub's client passes on the errors of whichever transport it uses.
        raise Unavailable(
            f"{REPOSITORY} could not be downloaded ({type(error).__name__}); "
            f"fetch {_FILE} from {_ADDRESS} and give its folder with --backbone"
        ) from error
