"""From a photo's bytes to a prepared wing and an answer. The service and the command line both call this."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from trapnet.core.surveillance.taxa import UNKNOWN
from trapnet.core.wings.judge import Array, Verdicts
from trapnet.core.wings.model import Reading, WingModel
from trapnet.core.wings.photo import Pixels, encode_png
from trapnet.core.wings.prepare import HEIGHT, WIDTH, Wing, cut_out, prepared

NEAREST_REFERENCES = 4


@dataclass(frozen=True)
class Reference:
    """A training wing that looks like the one in hand. `similarity` is a cosine, with 1 for the same photo."""

    name: str
    taxon: str
    similarity: float
    thumbnail_png: bytes


@dataclass(frozen=True)
class WingAnswer:
    """`taxon` is "unknown" when the model declines. `confidence` is that of `best_taxon` either way.

    `probabilities` follow the model's classes.
    """

    taxon: str
    confidence: float
    best_taxon: str
    runner_up: str
    runner_up_confidence: float
    probabilities: tuple[float, ...]
    heat_map_png: bytes
    references: tuple[Reference, ...]


@dataclass(frozen=True)
class Examination:
    """`quality` is "ok", or warnings joined by "; ". `media_type` is the original's."""

    prepared_png: bytes
    quality: str
    media_type: str
    answer: WingAnswer | None


def examine(photo: bytes, model: WingModel | None) -> Examination:
    """Prepare a photo, and identify it if there is a model. The same photo always gets the same result.

    Raises BadInput for a corrupt file, one past the limits, or a photo with no usable wing.
    """
    wing = cut_out(photo)
    picture = prepared(wing)
    answer = None if model is None else _answer(wing, picture, model)
    return Examination(encode_png(picture), wing.quality, wing.media_type, answer)


def assess(wing: Wing, model: WingModel) -> tuple[Reading, Verdicts]:
    """What the network saw in one wing, and the verdict on it."""
    reading = model.read(wing)
    verdicts = model.judge(reading.scores[None], reading.embedding[None])
    if wing.mask.mean() < model.min_foreground:
        verdicts = replace(verdicts, taxon=np.array([UNKNOWN]))
    return reading, verdicts


def heat_picture(picture: Array, heat: Array) -> Pixels:
    """A heat map in colour over a prepared wing, at half size."""
    size = (WIDTH // 2, HEIGHT // 2)
    grey = cv2.resize(picture.astype(np.float32), size, interpolation=cv2.INTER_AREA)[..., None]
    strength = cv2.resize(heat.astype(np.float32), size).clip(0, 1)
    colours = cv2.applyColorMap(((0.45 + 0.5 * strength) * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)[
        ..., ::-1
    ]
    cover = 0.85 * np.minimum(1.5 * strength, 1)[..., None]
    return np.asarray((1 - cover) * 0.7 * grey + cover * colours, np.uint8)


def _answer(wing: Wing, picture: Pixels, model: WingModel) -> WingAnswer:
    reading, verdicts = assess(wing, model)
    classes, probabilities, similarity = model.info.classes, verdicts.probabilities[0], verdicts.similarity[0]
    first, second = np.argsort(-reading.scores, kind="stable")[:2]
    references = []
    if familiar := model.judge.familiar:
        for index in np.argsort(-similarity, kind="stable")[:NEAREST_REFERENCES]:
            reference, taxon = model.references[index], classes[familiar.reference_classes[index]]
            references.append(
                Reference(reference.name, taxon, float(similarity[index]), reference.thumbnail_png)
            )
    return WingAnswer(
        taxon=str(verdicts.taxon[0]),
        confidence=float(probabilities[first]),
        best_taxon=classes[first],
        runner_up=classes[second],
        runner_up_confidence=float(probabilities[second]),
        probabilities=tuple(probabilities.tolist()),
        heat_map_png=encode_png(heat_picture(picture, reading.heat)),
        references=tuple(references),
    )
