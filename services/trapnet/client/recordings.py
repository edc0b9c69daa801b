"""Recordings as items to upload."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.audio import MAX_TRIGGERED_S, open_audio, read_span
from trapnet.core.wingbeat.screening import MAX_FLIGHT_S
from trapnet.core.wingbeat.transit import pieces
from trapnet.core.wingbeat.waveforms import Samples
from trapnet.v1 import ingest_pb2 as pb


def recording_item(
    samples: Samples,
    sample_rate_hz: int,
    time: datetime | str,
    *,
    temperature_c: float | None = None,
    **fields: Any,
) -> pb.Item:
    """One flight, from int16 or float32 samples. `fields` are other fields of `Recording`."""
    form = {"<i2": "pcm16", "<f4": "float32"}.get(samples.dtype.str)
    if form is None or samples.ndim != 1:
        raise BadInput(
            f"samples must be one row of int16 or float32, not {samples.dtype} of shape {samples.shape}"
        )
    fields = {"kind": pb.RECORDING_KIND_TRIGGERED, form: samples.tobytes(), **fields}
    return pb.Item(
        time=time if isinstance(time, str) else time.isoformat(),
        temperature_c=temperature_c,
        recording=pb.Recording(sample_rate_hz=sample_rate_hz, **fields),
    )


def file_items(
    path: Path, time: str, *, temperature_c: float | None = None, continuous: bool | None = None
) -> Iterator[pb.Item]:
    """An audio file that began at `time`: one item if it is one flight, or else overlapping pieces."""
    with open_audio(path) as file:
        duration_s = file.frames / file.samplerate
        if continuous is False and duration_s > MAX_FLIGHT_S:
            raise BadInput(
                f"{duration_s:.1f} s is too long for one flight; send it as a continuous recording"
            )
        if continuous is False or (continuous is None and duration_s <= MAX_TRIGGERED_S):
            whole = read_span(file, file.frames)
            yield recording_item(whole.samples, whole.sample_rate_hz, time, temperature_c=temperature_c)
            return
    for piece in pieces(path):
        yield recording_item(
            piece.recording.samples,
            piece.recording.sample_rate_hz,
            _later(time, piece.start_s),
            temperature_c=temperature_c,
            kind=pb.RECORDING_KIND_CONTINUOUS,
            own_from_s=piece.own_from_s,
            own_to_s=piece.own_to_s,
        )


def _later(time: str, seconds: float) -> str:
    try:
        return (datetime.fromisoformat(time) + timedelta(seconds=seconds)).isoformat()
    except (ValueError, OverflowError):
        return time
