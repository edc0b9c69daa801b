"""Everything that is measured of a flight, for a whole batch at once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat import flags, frame, outline
from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, STEP, Floats
from trapnet.core.wingbeat.fundamental import Comb, find_comb
from trapnet.core.wingbeat.quality import Quality
from trapnet.core.wingbeat.spectrum import BIN_HZ, BINS, STEP_WEIGHTS, decibels, mfcc, spectra, whole_power
from trapnet.core.wingbeat.waveforms import Waveforms

#: Raised whenever a feature's meaning changes, since a model is only valid for the features it learnt from.
FEATURE_VERSION = 1

#: One value a flight. NaN when the recording holds no insect.
MEASURES = (
    "f0_hz",
    "f0_uncertainty_hz",
    "f0_power_db",
    "snr_db",
    "duration_s",
    "body_wing_ratio",
    "harmonic2_ratio",
    "harmonic3_ratio",
)

#: `whole_psd_db` stops at 3.6 kHz, which every sensor that samples at 8 kHz or more can see.
WHOLE_BINS = 192

Features = dict[str, NDArray[Any]]

#: `extract_compact` gives these in 16 bits, as steps above a floor.
_LEVELS = ("psd_db", "spectrogram", "whole_psd_db")
_FLOOR_DB, _STEPS_PER_DB = np.float32(-200), np.float32(256)

#: Flights analysed together. Each round costs half a millisecond, and more would spill out of the cache.
_CHUNK = 512
#: From this many samples, a recording has something to add to its strongest frame.
_LONG = FRAME * 5 // 4

# glibc hands freed memory back to the system until it has once seen a large block freed. Without this, faulting
# the same pages in again takes a quarter of every batch's time.
np.empty(16 << 20, np.uint8)


class _Block(NamedTuple):
    """Whole recordings of one length, at the analysis rate."""

    rows: NDArray[np.intp]
    signal: Floats
    energy: Floats
    sent_rate_hz: int


def extract(waveforms: Waveforms, *, quietest: bool = False) -> Features:
    """The features of recordings that passed `screening.faults`. None depends on the rest of the batch.

    `whole_psd_db`, duration and the body-to-wing ratio come from all of a recording; the rest from its
    strongest frame.
    With `quietest`, everything comes from the quietest frame instead: a control that should hold no insect.

    >>> from trapnet.core.wingbeat.simulator import simulate_flights
    >>> flights = simulate_flights(2, np.random.default_rng(0), f0_hz=[400, 600])
    >>> extract(flights.waveforms)["f0_hz"].round(-1).tolist()
    [400.0, 600.0]
    """
    compact = extract_compact(waveforms, quietest=quietest)
    return expand(compact, [*compact, "mfcc"])


def extract_compact(waveforms: Waveforms, *, quietest: bool = False) -> Features:
    """The same features in two fifths of the bytes, to be sent on. `expand` reads them."""
    if len(waveforms) <= _CHUNK:
        return _extract(waveforms, quietest)
    return join([_extract(part, quietest) for part in _chunks(waveforms)])


def expand(compact: Features, names: Iterable[str]) -> Features:
    """The features with these names, as `extract` gives them."""

    def feature(name: str) -> NDArray[Any]:
        if name == "mfcc":
            return mfcc(feature("spectrogram"))
        return compact[name] / _STEPS_PER_DB + _FLOOR_DB if name in _LEVELS else compact[name]

    return {name: feature(name) for name in names}


def join(parts: list[Features]) -> Features:
    """The flights of several batches, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _chunks(waveforms: Waveforms) -> list[Waveforms]:
    offsets = np.r_[0, np.cumsum(waveforms.sizes)]
    return [
        Waveforms(
            waveforms.data[offsets[at] : offsets[min(at + _CHUNK, len(waveforms))]],
            waveforms.sample_count[at : at + _CHUNK],
            waveforms.sample_rate_hz[at : at + _CHUNK],
            waveforms.sample_bytes[at : at + _CHUNK],
        )
        for at in range(0, len(waveforms), _CHUNK)
    ]


