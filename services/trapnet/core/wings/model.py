"""A wing model: one ONNX file, whose metadata holds its calibration and its reference wings.

The network takes `views` (n × 1 × 192 × 384, in 0-1). It gives `evidence`, a map for each class whose sum
is that class's score, and `embedding`, by which wings are compared.
"""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.learning.onnx_file import open_session, read_metadata, with_metadata
from trapnet.core.learning.scores import Scores
from trapnet.core.surveillance.taxa import MAX_NAME_LENGTH
from trapnet.core.wings import alignment, views
from trapnet.core.wings.judge import Array, Familiar, Judge
from trapnet.core.wings.photo import Pixels, encode_png
from trapnet.core.wings.prepare import HEIGHT, WIDTH, Wing, prepared

if TYPE_CHECKING:
    import onnx

KIND = "wing"
INPUT = {"views": ("n", 1, HEIGHT, WIDTH)}
HEAT_SHAPE = (HEIGHT // 4, WIDTH // 4)

_ARRAY_TYPES = {"float16": "<f2", "float64": "<f8", "int8": "i1", "int64": "<i8"}


@dataclass(frozen=True)
class ModelInfo:
    """`scores` are on wings held out of training, and empty when there are none."""

    name: str
    classes: tuple[str, ...]
    scores: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    simulated: bool = False


@dataclass(frozen=True)
class ReferenceWing:
    name: str
    thumbnail_png: bytes


@dataclass(frozen=True)
class Reading:
    """What the network made of a wing. `heat` is the evidence for the best class, in 0-1, at quarter size."""

    scores: Array
    embedding: Array
    heat: Array


class WingModel:
    """Safe to use from several threads. Raises BadInput when `data` is not a trapnet wing model."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._session = open_session(data)
        metadata = read_metadata(self._session, KIND)
        try:
            self._unpack(metadata)
            blank = self._run(np.zeros((1, HEIGHT, WIDTH), np.float32), np.eye(3))
            verdicts = self.judge(blank.scores[None], blank.embedding[None])
            sizes = (len(self.info.classes), len(self.references))
            sound = sizes == (len(blank.scores), verdicts.similarity.shape[1])
            sound = sound and bool(np.isfinite(verdicts.probabilities).all())
        except Exception as error:  # A damaged file can fail in NumPy or ONNX Runtime in any number of ways.
            raise BadInput(f"the wing model is damaged ({error!r:.80}); train or copy it again") from error
        if not sound:
            raise BadInput("the wing model's network does not match its classes; train or copy it again")

    def read(self, wing: Wing) -> Reading:
        """Run the network on fixed views of the wing, so that the same photo always reads the same."""
        if self._template is None:
            return self._run(views.published_views(prepared(wing)), np.eye(3))
        picture = views.transmitted(wing)
        pose = alignment.find_pose(picture, self._template)
        return self._run(views.aligned_views(picture, pose), pose)

    def _run(self, pictures: Array, pose: alignment.Pose) -> Reading:
        # One view at a time keeps the maps in the processor's cache, which is faster than a batch.
        results = [
            self._session.run(["evidence", "embedding"], {"views": each[None, None]}) for each in pictures
        ]
        evidence, embeddings = (np.concatenate(each) for each in zip(*results, strict=True))
        scores = evidence.sum(axis=(2, 3)).mean(axis=0)
        return Reading(scores, embeddings.mean(axis=0), heat_map(evidence[0], int(scores.argmax()), pose))

    def _unpack(self, metadata: dict[str, Any]) -> None:
        info, rule = metadata["info"], metadata["judge"]
        classes = tuple(info["classes"])
        if len(set(classes)) < max(2, len(classes)) or any(
            len(each.strip()) > MAX_NAME_LENGTH for each in classes
        ):
            raise ValueError("it needs two or more distinct class names")
        self.info = ModelInfo(
            str(info["name"]), classes, dict(info["scores"]), str(info["note"]), bool(info["simulated"])
        )
        familiar = rule["familiar"] and Familiar(
            **{key: _array(each) for key, each in rule["familiar"].items()}
        )
        self.judge = Judge(classes, familiar, rule["slope"], rule["offset"], rule["max_strangeness"])
        if familiar and not set(familiar.reference_classes.tolist()) <= set(range(len(classes))):
            raise ValueError("a reference wing has no class")
        self.references = tuple(
            ReferenceWing(str(name), base64.b64decode(png)) for name, png in metadata["references"]
        )
        #: A wing that fills less of its picture than this was not cut out as the model expects.
        self.min_foreground = float(metadata["min_foreground"])
        self._template = metadata["template"] and _array(metadata["template"]).reshape(
            alignment.TEMPLATE_SHAPE
        )


def model_file(
    network: "onnx.ModelProto",
    info: ModelInfo,
    judge: Judge,
    references: Sequence[ReferenceWing] = (),
    *,
    template: Array | None = None,
    min_foreground: float = 0,
) -> bytes:
    """With a `template` the network sees aligned, transmitted views; without, the paper's preparation."""
    familiar = judge.familiar and {key: _packed(value) for key, value in vars(judge.familiar).items()}
    rule = {"slope": judge.slope, "offset": judge.offset, "max_strangeness": judge.max_strangeness}
    metadata = {
        "info": asdict(info),
        "judge": {**rule, "familiar": familiar},
        "references": [[each.name, base64.b64encode(each.thumbnail_png).decode()] for each in references],
        "template": None if template is None else _packed(template),
        "min_foreground": min_foreground,
    }
    return with_metadata(network, KIND, metadata)


def headline(scores: Scores) -> dict[str, Any]:
    """The few figures that a model file keeps."""
    kept = ("count", "groups", "balanced_accuracy", "macro_f1", "accuracy", "calibration_error")
    return {key: value for key, value in scores.as_json().items() if key in kept}


def reference_wing(name: str, picture: Pixels) -> ReferenceWing:
    small = cv2.resize(picture, (WIDTH // 3, HEIGHT // 3), interpolation=cv2.INTER_AREA)
    return ReferenceWing(name, encode_png(np.asarray(small, np.uint8)))


def heat_map(evidence: Array, best: int, pose: alignment.Pose) -> Array:
    """Where class `best` gains over the average class, moved from the aligned picture back onto the wing."""
    gain = np.maximum(evidence[best] - evidence.mean(axis=0), 0).astype(np.float32)
    quarter = np.diag([0.25, 0.25, 1])
    large = cv2.resize(gain, HEAT_SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
    heat = np.maximum(alignment.warp(large, quarter @ np.linalg.inv(quarter @ pose)), 0)
    result: Array = heat / (heat.max() + 1e-12)
    return result


def _packed(array: Array) -> dict[str, Any]:
    data = base64.b64encode(array.astype(_ARRAY_TYPES[array.dtype.name]).tobytes()).decode()
    return {"type": array.dtype.name, "shape": array.shape, "base64": data}


def _array(packed: dict[str, Any]) -> Array:
    return np.frombuffer(base64.b64decode(packed["base64"]), _ARRAY_TYPES[packed["type"]]).reshape(
        packed["shape"]
    )
