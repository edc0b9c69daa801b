"""A model is one ONNX file. What trapnet needs to know about it is JSON in the file's metadata."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import onnxruntime

from trapnet.core.errors import BadInput

if TYPE_CHECKING:
    import onnx

M = TypeVar("M")

METADATA_KEY = "trapnet"
#: Raised when the metadata changes so that an older release would misread it.
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 512 * 2**20

# ONNX Runtime looks for external weights under this folder. Nothing can lie under a file, so a model that
# names other files fails to load instead of reading them from the working directory.
_NO_FOLDER = __file__


def open_session(data: bytes, *, threads: int = 1) -> Any:
    """An ONNX Runtime session for the model file `data`. It uses no CPU while idle."""
    if len(data) > MAX_MODEL_BYTES:
        raise BadInput(f"the model file is over the limit of {MAX_MODEL_BYTES >> 20} MB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", _NO_FOLDER)
    try:
        return onnxruntime.InferenceSession(
            data, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        if "external" in str(error).lower() or _NO_FOLDER in str(error):
            raise BadInput("the model keeps its weights in other files; save it as one ONNX file") from error
        cause = str(error).rpartition(" : ")[2].strip()[:200]
        raise BadInput(f"not an ONNX model file ({cause}); give a file that trapnet trained") from error


def load(path: Path, kind: Callable[[bytes], M]) -> M:
    """The model in a file. Of one that is too large, only enough is read to refuse it."""
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, MAX_MODEL_BYTES + 1))
    try:
        return kind(data)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from error


def read_metadata(session: Any, kind: str) -> dict[str, Any]:
    """The metadata that `with_metadata` stored. Refuses a model of another `kind`, or from a later release."""
    try:
        text = session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        metadata = json.loads(text, parse_constant=lambda _not_a_number: None)
        found_kind, version = metadata.pop("kind"), int(metadata.pop("format_version"))
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise BadInput("the ONNX file has no trapnet metadata; give a file that trapnet trained") from error
    if version > FORMAT_VERSION:
        raise BadInput(f"the model file is in format {version}, from a later release; upgrade trapnet")
    if found_kind != kind:
        raise BadInput(f"this is a {found_kind} model, and a {kind} model is needed")
    return dict(metadata)


def with_metadata(model: "onnx.ModelProto", kind: str, metadata: Mapping[str, Any]) -> bytes:
    """The model file for `model`, which is changed in place. The same arguments give the same bytes."""
    text = json.dumps({**metadata, "kind": kind, "format_version": FORMAT_VERSION}, sort_keys=True)
    del model.metadata_props[:]
    model.metadata_props.add(key=METADATA_KEY, value=text)
    return bytes(model.SerializeToString(deterministic=True))
