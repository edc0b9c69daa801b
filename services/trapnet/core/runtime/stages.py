"""The stages: plain functions from a batch to batches, shared by streaming, standalone and reclassifying."""

from dataclasses import dataclass

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.runtime.batches import DetectionBatch, FeatureBatch, FrameBatch
from trapnet.core.wingbeat.features import FEATURE_VERSION, MEASURES, expand, extract_compact
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.screening import faults

#: The sensor type that stands for every type with no model of its own.
ANY_SENSOR = ""
#: Where no Kafka message bounds a batch of frames, it is split to this size for the stages.
BLOCK_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Lineup:
    """The wingbeat models in use. `active` and `trial` map sensor types to model ids."""

    active: dict[str, int]
    trial: dict[str, int]
    models: dict[int, Model]

    def model_ids(self, sensor_type: str) -> tuple[int, ...]:
        """The model whose answers count, then the one on trial if there is one."""
        active = self.active.get(sensor_type, self.active[ANY_SENSOR])
        trial = self.trial.get(sensor_type, self.trial.get(ANY_SENSOR, active))
        return (active,) if trial == active else (active, trial)


def compute_features(frames: FrameBatch) -> list[FeatureBatch]:
    if found := faults(frames.waveforms):
        raise BadInput(next(iter(found.values())))
    return [FeatureBatch(frames.flights, FEATURE_VERSION, extract_compact(frames.waveforms))]


def classify(batch: FeatureBatch, lineup: Lineup) -> list[DetectionBatch]:
    """A batch of detections for each choice of models that the flights' sensor types call for."""
    if batch.feature_version != FEATURE_VERSION:
        raise BadInput(f"the features are version {batch.feature_version}, not {FEATURE_VERSION}")
    sensor_types = batch.flights["sensor_type"]
    choices: dict[tuple[int, ...], list[bytes]] = {}
    for sensor_type in set(sensor_types.tolist()):
        choices.setdefault(lineup.model_ids(sensor_type.decode()), []).append(sensor_type)
    detections = []
    for model_ids, chosen in choices.items():
        part = batch if len(choices) == 1 else batch.take(np.flatnonzero(np.isin(sensor_types, chosen)))
        temperature_c = part.flights["temperature_c"]
        read = {name for key in model_ids for name in lineup.models[key].inputs} - {"temperature_c"}
        features = expand(part.features, [*read, "quality"])
        answers = {key: lineup.models[key].answer(features, temperature_c) for key in model_ids}
        measures = {name: part.features[name] for name in (*MEASURES, "quality")}
        detections.append(DetectionBatch(part.flights, measures, answers))
    return detections
