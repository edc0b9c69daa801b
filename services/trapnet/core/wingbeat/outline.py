"""A flight's shape in time: how long it lasts, and its body and wing parts."""

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat.frame import RATE_HZ, Floats

#: A flight lasts while its wing amplitude is above a tenth of its peak, and above the noise.
_EDGE_POWER = 0.01


def in_flight(energy: Floats, noise_power: Floats) -> NDArray[np.bool_]:
    """Which steps of `frame.wing_energy` belong to the flight, given the power of the noise."""
    # Averaging over 10 ms evens out single wingbeats.
    padded = np.concatenate([energy[:, :1], energy, energy[:, -1:]], axis=1)
    envelope = (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / np.float32(3)
    peak = envelope.max(axis=1)
    # Wing energy doubles white noise. Other noise may give more, and then the quietest step shows it.
    noise = np.minimum(1.5 * envelope.min(axis=1), 8 * noise_power)
    edge = np.minimum(np.maximum(peak * np.float32(_EDGE_POWER) + noise, 1.7 * noise), peak / 2)
    return np.asarray(envelope >= edge[:, None])


def body_and_wings(signal: Floats, f0_hz: Floats) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Split each row into its body and wing parts, with one value for each wingbeat.

    The body is the curve through each beat's minimum, above the background; the wings are the mean of the
    rest. A shadow is turned over first, so that it reads like backscatter. Rows have different numbers of
    beats, so both parts are flat arrays, and the third result is the index of each row's first beat.
    """
    count, length = signal.shape
    beats = np.maximum((length / RATE_HZ * f0_hz).astype(np.intp), 1)
    first = np.cumsum(beats) - beats
    row = np.repeat(np.arange(count), beats)
    starts = row * length + (np.arange(len(row)) - first[row]) * length // beats[row]
    flat = signal.ravel()
    low, high = np.minimum.reduceat(flat, starts), np.maximum.reduceat(flat, starts)
    mean = np.add.reduceat(flat, starts) / np.diff(starts, append=flat.size).astype(np.float32)

    # The background is the level where the wings are faintest.
    swing = high - low
    faint = swing <= np.float32(1.5) * np.minimum.reduceat(swing, first)[row]
    background = (np.add.reduceat(mean * faint, first) / np.add.reduceat(faint, first, dtype=np.float32))[row]
    upward = (np.add.reduceat((mean - background) * swing, first) >= 0)[row]
    return (
        np.where(upward, low - background, background - high),
        np.where(upward, mean - low, high - mean),
        first,
    )


def body_wing_ratio(signal: Floats, f0_hz: Floats) -> Floats:
    """Body over wings where the wings are strong. It is 0 when the sensor filters the body out."""
    body, wings, first = body_and_wings(signal, f0_hz)
    weight = wings * wings
    ratio = np.add.reduceat(body * weight, first) / (
        np.add.reduceat(wings * weight, first) + np.float32(1e-30)
    )
    return np.asarray(np.maximum(ratio, 0))
