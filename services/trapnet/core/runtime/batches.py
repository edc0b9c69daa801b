"""The batches that stages take and give, and their form on the wire (see topics.proto)."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.runtime.flights import FLIGHT, LATEST_US, Flights
from trapnet.core.surveillance.taxa import MAX_NAME_LENGTH, Rank
from trapnet.core.wingbeat.answers import SEXES, Answers, Label
from trapnet.core.wingbeat.waveforms import SAMPLE_TYPES, Waveforms
from trapnet.v1 import topics_pb2 as pb

Rows = NDArray[np.intp]
Arrays = dict[str, NDArray[Any]]

#: The model id of answers that came from the sensor itself.
SENSOR_MODEL_ID = 0

_FIELDS = FLIGHT.names or ()
#: These are left out of a message when they hold only zeros.
_OPTIONAL = ("claim", "sensor_type", "doubtful_time")
_TENSOR_TYPES = ("<f2", "<f4", "<f8", "|u1", "|i1", "<u2", "<i2", "<i4", "<i8", "|b1")


class Batch(ABC):
    """The items of one message, or of several joined."""

    #: The topic's name, without the installation's prefix.
    topic: ClassVar[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Rows) -> Self: ...

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One batch from several with the same `form`."""

    @abstractmethod
    def encode(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def decode(cls, data: bytes) -> Self:
        """Raises if `data` is not a whole, consistent batch."""

    @property
    def form(self) -> Hashable:
        return None

    @property
    def sizes(self) -> NDArray[np.int64]:
        """Roughly the bytes of each item on the wire, erring high."""
        return np.full(len(self), 256)


B = TypeVar("B", bound=Batch)


def joined(batches: Iterable[B]) -> list[B]:
    """As few batches as hold the same items."""
    groups: dict[Hashable, list[B]] = {}
    for batch in batches:
        if len(batch):
            groups.setdefault((batch.topic, batch.form), []).append(batch)
    return [parts[0] if len(parts) == 1 else parts[0].join(parts) for parts in groups.values()]


def split(batch: B, max_bytes: int) -> list[B]:
    """Batches of about `max_bytes` at most, plus their first item."""
    ends = np.cumsum(batch.sizes)
    if not len(ends) or ends[-1] <= max_bytes:
        return [batch]
    edges = np.flatnonzero(np.diff((ends - 1) // max_bytes)) + 1
    return [batch.take(rows) for rows in np.split(np.arange(len(batch)), edges)]


@dataclass(frozen=True)
class FlightBatch(Batch):
    flights: Flights

    def __len__(self) -> int:
        return len(self.flights)


def flights_of(parts: Sequence[FlightBatch]) -> Flights:
    # np.concatenate compares structured types field by field, which costs more than the copy.
    return np.frombuffer(b"".join(part.flights.tobytes() for part in parts), FLIGHT)


@dataclass(frozen=True)
class FrameBatch(FlightBatch):
    topic = "frames"
    waveforms: Waveforms

    @property
    def form(self) -> Hashable:
        # Copying a large batch into a larger one would gain nothing.
        return id(self) if len(self.waveforms.data) >= 2**20 else None

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.waveforms.sizes + 128

    def take(self, rows: Rows) -> Self:
        return type(self)(self.flights[rows], self.waveforms.take(rows))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(flights_of(parts), Waveforms.join([part.waveforms for part in parts]))

    def encode(self) -> bytes:
        columns = {name: column.tobytes() for name, column in vars(self.waveforms).items()}
        return pb.FrameBatch(flights=_pack_flights(self.flights), **columns).SerializeToString()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        message = pb.FrameBatch.FromString(data)
        flights = _unpack_flights(message.flights)
        waveforms = Waveforms(
            np.frombuffer(message.data, np.uint8),
            _column(message, "sample_count", "<i4", len(flights)),
            _column(message, "sample_rate_hz", "<i4", len(flights)),
            _column(message, "sample_bytes", "u1", len(flights)),
        )
        if (
            not set(waveforms.sample_bytes.tolist()) <= SAMPLE_TYPES.keys()
            or min(waveforms.sample_count.min(), waveforms.sample_rate_hz.min()) < 0
            or waveforms.sample_rate_hz.max() >= 2**24
            or waveforms.sizes.sum() != len(waveforms.data)
        ):
            raise BadInput("the samples do not match their stated lengths, rates and types")
        return cls(flights, waveforms)


@dataclass(frozen=True)
class FeatureBatch(FlightBatch):
    topic = "features"
    feature_version: int
    features: Arrays

    @property
    def form(self) -> Hashable:
        return self.feature_version, _shapes(self.features)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.full(len(self), 128 + sum(values[:1].nbytes for values in self.features.values()))

    def take(self, rows: Rows) -> Self:
        return replace(self, flights=self.flights[rows], features=_take(self.features, rows))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(flights_of(parts), parts[0].feature_version, _join([part.features for part in parts]))

    def encode(self) -> bytes:
        message = pb.FeatureBatch(flights=_pack_flights(self.flights), feature_version=self.feature_version)
        for name, values in self.features.items():
            _pack(message.features[name], values)
        return message.SerializeToString(deterministic=True)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        message = pb.FeatureBatch.FromString(data)
        flights = _unpack_flights(message.flights)
        features = {name: _unpack(tensor, len(flights)) for name, tensor in message.features.items()}
        return cls(flights, message.feature_version, features)


@dataclass(frozen=True)
class DetectionBatch(FlightBatch):
    topic = "detections"
    #: Empty when the sensor gave the answers.
    measures: Arrays
    #: By model id. The first model's answers count; a second is on trial.
    answers: dict[int, Answers]

    @property
    def form(self) -> Hashable:
        models = tuple((key, answers.probabilities.shape[1:]) for key, answers in self.answers.items())
        return models, _shapes(self.measures)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.full(len(self), 320 + sum(a.probabilities[:1].nbytes for a in self.answers.values()))

    def take(self, rows: Rows) -> Self:
        answers = {key: _relabelled([a], _take(_answer_columns(a), rows)) for key, a in self.answers.items()}
        return type(self)(self.flights[rows], _take(self.measures, rows), answers)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        answers = {}
        for key in parts[0].answers:
            each = [part.answers[key] for part in parts]
            columns = _join([_answer_columns(part) for part in each])
            starts = np.cumsum([0, *(len(part.labels) for part in each[:-1])])
            columns["label"] = columns["label"] + np.repeat(starts, [len(part) for part in parts])
            answers[key] = _relabelled(each, columns)
        return cls(flights_of(parts), _join([part.measures for part in parts]), answers)

    def encode(self) -> bytes:
        message = pb.DetectionBatch(flights=_pack_flights(self.flights))
        for name, values in self.measures.items():
            _pack(message.measures[name], values)
        for key, answers in self.answers.items():
            packed = message.answers.add(
                model_id=key,
                labels=[pb.Label(**label._asdict()) for label in answers.labels],
                label=answers.label.astype("<i2").tobytes(),
                best=answers.best.astype("<i2").tobytes(),
                confidence=answers.confidence.astype("<f4").tobytes(),
            )
            _pack(packed.probabilities, answers.probabilities)
        return message.SerializeToString(deterministic=True)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        message = pb.DetectionBatch.FromString(data)
        flights = _unpack_flights(message.flights)
        answers = {packed.model_id: _unpack_answers(packed, len(flights)) for packed in message.answers}
        measures = {name: _unpack(tensor, len(flights)) for name, tensor in message.measures.items()}
        if not answers:
            raise BadInput("the batch has no answers")
        return cls(flights, measures, answers)


@dataclass(frozen=True)
class RecordBatch(Batch):
    """A batch of whole messages, for topics that are too quiet to need columns."""

    message_type: ClassVar[Any]
    records: Sequence[Any]

    def __len__(self) -> int:
        return len(self.records)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.array([record.ByteSize() + 8 for record in self.records], np.int64)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.records[row] for row in rows.tolist()])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls([record for part in parts for record in part.records])

    def encode(self) -> bytes:
        data: bytes = self.message_type(records=self.records).SerializeToString()
        return data

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if not (records := cls.message_type.FromString(data).records):
            raise BadInput("the batch is empty")
        return cls(records)


class TelemetryBatch(RecordBatch):
    topic = "telemetry"
    message_type = pb.TelemetryBatch


class IdentificationBatch(RecordBatch):
    topic = "identifications"
    message_type = pb.IdentificationBatch


class DeadLetterBatch(RecordBatch):
    topic = "dead-letters"
    message_type = pb.DeadLetterBatch


BATCH_TYPES: dict[str, type[Batch]] = {
    kind.topic: kind
    for kind in (
        FrameBatch,
        FeatureBatch,
        DetectionBatch,
        TelemetryBatch,
        IdentificationBatch,
        DeadLetterBatch,
    )
}
#: What the writer reads.
STORED_TYPES = [kind for kind in BATCH_TYPES.values() if kind is not FeatureBatch]


def _pack_flights(flights: Flights) -> pb.FlightColumns:
    columns = {name: flights[name].tobytes() for name in _FIELDS}
    return pb.FlightColumns(
        **{name: data for name, data in columns.items() if name not in _OPTIONAL or data != bytes(len(data))}
    )


def _unpack_flights(message: pb.FlightColumns) -> Flights:
    flights = np.zeros(len(message.time_us) // 8, FLIGHT)
    if not len(flights):
        raise BadInput("the batch is empty")
    for name in _FIELDS:
        if name not in _OPTIONAL or getattr(message, name):
            flights[name] = _column(message, name, FLIGHT[name], len(flights))
    for name in ("time_us", "received_us"):
        if not 0 <= flights[name].min() <= flights[name].max() < LATEST_US:
            raise BadInput(f"the column {name} holds times out of range")
    return flights


def _column(message: Message, name: str, dtype: Any, count: int) -> NDArray[Any]:
    data = getattr(message, name)
    if len(data) != count * np.dtype(dtype).itemsize:
        raise BadInput(f"the column {name} does not hold one value for each of {count} flights")
    return np.frombuffer(data, dtype)


def _pack(tensor: pb.Tensor, values: NDArray[Any]) -> None:
    tensor.dtype, tensor.data = values.dtype.str, values.tobytes()
    tensor.shape.extend(values.shape[1:])


def _unpack(tensor: pb.Tensor, count: int) -> NDArray[Any]:
    if tensor.dtype not in _TENSOR_TYPES:
        raise BadInput(f"{tensor.dtype[:20]!r} is not a type of number")
    return np.frombuffer(tensor.data, tensor.dtype).reshape(count, *tensor.shape)


def _unpack_answers(packed: pb.AnswerColumns, count: int) -> Answers:
    labels = tuple(Label(label.taxon, Rank(label.rank), label.sex) for label in packed.labels)
    label = _column(packed, "label", "<i2", count)
    probabilities = _unpack(packed.probabilities, count)
    if (
        not 0 <= label.min() <= label.max() < len(labels)
        or not all(0 < len(taxon) <= MAX_NAME_LENGTH and sex in SEXES for taxon, _, sex in labels)
        or probabilities.ndim != 2
    ):
        raise BadInput("the answers do not match their labels")
    best, confidence = _column(packed, "best", "<i2", count), _column(packed, "confidence", "<f4", count)
    return Answers(labels=labels, label=label, best=best, confidence=confidence, probabilities=probabilities)


def _answer_columns(answers: Answers) -> Arrays:
    return {name: getattr(answers, name) for name in ("label", "best", "confidence", "probabilities")}


def _relabelled(sources: Sequence[Answers], columns: Arrays) -> Answers:
    """Answers whose `label` column indexes the sources' labels end to end, with each used label kept once."""
    every = [label for source in sources for label in source.labels]
    used, inverse = np.unique(columns["label"], return_inverse=True)
    kept: dict[Label, int] = {}
    index = np.array([kept.setdefault(every[old], len(kept)) for old in used.tolist()], np.int16)
    return Answers(labels=tuple(kept), **{**columns, "label": index[inverse]})


def _take(arrays: Arrays, rows: Rows) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _join(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _shapes(arrays: Mapping[str, NDArray[Any]]) -> Hashable:
    return frozenset((name, values.dtype.str, values.shape[1:]) for name, values in arrays.items())
