"""Finds the recordings that cannot be analysed. Whatever passes goes through `features.extract`."""

import numpy as np

from trapnet.core.wingbeat.waveforms import MAX_RATE_HZ, MIN_RATE_HZ, Samples, Waveforms

MIN_FLIGHT_S = 0.01
MAX_FLIGHT_S = 10.0
#: Full scale is 1. Float files may overshoot it, but not by this much.
MAX_FLOAT_SAMPLE = 16.0


def faults(waveforms: Waveforms) -> dict[int, str]:
    """Why each recording that must be refused is refused, by row."""
    found: dict[int, str] = {}
    for rows, samples, rate_hz in waveforms.blocks():
        if fault := size_fault(samples.shape[1], rate_hz):
            found.update(dict.fromkeys(rows.tolist(), fault))
        else:
            found.update({int(rows[row]): fault for row, fault in sample_faults(samples).items()})
    return dict(sorted(found.items()))


def rate_fault(sample_rate_hz: int) -> str | None:
    if MIN_RATE_HZ <= sample_rate_hz <= MAX_RATE_HZ:
        return None
    return f"the sample rate, {sample_rate_hz:,} Hz, is outside {MIN_RATE_HZ:,} to {MAX_RATE_HZ:,} Hz"


def sample_faults(samples: Samples, *, allow_silence: bool = False) -> dict[int, str]:
    """Faults in the values of `samples`, of shape (recordings, samples), by row."""
    low, high = samples.min(axis=1), samples.max(axis=1)
    checks = [] if allow_silence else [(low == high, "the recording is silent: every sample is the same")]
    if samples.dtype.kind == "f":
        peak = np.maximum(-low, high)
        checks += [
            (peak > MAX_FLOAT_SAMPLE, "samples lie far beyond full scale; scale float samples to ±1"),
            (~np.isfinite(peak), "the recording holds NaN or infinite samples"),
        ]
    return {row: fault for failed, fault in checks for row in np.flatnonzero(failed).tolist()}


def size_fault(count: int, rate_hz: int) -> str | None:
    """Why `count` samples at `rate_hz` cannot be one flight, if they cannot."""
    if not count:
        return "the recording is empty: it has no samples"
    if fault := rate_fault(rate_hz):
        return fault
    if count < MIN_FLIGHT_S * rate_hz:
        return (
            f"the recording is too short to analyse: {1000 * count / rate_hz:.1f} ms, "
            f"and {1000 * MIN_FLIGHT_S:.0f} ms is the least"
        )
    if count > MAX_FLIGHT_S * rate_hz:
        return (
            f"the recording is too long for one flight: {count / rate_hz:.1f} s, and {MAX_FLIGHT_S:.0f} s "
            "is the most; send it as a continuous recording"
        )
    return None
