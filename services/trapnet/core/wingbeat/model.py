"""A wingbeat model: one ONNX file that turns features into answers."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.learning.onnx_file import open_session, read_metadata
from trapnet.core.wingbeat.answers import SEXES, Answers, Certainty, Label, Ladder
from trapnet.core.wingbeat.features import FEATURE_VERSION, Features, extract
from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, Floats
from trapnet.core.wingbeat.waveforms import Waveforms

__all__ = ["KIND", "TEMPERATURE_RANGE_C", "Answers", "Label", "Model", "ModelInfo", "plausible"]

KIND = "wingbeat"
MAX_CLASSES = 500
#: No mosquito flies outside this, so a reading beyond it is a broken thermometer and counts as missing.
TEMPERATURE_RANGE_C = (0.0, 50.0)


@dataclass(frozen=True)
class ModelInfo:
    """What a model file says about itself."""

    name: str
    #: (taxon, sex) for each column of the probabilities. The sex may be empty.
    classes: tuple[tuple[str, str], ...]
    feature_version: int = FEATURE_VERSION
    scores: dict[str, Any] = field(default_factory=dict)
    #: A caveat to show beside the model's answers.
    note: str = ""
    #: Whether it learnt from simulated flights.
    simulated: bool = False
    certainty: Certainty = field(default_factory=Certainty)


class Model:
    """A checked model file, ready to answer. Safe to share between threads."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._session = open_session(data)
        self.info = _read_info(read_metadata(self._session, KIND))
        if self.info.feature_version != FEATURE_VERSION:
            raise BadInput(
                f"the model learnt from version {self.info.feature_version} of the features, and this "
                f"release computes version {FEATURE_VERSION}; train it again"
            )
        #: The features that it reads, with `temperature_c` if it reads that.
        self.inputs = [value.name for value in self._session.get_inputs()]
        has_novelty = any(value.name == "novelty" for value in self._session.get_outputs())
        self._outputs = ["probabilities", "novelty"] if has_novelty else ["probabilities"]
        self._ladder = Ladder(self.info.classes, self.info.certainty)
        self._probe()

    @property
    def needs_temperature(self) -> bool:
        """Whether a temperature makes a difference to its answers."""
        return "temperature_c" in self.inputs

    def answer(self, features: Features, temperature_c: Floats) -> Answers:
        """Answer for each flight. A temperature is NaN when it is missing."""
        probabilities, novel = self._run(features, temperature_c)
        return self._ladder.answer(probabilities, features["quality"], novel)

    def _run(self, features: Features, temperature_c: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        count = len(features["quality"])
        if not count:
            return np.empty((0, len(self.info.classes)), np.float32), np.empty(0, bool)
        offered = {**features, "temperature_c": plausible(temperature_c)}
        feeds = {name: np.ascontiguousarray(offered[name], np.float32) for name in self.inputs}
        probabilities, *novelty = self._session.run(self._outputs, feeds)
        return probabilities, novelty[0].reshape(count) > 1 if novelty else np.zeros(count, bool)

    def _probe(self) -> None:
        """Run a flight, a flight with no temperature and a click, so that a faulty file never goes live."""
        samples = np.zeros((3, FRAME), np.float32)
        samples[:2] = 0.1 * np.hanning(FRAME) * np.sin(np.pi * 500 / RATE_HZ * np.arange(FRAME)) ** 6
        samples[2, FRAME // 2] = 0.5
        features = extract(Waveforms.of(list(samples), RATE_HZ))
        try:
            probabilities, _ = self._run(features, np.array([25, np.nan, 25], np.float32))
            sound = (
                probabilities.shape == (3, len(self.info.classes))
                and probabilities.dtype == np.float32
                and (probabilities >= 0).all()
                and np.allclose(probabilities.sum(axis=1), 1, atol=1e-3)
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise BadInput(
                f"the model fails on a trial batch ({str(error)[:200]}); train it again"
            ) from error
        if not sound:
            raise BadInput("the model does not give one probability for each of its classes; train it again")


def plausible(temperature_c: Floats) -> Floats:
    """`temperature_c`, with NaN for readings that cannot be right."""
    low, high = TEMPERATURE_RANGE_C
    readings = np.asarray(temperature_c, np.float32)
    return np.where((readings >= low) & (readings <= high), readings, np.float32(np.nan))


def _read_info(metadata: dict[str, Any]) -> ModelInfo:
    try:
        known = {item.name: metadata[item.name] for item in fields(ModelInfo) if item.name in metadata}
        known["feature_version"] = int(metadata["feature_version"])
        known["classes"] = tuple((taxon, sex) for taxon, sex in known["classes"])
        known["certainty"] = Certainty(
            **{rank: float(p) for rank, p in metadata.get("certainty", {}).items()}
        )
        info = ModelInfo(**known)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"the model's metadata is damaged ({error!r}); train it again") from error
    typed = [(info.name, str), (info.note, str), (info.scores, dict), (info.simulated, bool)]
    if not (
        all(isinstance(value, kind) for value, kind in typed)
        and all(taxon and isinstance(taxon, str) and sex in SEXES for taxon, sex in info.classes)
        and 1 <= len(set(info.classes)) == len(info.classes) <= MAX_CLASSES
    ):
        raise BadInput("the model's metadata is damaged (its name, note, scores or classes); train it again")
    return info
