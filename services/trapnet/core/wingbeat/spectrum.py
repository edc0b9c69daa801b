"""The PSD, mel spectrogram and MFCC of a frame, all from one short-time Fourier transform."""

from typing import NamedTuple

import cv2
import numpy as np

from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, STEP, Floats, windows

SEGMENT = 512
HOP = 64
SEGMENTS = (FRAME - SEGMENT) // HOP + 1
BINS = SEGMENT // 2 + 1
BIN_HZ = RATE_HZ / SEGMENT
MEL_BANDS = 16

#: Frames transformed together, so that their segments stay in the processor's cache.
_BLOCK = 32
#: Past this many samples in one call, OpenCV would wake its other threads.
_ONE_THREAD = 80_000
_WINDOW = np.hanning(SEGMENT + 1)[:-1].astype(np.float32)
#: The window's own transform, for each unit of a segment's sum.
_WINDOW_TRANSFORM = np.array([0.5, -0.25, 0], np.float32)
#: From squared magnitudes to one-sided power per Hz.
_DENSITY = np.float32(2 / (RATE_HZ * np.sum(_WINDOW.astype(float) ** 2)))


class Spectra(NamedTuple):
    """Per frame. The spectrogram holds the first segment's 16 values, then the second's, and so on."""

    #: (n, 257) dB/Hz, as `scipy.signal.welch(frame, 9603, nperseg=512)`.
    psd_db: Floats
    #: (n, 144) dB, as librosa's `melspectrogram` and `power_to_db`, uncentred and with no `top_db`.
    spectrogram: Floats
    #: (n, 257) power per Hz, averaged over all nine segments: steadier than Welch's three, for finding peaks.
    power: Floats


def decibels(power: Floats, floor: float = 1e-20) -> Floats:
    # NumPy's natural logarithm uses vector instructions on more processors than its log10.
    level: Floats = np.log(np.maximum(power, np.float32(floor)))
    level *= np.float32(10 / np.log(10))
    return level


