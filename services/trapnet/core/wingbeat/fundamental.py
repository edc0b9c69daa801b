"""The wingbeat's fundamental, found from its harmonics.

The tallest peak is some harmonic of the fundamental: often the second, and a later one when the sensor filters
out the first. So each of its whole fractions is tried as a comb. A comb gains for every tooth that stands on
a peak and loses for every tooth that does not, and the best comb's peaks then fix the frequency together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, Floats
from trapnet.core.wingbeat.spectrum import BIN_HZ, BINS, decibels

MIN_F0_HZ = 75.0
MAX_F0_HZ = 1_500.0
HARMONICS = 8

_NUMBERS = np.arange(1, HARMONICS + 1, dtype=np.float32)
_TEETH = 10
#: Gaps and teeth in turn, as multiples of the fundamental: 0.5, 1, 1.5 ...
_COMB = np.arange(0.5, _TEETH + 1, 0.5, dtype=np.float32)
#: A tooth gains what it stands above its gaps beyond this, within the two limits.
_CHANCE_DB, _MOST_LOSS_DB, _MOST_GAIN_DB = 4.5, 4.5, 7.0
#: Sensors filter out what lies below this, so a tooth missing there loses less.
_HIGH_PASS_HZ = 300.0
#: A lower fundamental must gain this much more than the tallest peak's own comb.
_FRACTION_COST_DB = np.array([0, 1, 2, 3, 3, 3, 3, 3], np.float32)
#: The noise is judged from a low quantile of these bins, which for white noise lies this far under the mean.
_NOISE_BINS, _NOISE_RANK, _NOISE_BIAS_DB = slice(8, 200, 3), 20, 1.6
#: Peaks this far under the tallest are leakage or distortion.
_RANGE_DB = 45.0
#: Half the width at half power that the Hann window alone gives a peak, and that the frame's length allows.
_WINDOW_WIDTH_HZ = 0.72 * BIN_HZ
_FINEST_WIDTH_HZ = 0.443 * RATE_HZ / FRAME


class Comb(NamedTuple):
    """The best comb of each spectrum. One is always found; `flags` decides whether to believe it."""

    f0_hz: Floats
    #: Half the fundamental peak's width at half height, less the analysis window's own width.
    uncertainty_hz: Floats
    #: (n, 8): the level of each harmonic, or of the noise where it is lost.
    harmonics_db: Floats
    #: How far the harmonics stand above the gaps beside them, beyond what noise gives, summed.
    strength_db: Floats
    #: The level of the noise, and (n, 257) the spectrum with what lies under the noise raised to it.
    noise_db: Floats
    level_db: Floats


def find_comb(power: Floats) -> Comb:
    """Find the fundamental in spectra of shape (n, 257)."""
    level = decibels(power)
    anchor, height = _anchor(level)
    noise_db = np.sort(level[:, _NOISE_BINS], axis=1)[:, _NOISE_RANK] + np.float32(_NOISE_BIAS_DB)
    # A dip in the noise would otherwise make its neighbour look like a peak.
    np.maximum(level, np.maximum(height - np.float32(_RANGE_DB), noise_db)[:, None], out=level)
    comb = Comb(*_refine(level, _best_fraction(level, anchor)), noise_db, level)

    # Two insects at 400 and 600 Hz fit one comb at 200 Hz, but leave its first tooth and a later one empty.
    teeth = comb.harmonics_db
    tall = teeth > (height - np.float32(15))[:, None]
    rows = np.flatnonzero(~tall[:, 0])
    if len(rows):
        later = np.maximum.accumulate(teeth[rows, :1:-1], axis=1)[:, ::-1]
        holes = (later - teeth[rows, 1:-1] > 12) & (comb.f0_hz[rows, None] * _NUMBERS[1:-1] > _HIGH_PASS_HZ)
        rows = rows[holes.any(axis=1) & (teeth[rows, 0] < later[:, 0] - 20) & tall[rows].any(axis=1)]
    if len(rows):
        lowest = comb.f0_hz[rows] * _NUMBERS[tall[rows].argmax(axis=1)] / np.float32(BIN_HZ)
        for column, values in zip(comb, _refine(level[rows], lowest), strict=False):
            column[rows] = values
    return comb


def _at(values: Floats, bins: NDArray[np.intp]) -> Floats:
    """Each row of `values` at its own `bins`, which may have further axes."""
    offsets = np.arange(0, values.size, values.shape[1]).reshape(-1, *[1] * (bins.ndim - 1))
    return values.take(bins + offsets)


def _summit(level: Floats, bins: NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    """The position, level and curvature of the peak within one bin of each of `bins`, by a parabola."""
    places = bins + np.arange(0, level.size, BINS).reshape(-1, *[1] * (bins.ndim - 1))
    flat = level.ravel()
    left, middle, right = flat[places - 1], flat[places], flat[places + 1]
    step = np.where(right > left, 1, -1) * (np.maximum(left, right) > middle)
    bins, places = bins + step, places + step
    left, middle, right = flat[places - 1], flat[places], flat[places + 1]
    curvature = np.maximum(2 * middle - left - right, np.float32(0.05))
    shift = np.minimum(np.maximum((right - left) / (2 * curvature), -0.6), 0.6)
    return bins.astype(np.float32) + shift, middle + shift * (right - left) / 4, curvature


def _anchor(level: Floats) -> tuple[Floats, Floats]:
    """The position and level of the tallest true peak. The body's slope and rumble are tall, but not peaks."""
    first, stop = 5, 200

    def shifted(by: int) -> Floats:
        return level[:, first + by : stop + by]

    sides = np.maximum(np.minimum(shifted(-3), shifted(-5)), np.minimum(shifted(3), shifted(5)))
    merit = np.minimum(shifted(0) - sides, np.float32(10))
    merit *= 3
    merit += shifted(0)
    # Rumble is likeliest below 300 Hz, and of equal peaks the lower is likelier to be among the first eight.
    merit += np.interp(np.arange(first, stop), [first, 16, stop], [-11, 0, -8]).astype(np.float32)
    bins = merit.argmax(axis=1) + first
    return _summit(level, bins)[:2]


