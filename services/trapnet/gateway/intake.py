"""Checks an upload item by item, and packs what is good into batches."""

import math
import struct
from hashlib import sha256
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from trapnet.core.errors import BadInput, TooLarge
from trapnet.core.runtime.batches import SENSOR_MODEL_ID, Batch, DetectionBatch, FrameBatch, TelemetryBatch
from trapnet.core.runtime.flights import FLIGHT, Flights, flight_id
from trapnet.core.runtime.keys import Sender
from trapnet.core.surveillance.taxa import rank_of, split_label
from trapnet.core.surveillance.temperature import checked_temperature
from trapnet.core.wingbeat.answers import Answers, Label
from trapnet.core.wingbeat.audio import MAX_TRIGGERED_S, Recording, read_audio
from trapnet.core.wingbeat.screening import faults, rate_fault
from trapnet.core.wingbeat.transit import cut_flights
from trapnet.core.wingbeat.waveforms import SAMPLE_TYPES, Waveforms
from trapnet.gateway.clock import Claimed, read_time
from trapnet.v1 import ingest_pb2 as pb
from trapnet.v1.topics_pb2 import Telemetry

MAX_ITEMS = 10_000
MAX_FLIGHT_BYTES = 4 * 2**20
MAX_DECODED_SAMPLES = 16_000_000
MAX_INTERVAL_US = 31 * 86_400_000_000
MAX_SENDER_ID_LENGTH = 200

_CONTINUOUS = pb.RECORDING_KIND_CONTINUOUS
_LEADING_INT64 = struct.Struct(">q")
_SAMPLE_BYTES = {"pcm16": 2, "float32": 4}
_RANGES = {
    "humidity_pct": (0, 100),
    "confidence": (0, 1),
    "battery_v": (0, 1_000),
    "latitude": (-90, 90),
    "longitude": (-180, 180),
}