def spectra(frames: Floats) -> Spectra:
    """Transform frames of shape (n, 1024) that have had their means removed."""
    count = len(frames)
    sums = np.empty((count, 2, BINS), np.float32)
    mel = np.empty((count, SEGMENTS, MEL_BANDS), np.float32)
    lowest = np.empty((count, 3, 3), np.float32)
    segments = windows(frames, SEGMENT, HOP)
    work = np.empty((_BLOCK, SEGMENTS, SEGMENT), np.float32)
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        used = work[: count - start]
        # Two passes over contiguous memory are faster than one over overlapping segments.
        used[:] = segments[block]
        used *= _WINDOWS
        transform(used)
        lowest[block] = used[:, ::4, :3]
        power = unpack(np.square(used, out=used))
        # Stacked products are taken frame by frame. One large product would round by a frame's place in it.
        np.matmul(_AVERAGES, power, out=sums[block])
        for bins, bands, filters in _MEL_HALVES:
            np.matmul(power[:, :, bins], filters, out=mel[block, :, bands])

    # Welch's method removes each segment's own mean, which under a Hann window changes only two bins.
    quarters = np.einsum("nqk->nq", frames.reshape(count, 4, SEGMENT // 2))
    lowest -= (quarters[:, :-1] + quarters[:, 1:])[:, :, None] * _WINDOW_TRANSFORM
    squares = np.einsum("nsk,nsk->nk", lowest, lowest) * (_DENSITY / 3)
    welch, power = sums[:, 0], np.ascontiguousarray(sums[:, 1])
    welch[:, 0], welch[:, 1] = squares[:, 0], squares[:, 1] + squares[:, 2]
    welch[:, :: BINS - 1] /= 2
    return Spectra(decibels(welch), decibels(mel, 1e-10).reshape(count, SEGMENTS * MEL_BANDS), power)


def mfcc(spectrogram: Floats) -> Floats:
    """Shape (n, 144), as librosa's `mfcc` of that spectrogram."""
    return (spectrogram.reshape(-1, SEGMENTS, MEL_BANDS) @ _COSINES).reshape(spectrogram.shape)


def whole_power(signal: Floats) -> Floats:
    """Power per Hz of whole recordings, averaged over half-overlapping segments: shape (n, 257)."""
    squares = np.empty((len(signal), SEGMENT), np.float32)
    segments = windows(signal, SEGMENT, SEGMENT // 2)
    step = max(_BLOCK * SEGMENTS // segments.shape[1], 1)
    for start in range(0, len(signal), step):
        packed = transform(np.multiply(segments[start : start + step], _WINDOW, order="C"))
        squares[start : start + step] = np.einsum("nsk,nsk->nk", packed, packed)
    squares *= _DENSITY / segments.shape[1]
    return unpack(squares)


def transform(segments: Floats) -> Floats:
    """Fourier-transform the last axis in place, packed as re₀, re₁, im₁, re₂, im₂ and so on.

    OpenCV's transform takes half the time of SciPy's.
    """
    rows = segments.reshape(-1, segments.shape[-1])
    step = max(_ONE_THREAD // rows.shape[1], 1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        cv2.dft(part, part, cv2.DFT_ROWS)
    return segments


def unpack(squares: Floats) -> Floats:
    """Squared magnitudes, from the squares of packed transforms of an even length."""
    rows = squares.reshape(-1, squares.shape[-1])
    power = np.empty((len(rows), rows.shape[1] // 2 + 1), np.float32)
    # One pass over the flat array is faster than one row by row. It muddles only the two ends of each row.
    flat = rows.ravel()
    pairs = np.empty(len(flat) // 2, np.float32)
    np.add(flat[1:-1:2], flat[2::2], out=pairs[1:])
    power[:, :-1] = pairs.reshape(len(rows), rows.shape[1] // 2)
    power[:, 0], power[:, -1] = rows[:, 0], rows[:, -1]
    return power.reshape(*squares.shape[:-1], power.shape[1])


def _mel_filters() -> Floats:
    """Slaney's triangles, of equal area: evenly spaced below 1 kHz, and in equal ratios above."""
    mels_per_e = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + mels_per_e * np.log(RATE_HZ / 2000), MEL_BANDS + 2)
    edges_hz = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) / mels_per_e))
    corners = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    triangles = [np.interp(np.arange(BINS) * BIN_HZ, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in corners]
    return np.stack(triangles, axis=1).astype(np.float32)


def _mel_part(bands: slice) -> tuple[slice, slice, Floats]:
    """Some of the filters, over only the bins that they reach, which spares multiplying by zeros."""
    filters = _mel_filters()[:, bands]
    reached = np.flatnonzero(filters.any(axis=1))
    bins = slice(reached[0], reached[-1] + 1)
    return bins, bands, filters[bins].copy()


def _cosines() -> Floats:
    """The orthonormal DCT-II."""
    band = np.arange(MEL_BANDS)
    basis = np.cos(np.pi / MEL_BANDS * np.outer(band + 0.5, band))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


_MEL_HALVES = [_mel_part(slice(0, MEL_BANDS // 2)), _mel_part(slice(MEL_BANDS // 2, MEL_BANDS))]
_WINDOWS = np.tile(_WINDOW, (SEGMENTS, 1))
_COSINES = _cosines()
_AVERAGES = (
    np.stack([(np.arange(SEGMENTS) % 4 == 0) / 3, np.full(SEGMENTS, 1 / SEGMENTS)]) * _DENSITY
).astype(np.float32)

_SAMPLE_WEIGHTS = sum(np.roll(np.pad(_WINDOW**2, (0, FRAME - SEGMENT)), at * HOP) for at in range(SEGMENTS))
#: The share that each step of a frame has in `Spectra.power`.
STEP_WEIGHTS: Floats = np.reshape(_SAMPLE_WEIGHTS / np.sum(_SAMPLE_WEIGHTS), (-1, STEP)).sum(axis=1)
