"""Cuts a continuous signal into flights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.audio import Recording, open_audio, read_span, sample_type
from trapnet.core.wingbeat.features import Features, extract
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.quality import NOT_AN_INSECT
from trapnet.core.wingbeat.screening import MAX_FLIGHT_S, faults, rate_fault, sample_faults
from trapnet.core.wingbeat.spectrum import transform, unpack
from trapnet.core.wingbeat.waveforms import Samples, Waveforms

#: An upload should hold this much signal on each side of the span that it owns.
OVERLAP_S = 3.0
PIECE_BYTES = 3_000_000

_HOP_S = 0.0125
_BAND_HZ = (140.0, 3_600.0)
#: The background is judged from cells of this many hops (0.2 s), this many to each side (2 s).
_CELL, _REACH = 16, 10
#: A transit reaches the first multiple of the background's power, and lasts while it is above the second.
_PEAK, _EDGE = 2.2, 1.6
#: A pause of fewer hops than this does not end a transit.
_PAUSE = 6
#: Nor does a longer pause, up to this, when the pitch after it is within this share of the pitch before.
_RETURN_S, _RETURN_PITCH = 0.2, 0.06
#: A cut keeps this much signal before and after the transit, from which its background is measured.
_BEFORE_S, _AFTER_S = 0.01, 0.11
#: A cut ends a whole number of these from its peak, so that a small change in its edges changes nothing.
_GRAIN_S = 0.04


@dataclass(frozen=True)
class Transits:
    """Unchanged slices of a recording, and when each starts."""

    waveforms: Waveforms
    start_s: NDArray[np.float64]


@dataclass(frozen=True)
class Piece:
    """Part of a long file. `start_s` is its place in the file; the span that it owns is relative to that."""

    recording: Recording
    start_s: float
    own_from_s: float
    own_to_s: float


def cut_flights(recording: Recording, *, own_from_s: float = 0, own_to_s: float | None = None) -> Transits:
    """The transits whose peaks lie from `own_from_s` up to, but not at, `own_to_s`.

    Steady sound is background, and a burst with no wingbeat is not a transit. Raises `BadInput` for a rate out
    of range, and for samples that are not finite or far beyond full scale.
    """
    samples, rate_hz = recording.samples, recording.sample_rate_hz
    if fault := rate_fault(rate_hz):
        raise BadInput(fault)
    if len(samples) and (found := sample_faults(samples[None], allow_silence=True)):
        raise BadInput(found[0])
    if not np.isfinite([own_from_s, own_to_s or 0]).all():
        raise BadInput("the span that the recording owns must be given as finite seconds from its start")
    own_from = round(own_from_s * rate_hz)
    own_to = len(samples) if own_to_s is None else round(own_to_s * rate_hz)
    hop = _hop(rate_hz)
    excess = _excess(samples, rate_hz) if len(samples) >= 2 * hop else np.zeros(0, np.float32)

    # The window of hop i is centred on sample (i + 1) × hop.
    edges = _bursts(excess) * hop + hop // 2
    peaks = np.array([first + _peak(samples[first:last], rate_hz) for first, last in edges], np.intp)
    spans = _spans(edges, peaks, len(samples), rate_hz)
    cuts = Waveforms.of([samples[start:stop] for start, stop in spans], rate_hz)
    # Bursts just before the owned span are analysed too, since they may be the same insect as one inside.
    near = (peaks > own_from - OVERLAP_S * rate_hz) & (peaks < own_to)
    near[list(faults(cuts))] = False
    rows = np.flatnonzero(near)
    if len(rows):
        features = extract(cuts.take(rows))
        lulls = Waveforms.of([_lull(samples, excess, peak, hop) for peak in peaks[rows]], rate_hz)
        insects = (features["quality"] & NOT_AN_INSECT.value == 0) & ~_steady(features, extract(lulls))
        rows = rows[insects]
        rows = rows[~_returning(edges[rows] / rate_hz, features["f0_hz"][insects])]
    rows = rows[(peaks[rows] >= own_from) & (peaks[rows] < own_to)]
    return Transits(cuts.take(rows), spans[rows, 0] / rate_hz)


def pieces(path: Path) -> Iterator[Piece]:
    """Read a file of any length as overlapping pieces, whose owned spans cover it exactly once."""
    with open_audio(path) as file:
        rate_hz, total = file.samplerate, file.frames
        # Pieces start on the edges of cells, so that each sees the same background as the whole file would.
        cell = _CELL * _hop(rate_hz)
        overlap = -int(-OVERLAP_S * rate_hz // cell) * cell
        room = PIECE_BYTES // sample_type(file).itemsize
        stride = total if total <= room else max((room - 2 * overlap) // cell * cell, 2 * overlap)
        for own_from in range(0, total, stride):
            own_to = min(own_from + stride, total)
            start = max(own_from - overlap, 0)
            file.seek(start)
            recording = read_span(file, min(own_to + overlap, total) - start)
            yield Piece(recording, start / rate_hz, (own_from - start) / rate_hz, (own_to - start) / rate_hz)


def _hop(rate_hz: int) -> int:
    return cv2.getOptimalDFTSize(round(_HOP_S * rate_hz))


def _excess(samples: Samples, rate_hz: int) -> Floats:
    """For each hop, the power over the background's, averaged across frequencies. Noise and hum give about 1."""
    hop = _hop(rate_hz)
    windows = sliding_window_view(samples, 2 * hop)[::hop]
    taper = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    low, high = (min(round(hz * 2 * hop / rate_hz), round(0.9 * hop)) for hz in _BAND_HZ)
    power = np.empty((len(windows), high - low), np.float32)
    step = max(2**16 // hop, 1)
    for at in range(0, len(windows), step):
        packed = transform(np.multiply(windows[at : at + step], taper, dtype=np.float32))
        power[at : at + step] = unpack(np.square(packed[:, : 2 * high]))[:, low:high]

    starts = np.arange(0, max(len(power) - _CELL, 0) + 1, _CELL)
    sizes = np.diff(starts, append=len(power))
    cells = np.add.reduceat(power, starts) / sizes[:, None].astype(np.float32)
    around = sliding_window_view(
        np.pad(cells, ((_REACH, _REACH), (0, 0)), mode="reflect"), 2 * _REACH + 1, axis=0
    )
    # The lower quartile ignores transits. For noise it is 0.82 of the mean.
    background = np.sort(around, axis=2)[:, :, _REACH // 2] / np.float32(0.82)
    # Digital silence has no background, so the rounding of 16-bit samples stands in for it.
    rounding = (1 if samples.dtype.kind == "i" else 2.0**-48) * hop / 16
    power /= np.repeat(np.maximum(background, np.float32(rounding)), sizes, axis=0)
    return np.convolve(power.mean(axis=1), np.array([0.25, 0.5, 0.25], np.float32))[1:-1]


def _bursts(excess: Floats) -> NDArray[np.intp]:
    """The first hop of each burst, and the hop after its last: shape (bursts, 2)."""
    changes = np.flatnonzero(np.diff(excess > _EDGE, prepend=False, append=False))
    if not len(changes):
        return changes.reshape(0, 2)
    pauses = changes[1:-1].reshape(-1, 2)
    bursts = np.r_[changes[0], pauses[pauses[:, 1] - pauses[:, 0] >= _PAUSE].ravel(), changes[-1]].reshape(
        -1, 2
    )
    return np.asarray(bursts[np.maximum.reduceat(excess, bursts[:, 0]) > _PEAK])


def _lull(samples: Samples, excess: Floats, peak: int, hop: int) -> Samples:
    """The quietest eighth of a second within two seconds of `peak`."""
    first = max(peak // hop - _CELL * _REACH, 0)
    around = excess[first : peak // hop + _CELL * _REACH]
    start = first + int(np.convolve(around, np.ones(10), "valid").argmin()) if len(around) > 10 else 0
    return samples[start * hop : (start + 10) * hop]


def _spans(edges: NDArray[np.intp], peaks: NDArray[np.intp], length: int, rate_hz: int) -> NDArray[np.intp]:
    """Where each burst's cut starts and stops. No cut reaches more than half way to the next burst."""
    grain, reach = round(_GRAIN_S * rate_hz), int(MAX_FLIGHT_S * rate_hz / 2)
    wanted = np.abs(edges - peaks[:, None]) + np.array([_BEFORE_S, _AFTER_S]) * rate_hz
    before, after = np.minimum(np.ceil(wanted / grain).astype(np.intp) * grain, reach).T
    fences = np.r_[0, (edges[:-1, 1] + edges[1:, 0]) // 2, length]
    return np.stack([np.maximum(peaks - before, fences[:-1]), np.minimum(peaks + after, fences[1:])], axis=1)


def _steady(cut: Features, lull: Features) -> NDArray[np.bool_]:
    """Which cuts have only their background's pitch, as a click over a fan's whine does."""
    ratio = np.maximum(cut["f0_hz"] / lull["f0_hz"], lull["f0_hz"] / cut["f0_hz"])
    same_pitch = np.abs(ratio / np.rint(ratio) - 1) < 0.02
    return np.asarray(same_pitch & (cut["harmonics_db"].max(axis=1) < lull["harmonics_db"].max(axis=1) + 3))


def _returning(edges_s: NDArray[np.float64], f0_hz: Floats) -> NDArray[np.bool_]:
    """Bursts close in time and pitch to the one before: the same insect, weaving back into the beam."""
    same = np.zeros(len(f0_hz), bool)
    same[1:] = (edges_s[1:, 0] - edges_s[:-1, 1] < _RETURN_S) & (
        np.abs(np.diff(np.log(f0_hz))) < _RETURN_PITCH
    )
    return same


def _peak(samples: Samples, rate_hz: int) -> int:
    """The sample at which the wings are strongest. It does not depend on where the upload began."""
    lag, width = max(rate_hz // 2_400, 1), min(rate_hz // 100, len(samples) // 2)
    change = samples[lag:].astype(float) - samples[:-lag]
    energy = np.cumsum(change * change)
    return int((energy[width:] - energy[:-width]).argmax()) + width // 2
