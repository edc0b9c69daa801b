"""From a recording as sent to a frame: its strongest 1,024 samples at the analysis rate."""

import numpy as np
import soxr
from numpy.typing import NDArray

from trapnet.core.wingbeat.waveforms import Samples

RATE_HZ = 9_603
FRAME = 1_024
#: Samples in one step of the envelope: 3.3 ms.
STEP = 32

Floats = NDArray[np.float32]

_STEPS_IN_FRAME = FRAME // STEP
_LAG = 4
_CHANNELS = 32
_TAPER = np.hanning(_STEPS_IN_FRAME + 2)[1:-1].astype(np.float32)


def at_analysis_rate(samples: Samples, sample_rate_hz: int) -> Floats:
    """Recordings of shape (n, samples), scaled to ±1, less their means, at 9,603 Hz and a frame or longer."""
    signal = samples.astype(np.float32)
    signal -= (np.einsum("nk->n", signal) / np.float32(signal.shape[1]))[:, None]
    if samples.dtype.kind == "i":
        signal *= np.float32(1 / 32_768)
    if sample_rate_hz != RATE_HZ:
        # The resampler takes the signal to be zero beyond its ends, and would ring at the step.
        first, rise = signal[:, :1].copy(), signal[:, -1:] - signal[:, :1]
        signal -= first + rise * np.linspace(0, 1, signal.shape[1], dtype=np.float32)
        # As channels, recordings share the making of the filter, and each still comes out as it would alone.
        parts = (signal[at : at + _CHANNELS].T for at in range(0, len(signal), _CHANNELS))
        signal = np.concatenate([soxr.resample(part, sample_rate_hz, RATE_HZ, "MQ").T for part in parts])
        signal = np.ascontiguousarray(signal)
        signal += first + rise * np.linspace(0, 1, signal.shape[1], dtype=np.float32)
    if (missing := FRAME - signal.shape[1]) > 0:
        signal = np.pad(signal, ((0, 0), (missing // 2, missing - missing // 2)), mode="edge")
        signal -= signal.mean(axis=1, keepdims=True)
    return signal


def windows(rows: Floats, length: int, hop: int = 1) -> Floats:
    """A view of shape (n, windows, length). NumPy's `sliding_window_view` costs more than a flight's spectrum."""
    rows = np.ascontiguousarray(rows)
    shape = (len(rows), (rows.shape[1] - length) // hop + 1, length)
    return np.ndarray(shape, np.float32, rows, strides=(4 * rows.shape[1], 4 * hop, 4))


def wing_energy(signal: Floats) -> Floats:
    """Power in the wingbeat band for each step of `signal`, in arbitrary units: shape (n, steps).

    A difference over four samples passes 200-2,200 Hz, and taking each step's variance removes what is left of
    the body's slope.
    """
    steps = signal.shape[1] // STEP
    change = np.empty((len(signal), steps * STEP), np.float32)
    np.subtract(signal[:, _LAG : steps * STEP], signal[:, : steps * STEP - _LAG], out=change[:, _LAG:])
    change[:, :_LAG] = change[:, _LAG : 2 * _LAG]
    blocks = change.reshape(len(signal), steps, STEP)
    energy: Floats = np.einsum("nsk,nsk->ns", blocks, blocks) - np.einsum("nsk->ns", blocks) ** 2 / STEP
    return np.maximum(energy / STEP, np.float32(1e-20))


def strongest(signal: Floats, energy: Floats) -> tuple[Floats, Floats]:
    """The frame that holds most wing energy, and its energy. A short flight ends up in its middle."""
    if signal.shape[1] == FRAME:
        return signal, energy
    return _cut(
        signal, energy, np.einsum("nwk,k->nw", windows(energy, _STEPS_IN_FRAME), _TAPER).argmax(axis=1)
    )


def quietest(signal: Floats, energy: Floats) -> tuple[Floats, Floats]:
    """The frame that holds least wing energy, and its energy."""
    return _cut(signal, energy, np.einsum("nwk->nw", windows(energy, _STEPS_IN_FRAME)).argmin(axis=1))


def _cut(signal: Floats, energy: Floats, step: NDArray[np.intp]) -> tuple[Floats, Floats]:
    rows = np.arange(len(signal))
    frames = windows(signal, FRAME, STEP)[rows, step]
    frames -= frames.mean(axis=1, keepdims=True)
    return frames, windows(energy, _STEPS_IN_FRAME)[rows, step]