class Intake:
    """One request. `results` holds once `batches` are durable."""

    def __init__(self, request: pb.UploadRequest, trap: Sender, zone: ZoneInfo, now_us: int) -> None:
        if not 0 < len(request.items) <= MAX_ITEMS:
            kind = TooLarge if request.items else BadInput
            raise kind(f"a request takes from 1 to {MAX_ITEMS:,} items, and this has {len(request.items):,}")
        self._trap_id, self._zone, self._now_us = trap.id, zone, now_us
        self._sensor_type = trap.sensor_type.encode()
        self._samples_left = MAX_DECODED_SAMPLES
        # Each frame is (result, flight, samples, rate, width), and each call is (flight, label, confidence).
        self._frames: list[tuple[pb.ItemResult, tuple[Any, ...], bytes, int, int]] = []
        self._calls: list[tuple[tuple[Any, ...], Label, float]] = []
        self._telemetry: list[Telemetry] = []

        self.response = pb.UploadResponse()
        self.refused = 0
        new_result = self.response.results.add
        for item in request.items:
            result = new_result()
            result.accepted = True
            try:
                self._take(item, result)
            except BadInput as error:
                self._refuse(result, str(error))
        candidates = (self._frame_batch(), self._detection_batch(), TelemetryBatch(self._telemetry))
        self.batches: list[Batch] = [batch for batch in candidates if batch]

    def _refuse(self, result: pb.ItemResult, reason: str) -> None:
        self.refused += result.accepted
        result.Clear()
        result.error = reason

    def _take(self, item: pb.Item, result: pb.ItemResult) -> None:
        content = item.WhichOneof("content")
        if content is None:
            raise BadInput(
                "the item is empty; give a recording, classified_flight, heartbeat or interval_count"
            )
        claimed = read_time(item.time, self._zone, self._now_us)
        if content in ("heartbeat", "interval_count"):
            self._take_telemetry(item, claimed, result)
            return
        if claimed.doubt:
            result.warning = f"{claimed.doubt}; the flight is kept, and enters no count"
        weather = _weather(item, result)
        if content == "recording":
            self._take_recording(item, claimed, weather, result)
        else:
            self._take_call(item, claimed, weather, result)

    def _take_recording(
        self, item: pb.Item, claimed: Claimed, weather: tuple[float, float], result: pb.ItemResult
    ) -> None:
        sent = item.recording
        data, rate_hz, width = self._samples(sent)
        kind = sent.kind
        if kind == _CONTINUOUS or (not kind and len(data) > MAX_TRIGGERED_S * rate_hz * width):
            cuts = _cut(sent, Recording(np.frombuffer(data, SAMPLE_TYPES[width]), rate_hz))
        else:
            cuts = [(0, data)]
        if len(data) > MAX_FLIGHT_BYTES and any(len(samples) > MAX_FLIGHT_BYTES for _, samples in cuts):
            raise BadInput(
                f"one flight may take {MAX_FLIGHT_BYTES >> 20} MiB; record less, or at a lower rate"
            )
        time_us, wall_us = claimed.time_us, claimed.wall_us
        for offset_us, samples in cuts:
            # With no usable time, the text as sent stands in for it.
            salt = b"" if time_us is not None else f"{item.time}+{offset_us}".encode()
            digest = self._digest(b"samples", salt, samples)
            claim = 0 if wall_us is None else self._digest(b"wall", b"%d %d" % (wall_us + offset_us, digest))
            flight = self._flight(item, claimed, offset_us, digest, claim, weather, result)
            self._frames.append((result, flight, samples, rate_hz, width))

    def _samples(self, sent: pb.Recording) -> tuple[bytes, int, int]:
        """The samples as sent, their rate, and the bytes in each."""
        form = sent.WhichOneof("samples")
        if form == "audio_file":
            recording = read_audio(sent.audio_file, max_samples=self._samples_left)
            self._samples_left -= len(recording.samples)
            return recording.samples.tobytes(), recording.sample_rate_hz, recording.samples.itemsize
        if form is None or not (data := getattr(sent, form)):
            raise BadInput("the recording is empty: it has no samples")
        if len(data) % (width := _SAMPLE_BYTES[form]):
            raise BadInput(f"the recording is truncated: {len(data):,} bytes are not whole {form} samples")
        if fault := rate_fault(rate_hz := sent.sample_rate_hz):
            raise BadInput(fault)
        return data, rate_hz, width

    def _take_call(
        self, item: pb.Item, claimed: Claimed, weather: tuple[float, float], result: pb.ItemResult
    ) -> None:
        call = item.classified_flight
        if not 0 < len(call.sender_id) <= MAX_SENDER_ID_LENGTH:
            raise BadInput(
                f"sender_id needs 1 to {MAX_SENDER_ID_LENGTH} characters, so that repeats count once"
            )
        taxon, sex = split_label(call.label[:1_000])
        if not taxon or not taxon.isprintable():
            raise BadInput("label needs a taxon and optionally a sex, such as `Aedes female`")
        confidence = _within_range(call, "confidence", result)
        digest = self._digest(b"sender id", call.sender_id.encode())
        flight = self._flight(item, claimed, 0, digest, digest, weather, result)
        self._calls.append((flight, Label(taxon, rank_of(taxon), sex), confidence))

    def _take_telemetry(self, item: pb.Item, claimed: Claimed, result: pb.ItemResult) -> None:
        if claimed.doubt or claimed.time_us is None:
            raise BadInput(claimed.doubt)
        record = Telemetry(
            trap_id=self._trap_id, time_us=claimed.time_us, received_us=self._now_us, item=item
        )
        record.DiscardUnknownFields()
        record.item.ClearField("time")
        _weather(record.item, result)
        if item.HasField("heartbeat"):
            for name in ("battery_v", "latitude", "longitude"):
                _within_range(record.item.heartbeat, name, result)
        else:
            count = record.item.interval_count
            end = read_time(count.end_time or "none", self._zone, self._now_us)
            if end.doubt or end.time_us is None:
                raise BadInput(f"end_time: {end.doubt}")
            if not 0 < end.time_us - claimed.time_us <= MAX_INTERVAL_US:
                raise BadInput("end_time must come after the item's time, by at most 31 days")
            if count.count > 10**9:
                raise BadInput(f"a count of {count.count:,} cannot be right")
            record.end_us = end.time_us
            count.ClearField("end_time")
            for name in ("latitude", "longitude"):
                _within_range(count, name, result)
        self._telemetry.append(record)

    def _digest(self, kind: bytes, salt: bytes, content: bytes = b"") -> int:
        """Stored flights are identified by this, so it can never change."""
        hashed = sha256(b"%b %d %d %b%b" % (kind, self._trap_id, len(salt), salt, content)).digest()
        digest: int = _LEADING_INT64.unpack_from(hashed)[0]
        return digest

    def _flight(
        self,
        item: pb.Item,
        claimed: Claimed,
        offset_us: int,
        digest: int,
        claim: int,
        weather: tuple[float, float],
        result: pb.ItemResult,
    ) -> tuple[Any, ...]:
        """A row of FLIGHT."""
        time_us = 0 if claimed.time_us is None else claimed.time_us + offset_us
        doubtful = ascii(item.time[:40])[1:-1].encode() if claimed.doubt else b""
        result.flight_ids.append(flight_id(time_us, digest))
        return time_us, digest, claim, self._trap_id, self._sensor_type, self._now_us, doubtful, *weather

    def _frame_batch(self) -> FrameBatch | None:
        if not self._frames:
            return None
        results, flights, samples, rates, widths = zip(*self._frames, strict=True)
        sample_bytes = np.array(widths, np.uint8)
        sample_count = np.array(list(map(len, samples)), np.int32) // sample_bytes
        data = np.frombuffer(b"".join(samples), np.uint8)
        batch = FrameBatch(
            _flights(flights), Waveforms(data, sample_count, np.array(rates, np.int32), sample_bytes)
        )
        refused = faults(batch.waveforms)
        for row, reason in refused.items():
            self._refuse(results[row], reason)
        return batch.take(np.delete(np.arange(len(batch)), list(refused))) if refused else batch

    def _detection_batch(self) -> DetectionBatch | None:
        if not self._calls:
            return None
        flights, labels, confidence = zip(*self._calls, strict=True)
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        answers = Answers(
            labels=tuple(places),
            label=np.array([places[label] for label in labels], np.int16),
            best=np.full(len(labels), -1, np.int16),
            confidence=np.array(confidence, np.float32),
            probabilities=np.empty((len(labels), 0), np.float32),
        )
        return DetectionBatch(_flights(flights), {}, {SENSOR_MODEL_ID: answers})