def _extract(waveforms: Waveforms, quietest: bool) -> Features:
    count = len(waveforms)
    clipped = np.zeros(count, bool)
    blocks = []
    for rows, samples, rate_hz in waveforms.blocks():
        clipped[rows] = flags.clipped(samples)
        signal = frame.at_analysis_rate(samples, rate_hz)
        if quietest:
            signal, _ = frame.quietest(signal, frame.wing_energy(signal))
        blocks.append(_Block(rows, signal, frame.wing_energy(signal), rate_hz))
    frames, energy = _strongest(blocks, count)
    found = spectra(frames)
    whole = found.power[:, :WHOLE_BINS].copy()
    for block in blocks:
        if block.signal.shape[1] >= _LONG:
            whole[block.rows] = whole_power(block.signal)[:, :WHOLE_BINS]

    # The paper's features stay as they are. The fundamental is sought without strikes and background hum.
    power = found.power
    gain = flags.strike_gain(energy)
    struck = gain.min(axis=1) < 1
    if struck.any():
        power[struck] = spectra(frames[struck] * np.repeat(gain[struck], STEP, axis=1)).power
        energy = energy * gain * gain
    hum_energy = _remove_hum(power, blocks)
    humming = hum_energy > 0
    for block in blocks:
        # Above a slow sensor's band there is nothing, which would pass for a very low noise floor.
        if (top := int(0.45 * block.sent_rate_hz / BIN_HZ)) < WHOLE_BINS - 1:
            noise = np.median(power[block.rows, top // 2 : top], axis=1, keepdims=True)
            power[block.rows, top:] = np.maximum(power[block.rows, top:], noise)

    comb = find_comb(power)
    periodic = flags.periodicity(power, comb.f0_hz)
    silent = flags.no_wingbeat(comb, periodic, energy, struck)
    hum = flags.hum(power, comb.f0_hz, periodic, energy, hum_energy == 0) | (humming & silent)
    insect = ~(hum | silent)
    quality = (
        Quality.TWO_INSECTS.value * (flags.two_insects(comb) & insect & ~humming)
        | Quality.WALL_STRIKE.value * (struck & insect)
        | Quality.CLIPPED.value * clipped
        | Quality.HUM.value * hum
        | Quality.NO_WINGBEAT.value * (silent & ~hum)
    )
    measures = _measures(blocks, energy, np.nan_to_num(hum_energy), power, comb)
    for values in measures.values():
        values[~insect] = np.nan
    return {
        "psd_db": _in_steps(found.psd_db),
        "spectrogram": _in_steps(found.spectrogram),
        "whole_psd_db": _in_steps(decibels(whole)),
        **measures,
        "quality": quality.astype(np.uint8),
    }


def _in_steps(level_db: Floats) -> NDArray[np.uint16]:
    steps = level_db * _STEPS_PER_DB
    steps += np.float32(0.5) - _FLOOR_DB * _STEPS_PER_DB
    return steps.clip(0, 2**16 - 1, out=steps).astype(np.uint16)


def _strongest(blocks: list[_Block], count: int) -> tuple[Floats, Floats]:
    """Each recording's strongest frame, and that frame's wing energy."""
    if len(blocks) == 1:
        return frame.strongest(blocks[0].signal, blocks[0].energy)
    frames, energy = np.empty((count, FRAME), np.float32), np.empty((count, FRAME // STEP), np.float32)
    for block in blocks:
        frames[block.rows], energy[block.rows] = frame.strongest(block.signal, block.energy)
    return frames, energy


def _remove_hum(power: Floats, blocks: list[_Block]) -> Floats:
    """Where a recording's quietest frame is hum, flatten that hum's lines in `power`.

    Returns the hum's highest wing energy: 0 where there is none, and NaN for a recording too short to say.
    """
    hum_energy = np.full(len(power), np.nan, np.float32)
    long = [block for block in blocks if block.signal.shape[1] >= _LONG]
    if not long:
        return hum_energy
    rows = np.concatenate([block.rows for block in long])
    frames, energy = map(
        np.concatenate, zip(*(frame.quietest(b.signal, b.energy) for b in long), strict=True)
    )
    background = spectra(frames).power
    f0_hz = find_comb(background).f0_hz
    hums = flags.hum(
        background, f0_hz, flags.periodicity(background, f0_hz), energy, np.zeros(len(rows), bool)
    )
    hum_energy[rows] = energy.max(axis=1) * hums
    rows, background = rows[hums], background[hums]
    usual = np.median(background[:, : BINS // 2], axis=1, keepdims=True)
    power[rows] = np.maximum(power[rows] - 2 * background, np.minimum(power[rows], usual))
    return hum_energy


def _measures(
    blocks: list[_Block], energy: Floats, hum_energy: Floats, power: Floats, comb: Comb
) -> dict[str, Floats]:
    noise_density = np.exp(comb.noise_db * np.float32(np.log(10) / 10))
    noise_power = noise_density * np.float32(RATE_HZ / 2)
    flying = outline.in_flight(energy, noise_power)
    duration_s, body_wing_ratio = np.empty((2, len(power)), np.float32)
    for rows, signal, whole, _ in blocks:
        steps = flying[rows]
        if signal.shape[1] > FRAME:
            steps = outline.in_flight(np.maximum(whole - hum_energy[rows, None], 0), noise_power[rows])
        duration_s[rows] = steps.sum(axis=1) * (STEP / RATE_HZ)
        body_wing_ratio[rows] = outline.body_wing_ratio(signal, whole, comb.f0_hz[rows])

    above_body = np.arange(BINS, dtype=np.float32) > comb.f0_hz[:, None] / np.float32(2 * BIN_HZ)
    wing_power = np.einsum("nk,nk->n", power, above_body) * np.float32(BIN_HZ) - noise_power
    # The spectrum averages over the frame, weighting its middle most. The flight's own power is wanted.
    share = np.einsum("ns,s->n", energy * flying, STEP_WEIGHTS) / np.einsum("ns,ns->n", energy, flying)
    ratios = np.exp((comb.harmonics_db[:, 1:3] - comb.harmonics_db[:, :1]) * np.float32(np.log(10) / 20))
    return {
        "f0_hz": comb.f0_hz,
        "f0_uncertainty_hz": comb.uncertainty_hz,
        "f0_power_db": comb.harmonics_db[:, 0].copy(),
        "snr_db": decibels(wing_power / (share * flying.sum(axis=1, dtype=np.float32) * noise_power), 0.01),
        "duration_s": duration_s,
        "body_wing_ratio": body_wing_ratio,
        "harmonic2_ratio": ratios[:, 0].copy(),
        "harmonic3_ratio": ratios[:, 1].copy(),
        "harmonics_db": comb.harmonics_db,
    }