def _contrast(level: Floats, positions: Floats) -> Floats:
    """How far each tooth stands above its gaps. `positions` holds gaps and teeth in turn on its second axis."""
    heights = _at(level, np.minimum(positions + np.float32(0.5), BINS - 1).astype(np.intp))
    below, above = heights[:, :-1:2], heights[:, 2::2]
    # Leaning to the higher gap keeps a slope, or the flank of another peak, from passing as a peak.
    contrast: Floats = heights[:, 1::2] - (below + above + 2 * np.maximum(below, above)) / 4
    # The first gap may lie on the body's slope.
    contrast[:, 0] = np.maximum(contrast[:, 0], heights[:, 1] - np.maximum(above[:, 0], below[:, 0] - 6))
    return contrast


def _best_fraction(level: Floats, anchor: Floats) -> Floats:
    """The fundamental, in bins, whose comb fits best among the fractions of `anchor`."""
    fractions = anchor[:, None] / _NUMBERS
    positions = _COMB[:, None] * fractions[:, None, :]
    gain = np.minimum(_contrast(level, positions) - np.float32(_CHANCE_DB), np.float32(_MOST_GAIN_DB))
    filtered = positions[:, 1::2] < _HIGH_PASS_HZ / BIN_HZ
    np.maximum(gain, np.where(filtered, np.float32(-_MOST_LOSS_DB / 2), np.float32(-_MOST_LOSS_DB)), out=gain)
    # Harmonics fade, so a comb may end at any tooth from the anchor on.
    total = np.zeros_like(fractions)
    best = np.full_like(fractions, -np.inf)
    for tooth in range(_TEETH):
        total += gain[:, tooth]
        np.maximum(best[:, : tooth + 1], total[:, : tooth + 1], out=best[:, : tooth + 1])
    best -= _FRACTION_COST_DB
    best[(fractions < MIN_F0_HZ / BIN_HZ) | (fractions > MAX_F0_HZ / BIN_HZ)] = -np.inf
    return _at(fractions, best.argmax(axis=1))


def _refine(level: Floats, rough: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    expected = rough[:, None] * _NUMBERS
    bins = np.minimum(expected + np.float32(0.5), BINS - 3).astype(np.intp)
    position, height, curvature = _summit(level, bins)
    contrast = _contrast(level, rough[:, None] * _COMB[: 2 * HARMONICS + 1])
    contrast[expected > BINS - 3] = 0
    clear = np.maximum(contrast - np.float32(_CHANCE_DB), 0)

    # Least squares, trusting a peak by its power and by how clearly it is one.
    power = np.exp((height - height.max(axis=1, keepdims=True)) * np.float32(np.log(10) / 10))
    weight = power * (np.minimum(clear, 6) + np.float32(1e-3)) * _NUMBERS * (expected <= BINS - 3)
    f0_hz = (weight * position).sum(axis=1) / (weight * _NUMBERS).sum(axis=1) * np.float32(BIN_HZ)

    lowest_clear = (np.minimum(clear, 6) - np.float32(0.01) * _NUMBERS).argmax(axis=1)
    width_squared = np.float32(2 * 3.01 * BIN_HZ**2) / _at(curvature, lowest_clear)
    uncertainty_hz = np.sqrt(np.maximum(width_squared - _WINDOW_WIDTH_HZ**2, _FINEST_WIDTH_HZ**2))
    return f0_hz, np.minimum(uncertainty_hz, f0_hz / 4), height, clear.sum(axis=1)
