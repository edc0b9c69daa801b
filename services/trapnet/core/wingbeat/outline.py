"""A flight's shape in time: how long it lasts, and its body and wing parts."""

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat.frame import RATE_HZ, STEP, Floats

#: A flight lasts while its wing amplitude is above a tenth of its peak, and above the noise.
_EDGE_POWER = 0.01
_BEATS = 6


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


def body_and_wings(signal: Floats, energy: Floats, f0_hz: Floats) -> tuple[Floats, Floats]:
    """The body and wing parts of the six wingbeats at each flight's peak, each of shape (n, 6).

    The body is the curve through each beat's minimum, above the background; the wings are the mean of the
    rest. A shadow is turned over first, so that it reads like backscatter.
    """
    count, length = signal.shape
    period = (np.float32(RATE_HZ) / np.maximum(f0_hz, np.float32(60)))[:, None]
    peak = (energy.argmax(axis=1)[:, None] + 0.5) * STEP
    first = np.minimum(np.maximum(peak - _BEATS / 2 * period, 0), length - 2 - _BEATS * period)
    edges = (first + period * np.arange(_BEATS + 1)).astype(np.intp)
    starts, flat = (edges + np.arange(count)[:, None] * length).ravel(), signal.ravel()
    low, high, total = (
        reduce.reduceat(flat, starts).reshape(count, _BEATS + 1)[:, :-1]
        for reduce in (np.minimum, np.maximum, np.add)
    )
    mean = total / (edges[:, 1:] - edges[:, :-1]).astype(np.float32)

    # The background is the level where the wings are faintest.
    steps = signal[:, : energy.shape[1] * STEP].reshape(count, -1, STEP)
    faint = energy <= 3 * energy.min(axis=1, keepdims=True)
    background = np.einsum("ns,ns->n", np.einsum("nsk->ns", steps), faint) / (
        STEP * faint.sum(axis=1, dtype=np.float32)
    )
    background = background[:, None]
    upward = mean.sum(axis=1, keepdims=True) >= _BEATS * background
    return np.where(upward, low - background, background - high), np.where(upward, mean - low, high - mean)


def body_wing_ratio(signal: Floats, energy: Floats, f0_hz: Floats) -> Floats:
    """Body over wings at the flight's peak. It is 0 when the sensor filters the body out."""
    body, wings = body_and_wings(signal, energy, f0_hz)
    return np.asarray(np.maximum(body.sum(axis=1), 0) / np.maximum(wings.sum(axis=1), np.float32(1e-12)))
