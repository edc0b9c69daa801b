"""The flights in many files, a batch at a time and in flat memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.wingbeat.audio import MAX_TRIGGERED_S, open_audio, read_span
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.screening import faults, size_fault
from trapnet.core.wingbeat.transit import cut_flights, pieces
from trapnet.core.wingbeat.waveforms import Samples, Waveforms

_BATCH_FLIGHTS = 256
_BATCH_SAMPLES = 4_000_000

#: Called with a file that cannot be used, and the reason.
OnFault = Callable[[Entry, str], None]


@dataclass(frozen=True)
class Batch:
    """Flights that passed screening, each with its file and its start in that file."""

    entries: list[Entry]
    #: NaN marks a stand-in for a continuous file with no transits: a second of its background.
    start_s: list[float]
    waveforms: Waveforms

    def temperature_c(self, default: float | None = None) -> Floats:
        """Each flight's temperature, or `default` where its file has none, or else NaN."""
        readings = [default if entry.temperature_c is None else entry.temperature_c for entry in self.entries]
        return np.array(readings, np.float32)


@dataclass
class _Pending:
    flights: list[tuple[Entry, float, Samples, int]] = field(default_factory=list)
    samples: int = 0

    def flush(self, on_fault: OnFault) -> Iterator[Batch]:
        if not self.flights:
            return
        entries, start_s, samples, rates_hz = zip(*self.flights, strict=True)
        self.flights, self.samples = [], 0
        waveforms = Waveforms.of(samples, rates_hz)
        refused = faults(waveforms)
        for row, reason in refused.items():
            on_fault(entries[row], reason)
        if kept := [row for row in range(len(entries)) if row not in refused]:
            waveforms = waveforms.take(np.array(kept)) if refused else waveforms
            yield Batch([entries[row] for row in kept], [start_s[row] for row in kept], waveforms)


def read_flights(
    entries: Iterable[Entry], on_fault: OnFault, *, continuous: bool | None = None
) -> Iterator[Batch]:
    """The flights of `entries`, in order. A file that cannot be used goes to `on_fault`, and the rest go on.

    Unless `continuous` says which, a file of up to 2 s is one flight and a longer one is cut into transits.
    """
    pending = _Pending()
    for entry in entries:
        try:
            for start_s, samples, rate_hz in _flights_of(entry, continuous):
                pending.flights.append((entry, start_s, samples, rate_hz))
                pending.samples += len(samples)
                if len(pending.flights) >= _BATCH_FLIGHTS or pending.samples >= _BATCH_SAMPLES:
                    yield from pending.flush(on_fault)
        except BadInput as error:
            on_fault(entry, str(error))
        except OSError as error:
            on_fault(entry, error.strerror or str(error))
    yield from pending.flush(on_fault)


def _flights_of(entry: Entry, continuous: bool | None) -> Iterator[tuple[float, Samples, int]]:
    with open_audio(entry.path) as file:
        rate_hz = file.samplerate
        if not (file.frames > MAX_TRIGGERED_S * rate_hz if continuous is None else continuous):
            if fault := size_fault(file.frames, rate_hz):
                raise BadInput(fault)
            yield 0.0, read_span(file, file.frames).samples, rate_hz
            return
    found = 0
    background = None
    for piece in pieces(entry.path):
        transits = cut_flights(piece.recording, own_from_s=piece.own_from_s, own_to_s=piece.own_to_s)
        found += len(transits.start_s)
        for start_s, count in zip(transits.start_s, transits.waveforms.sample_count, strict=True):
            start = round(start_s * rate_hz)
            yield (
                piece.start_s + float(start_s),
                piece.recording.samples[start : start + count].copy(),
                rate_hz,
            )
        if background is None or np.ptp(background) == 0:
            background = _liveliest_second(piece.recording.samples, rate_hz)
    if not found and background is not None:
        yield np.nan, background, rate_hz


def _liveliest_second(samples: Samples, rate_hz: int) -> Samples:
    starts = range(0, max(len(samples) - rate_hz, 0) + 1, rate_hz)
    start = max(starts, key=lambda at: float(samples[at : at + rate_hz].std()))
    return samples[start : start + rate_hz].copy()
