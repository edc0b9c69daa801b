"""The tests behind the quality flags. Each takes a batch and says which of its flights fail."""

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat.frame import RATE_HZ, STEP, Floats
from trapnet.core.wingbeat.fundamental import Comb
from trapnet.core.wingbeat.spectrum import BIN_HZ, BINS, SEGMENT
from trapnet.core.wingbeat.waveforms import Samples

Mask = NDArray[np.bool_]

_FREQUENCIES_HZ = np.arange(BINS, dtype=np.float32) * np.float32(BIN_HZ)
_MAINS_HZ = (50, 60)
#: What lamps and rectifiers make of the mains. Higher multiples are too like a hovering mosquito.
_RIPPLES_HZ = np.array([100, 120, 150, 180, 300, 360], np.float32)
#: A strike has this many times the energy of the steps around it.
_STRIKE = 6.0


def periodicity(power: Floats, f0_hz: Floats) -> Floats:
    """The autocorrelation one wingbeat apart, without the body: near 1 for a flight and near 0 for noise."""
    phase = _FREQUENCIES_HZ * (np.float32(2 * np.pi) / f0_hz[:, None])
    wings = power * (phase > np.float32(np.pi))
    total = np.einsum("nk->n", wings) + np.float32(1e-30)
    return np.asarray(np.einsum("nk,nk->n", wings, np.cos(phase)) / total)


def no_wingbeat(comb: Comb, periodic: Floats, energy: Floats, struck: Mask) -> Mask:
    """Harmonics too faint to tell from chance, or too brief: two clicks make a comb too."""
    # A knock with no insect leaves one ringing peak, so a struck frame needs more than one peak can give.
    faint = comb.strength_db * (periodic + 0.2) < np.where(struck, 24, 13)
    pairs = np.minimum(energy[:, :-1], energy[:, 1:])
    brief = np.minimum(pairs[:, :-2], pairs[:, 2:]).max(axis=1) < 0.06 * energy.max(axis=1)
    # Slow wings flash once a beat with little between, but unlike clicks they keep time.
    slow_and_regular = (comb.f0_hz < 300) & (periodic > 0.5)
    return np.asarray(faint | (brief & ~slow_and_regular))


def hum(power: Floats, f0_hz: Floats, periodic: Floats, energy: Floats, passing: Mask) -> Mask:
    """Steady across the frame, and repeating with the mains rather than at a wingbeat of its own.

    `passing` marks frames whose recording is free of hum elsewhere, which get the benefit of the doubt.
    """
    # A lamp's flicker is hum even as it is switched on.
    found = (np.abs(f0_hz - 100) < 0.4) | (np.abs(f0_hz - 120) < 0.4)
    found &= periodic > 0.3
    running = np.cumsum(energy, axis=1)
    for mains_hz in _MAINS_HZ:
        steps = round(2 * RATE_HZ / mains_hz / STEP)
        two_cycles = running[:, steps:] - running[:, :-steps]
        swing = two_cycles.max(axis=1) / np.maximum(two_cycles.min(axis=1), np.float32(1e-30))
        if not len(rows := np.flatnonzero(swing < 1.7)):
            continue
        lines = power[rows, 2:]
        repeats = np.einsum("nk,k->n", lines, np.cos(_FREQUENCIES_HZ[2:] * np.float32(2 * np.pi / mains_hz)))
        repeats /= lines.sum(axis=1) * _window_overlap(mains_hz) + np.float32(1e-30)
        # Lines that fall exactly on bins overstate `repeats` by up to 13%.
        own = periodic[rows] / _window_overlap(f0_hz[rows])
        ripple = (np.abs(f0_hz[rows, None] / _RIPPLES_HZ - 1) < 0.006).any(axis=1) & (swing[rows] < 1.5)
        suspect = np.where(passing[rows], ripple & (f0_hz[rows] < 200), ripple | (f0_hz[rows] < 130))
        found[rows] |= (repeats > 0.5) & ((repeats > 1.15 * own + 0.05) | suspect)
    return found