def _cut(sent: pb.Recording, recording: Recording) -> list[tuple[int, bytes]]:
    """The start in microseconds and the samples of each transit that the upload owns."""
    own_to_s = sent.own_to_s if sent.HasField("own_to_s") else recording.duration_s
    if not 0 <= sent.own_from_s < own_to_s <= recording.duration_s + 0.001:
        raise BadInput(f"the owned span must lie within the recording's {recording.duration_s:g} s")
    transits = cut_flights(recording, own_from_s=sent.own_from_s, own_to_s=own_to_s)
    parts = np.split(transits.waveforms.data, np.cumsum(transits.waveforms.sizes))
    return [
        (round(start_s * 1e6), part.tobytes()) for start_s, part in zip(transits.start_s, parts, strict=False)
    ]


def _flights(rows: tuple[tuple[Any, ...], ...]) -> Flights:
    return np.array(list(rows), FLIGHT)


def _weather(item: pb.Item, result: pb.ItemResult) -> tuple[float, float]:
    temperature_c = item.temperature_c
    if not temperature_c and not item.HasField("temperature_c"):
        temperature_c = math.nan
    elif not math.isnan(temperature_c):
        try:
            checked_temperature(temperature_c)
        except BadInput as error:
            _leave_out(item, "temperature_c", str(error), result)
            temperature_c = math.nan
    return temperature_c, _within_range(item, "humidity_pct", result)


def _within_range(message: Any, name: str, result: pb.ItemResult) -> float:
    """An optional reading, or NaN. A broken thermometer or GPS must not cost the item."""
    if not message.HasField(name):
        return math.nan
    low, high = _RANGES[name]
    value: float = getattr(message, name)
    if low <= value <= high:
        return value
    _leave_out(message, name, f"{name} {value:g} is outside {low} to {high}", result)
    return math.nan


def _leave_out(message: Any, name: str, cause: str, result: pb.ItemResult) -> None:
    message.ClearField(name)
    result.warning = "; ".join(filter(None, [result.warning, f"{cause}; it is left out"]))