def _window_overlap(frequency_hz: Floats | float) -> Floats:
    """What the Hann window leaves of an autocorrelation one period apart."""
    lag = RATE_HZ / SEGMENT / np.asarray(frequency_hz)
    return np.asarray((1 - lag) * (2 + np.cos(2 * np.pi * lag)) / 3 + np.sin(2 * np.pi * lag) / (2 * np.pi))


def two_insects(comb: Comb) -> Mask:
    """Sharp peaks that are no harmonics of the fundamental. One clear peak is enough, or several faint ones."""
    level = comb.level_db
    top = comb.harmonics_db.max(axis=1)
    floor = np.maximum(comb.noise_db + 6, top - 30)
    flat = level.ravel()
    peaks = (level > floor[:, None]).ravel()[1:-1] & (flat[1:-1] > flat[:-2]) & (flat[1:-1] >= flat[2:])
    rows, bins = np.divmod(np.flatnonzero(peaks) + 1, BINS)
    # Most peaks are harmonics, and a rough position rules those out cheaply.
    spacing = comb.f0_hz[rows] / BIN_HZ
    off_comb = (np.abs(bins - np.rint(bins / spacing) * spacing) > 0.7) & (bins >= 10) & (bins < 194)
    rows, bins, spacing = rows[off_comb], bins[off_comb], spacing[off_comb]

    around = flat[rows * BINS + bins + np.arange(-4, 5)[:, None]]
    left, height, right = around[3:6]
    curvature = 2 * height - left - right
    position = bins + (right - left) / (2 * curvature)
    prominence = height - np.maximum(around[:4].min(axis=0), around[5:].min(axis=0))
    distance = np.abs(position - np.rint(position / spacing) * spacing)
    # A beat that wanders gives ragged harmonics, so a faint peak near one needs deeper dips beside it.
    near, depth = distance < 1 + 0.06 * position, top[rows] - height
    evidence = np.minimum(2 * (prominence - 7 - 0.2 * depth * near), np.minimum(height - floor[rows], 6))
    evidence = np.maximum(evidence, 0) * ((distance > 0.8) & (curvature > 3)) * (1 + (~near & (depth < 10)))
    return np.bincount(rows, evidence, len(level)) > 5


def strike_gain(energy: Floats) -> Floats:
    """For each step, the gain that brings a wall strike down to the flight around it: 1 where there is none.

    A strike is a burst of a few milliseconds. No flight rises and falls so fast.
    """
    steps = energy.shape[1]
    padded = np.zeros((len(energy), steps + 12), np.float32)
    padded[:, 6:-6] = energy
    pairs = np.maximum(padded[:, :-1], padded[:, 1:])
    fours = np.maximum(pairs[:, :-2], pairs[:, 2:])
    around = np.maximum(fours[:, 1 : steps + 1], fours[:, 9 : steps + 9])
    struck = (energy > _STRIKE * around) & (energy >= 0.5 * energy.max(axis=1, keepdims=True))
    gain = np.ones_like(energy)
    if len(rows := np.flatnonzero(struck.any(axis=1))):
        ceiling = (around[rows] * struck[rows]).max(axis=1, keepdims=True)
        gain[rows] = np.sqrt(np.minimum(ceiling / (2 * energy[rows]), 1))
    return gain


def clipped(samples: Samples) -> Mask:
    """Recordings, as sent, that rest against full scale or against an amplifier's lower limit."""
    full_scale = 32_768 if samples.dtype.kind == "i" else 1
    low, high = samples.min(axis=1), samples.max(axis=1)
    span = high.astype(np.float32) - low
    found = np.zeros(len(samples), bool)
    for rail in (low, high):
        touching = samples == rail[:, None]
        touches = np.einsum("nk->n", np.bitwise_count(np.packbits(touching, axis=1)), dtype=np.int32)
        if not len(rows := np.flatnonzero(touches >= 3)):
            continue
        level = rail[rows].astype(np.float32)
        flat = (touching[rows, 1:] & touching[rows, :-1]).sum(axis=1) >= max(4, samples.shape[1] // 500)
        # A noiseless baseline is flat too, but lies near the mean.
        flat &= (np.abs(level - samples[rows].mean(axis=1)) > span[rows] / 3) & (span[rows] > full_scale / 64)
        found[rows] |= flat | (np.abs(level) >= 0.99 * full_scale)
    return found
