"""Simulated flights, for the demo, tests and benchmarks. Scores on them show only that the code works."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import irfft, rfft, rfftfreq

from trapnet.core.wingbeat.audio import Recording
from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, Floats
from trapnet.core.wingbeat.published import LIDAR_TABLE, Bell, warming
from trapnet.core.wingbeat.waveforms import Waveforms

_HARMONICS = 6
_BLOCK = 128
#: A flight's duration is the time for which its Gaussian envelope is above a tenth of its peak.
_SDS_IN_DURATION = 2 * np.sqrt(2 * np.log(10))


@dataclass(frozen=True)
class Flights:
    """Triggered frames at 9,603 Hz, and the truth about each."""

    samples: NDArray[np.int16]
    taxon: NDArray[np.str_]
    sex: NDArray[np.str_]
    f0_hz: Floats
    temperature_c: Floats
    duration_s: Floats

    @property
    def waveforms(self) -> Waveforms:
        return Waveforms.of(list(self.samples), RATE_HZ)


@dataclass(frozen=True)
class Signal:
    """A continuous recording, and the truth about each transit in it."""

    recording: Recording
    peak_s: NDArray[np.float64]
    taxon: NDArray[np.str_]
    sex: NDArray[np.str_]
    f0_hz: Floats
    duration_s: Floats


def simulate_flights(
    count: int,
    rng: np.random.Generator,
    *,
    temperature_c: ArrayLike = 25.0,
    classes: Sequence[Bell] = LIDAR_TABLE,
    weights: ArrayLike | None = None,
    f0_hz: ArrayLike | None = None,
    duration_s: tuple[float, float] = (0.03, 0.1),
    snr_db: tuple[float, float] = (15.0, 35.0),
    high_pass_hz: float = 300.0,
) -> Flights:
    """Flights through a trap's optical sensor.

    Each is drawn from one of `classes`, in proportion to `weights`, and beats faster in the warm; `f0_hz`
    overrides the frequency. Durations and signal-to-noise ratios are uniform between their limits. The ratio
    is the wings' mean power during the flight, after the high-pass, over that of the white noise.

    >>> flights = simulate_flights(100, np.random.default_rng(0), temperature_c=28)
    >>> flights.samples.shape
    (100, 1024)
    """
    temperatures = np.full(count, temperature_c, float)
    taxon, sex, drawn_hz = _draw(classes, weights, temperatures, rng)
    true_hz = drawn_hz if f0_hz is None else np.full(count, f0_hz, np.float32)
    durations = rng.uniform(*duration_s, count).astype(np.float32)
    frame_s = FRAME / RATE_HZ
    peak_s = (frame_s / 2 + rng.uniform(-0.5, 0.5, count) * np.maximum(frame_s - durations, 0)).astype(
        np.float32
    )
    frequencies_hz = rfftfreq(FRAME, 1 / RATE_HZ)
    # A second-order Butterworth high-pass.
    s = 1j * frequencies_hz / max(high_pass_hz, 1e-9)
    response = (s * s / (s * s + np.sqrt(2) * s + 1)).astype(np.complex64)
    clock_s = np.arange(FRAME, dtype=np.float32) / np.float32(RATE_HZ)

    samples = np.empty((count, FRAME), np.int16)
    for start in range(0, count, _BLOCK):
        rows = slice(start, start + _BLOCK)
        body, wings = _transits(
            clock_s - peak_s[rows, None], true_hz[rows], durations[rows], taxon[rows], RATE_HZ, rng
        )
        spectrum = rfft(-(body + wings)) * response
        shadow, size = irfft(spectrum), len(spectrum)
        wing_energy = (
            (np.abs(spectrum) ** 2 * (frequencies_hz > true_hz[rows, None] / 2)).sum(axis=1) * 2 / FRAME
        )
        loudness = np.sqrt(wing_energy / np.minimum(durations[rows] * RATE_HZ, FRAME))
        noise = loudness * 10 ** (rng.uniform(*snr_db, size) / -20).astype(np.float32)
        shadow += rng.standard_normal(shadow.shape, np.float32) * noise[:, None]
        # About -33 dB of full scale, and never clipped.
        gain = np.minimum(
            rng.lognormal(np.log(700), 0.4, size) / loudness, 30_000 / np.abs(shadow).max(axis=1)
        )
        samples[rows] = np.rint(shadow * gain.astype(np.float32)[:, None])
    return Flights(samples, taxon, sex, true_hz, temperatures.astype(np.float32), durations)


def together(first: Flights, second: Flights) -> NDArray[np.int16]:
    """Frames that hold two insects: each of `first` with its counterpart in `second`."""
    return np.asarray(np.clip(first.samples.astype(np.int32) + second.samples, -32_768, 32_767), np.int16)


def simulate_signal(
    duration_s: float,
    rng: np.random.Generator,
    *,
    transits: int,
    sample_rate_hz: int = 16_000,
    temperature_c: float = 18.0,
    classes: Sequence[Bell] = LIDAR_TABLE,
    snr_db: tuple[float, float] = (10.0, 30.0),
    hum_db: float | None = None,
    mains_hz: float = 50.0,
) -> Signal:
    """Raw lidar backscatter: a drifting background, noise, and `transits` insects that never overlap.

    Transit times are log-normal with a mean near 127 ms, from 30 ms to 1.3 s. `hum_db` adds the flicker of
    mains lighting, at that power over the noise's.
    """
    count = round(duration_s * sample_rate_hz)
    noise = 2e-4
    signal = rng.standard_normal(count, np.float32) * np.float32(noise)
    clock_s = np.arange(count) / sample_rate_hz
    knots_s = np.arange(0, duration_s + 5, 5)
    signal += np.interp(clock_s, knots_s, 0.1 + 0.01 * rng.standard_normal(len(knots_s)))
    if hum_db is not None:
        flicker = np.abs(np.sin(2 * np.pi * mains_hz * clock_s)) ** 8
        signal += flicker * (noise * 10 ** (hum_db / 20) / flicker.std())

    taxon, sex, f0_hz = _draw(classes, None, np.full(transits, temperature_c), rng)
    slot_s = duration_s / max(transits, 1)
    durations = np.clip(rng.lognormal(np.log(0.1), 0.7, transits), 0.03, min(1.3, slot_s / 2)).astype(
        np.float32
    )
    peak_s = (np.arange(transits) + 0.5) * slot_s + rng.uniform(-0.5, 0.5, transits) * (
        0.8 * slot_s - 1.5 * durations
    )
    for i in range(transits):
        one = slice(i, i + 1)
        span = slice(*np.searchsorted(clock_s, [peak_s[i] - durations[i], peak_s[i] + durations[i]]))
        since_peak_s = (clock_s[None, span] - peak_s[i]).astype(np.float32)
        body, wings = _transits(since_peak_s, f0_hz[one], durations[one], taxon[one], sample_rate_hz, rng)
        beat = round(sample_rate_hz / f0_hz[i])
        ripple = wings[0] - np.convolve(wings[0], np.full(beat, 1 / beat), "same")
        loudness = np.sqrt(np.sum(ripple**2) / (durations[i] * sample_rate_hz))
        signal[span] += (body + wings)[0] * (noise * 10 ** (rng.uniform(*snr_db) / 20) / loudness)
    samples = np.rint(np.clip(signal, -1, 1) * 32_767).astype(np.int16)
    return Signal(Recording(samples, sample_rate_hz), peak_s, taxon, sex, f0_hz, durations)


def _draw(
    classes: Sequence[Bell],
    weights: ArrayLike | None,
    temperature_c: NDArray[np.float64],
    rng: np.random.Generator,
) -> tuple[NDArray[np.str_], NDArray[np.str_], Floats]:
    shares = None if weights is None else np.asarray(weights) / np.sum(weights)
    drawn = rng.choice(len(classes), len(temperature_c), p=shares)
    taxon, sex, mean_hz, sd_hz = (np.array(column)[drawn] for column in zip(*classes, strict=True))
    return taxon, sex, (rng.normal(mean_hz, sd_hz) * warming(temperature_c)).astype(np.float32)


def _transits(
    since_peak_s: Floats,
    f0_hz: Floats,
    duration_s: Floats,
    taxon: NDArray[np.str_],
    rate_hz: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The body and wing parts of insects that cross a Gaussian beam, each of shape (insects, samples)."""
    count = len(f0_hz)

    def column(values: ArrayLike) -> Floats:
        return np.asarray(values, np.float32)[:, None]

    progress = since_peak_s / column(duration_s)
    envelope = np.exp(np.maximum(np.float32(-0.5 * _SDS_IN_DURATION**2) * progress * progress, -30))
    # The beat drifts by a per cent or two during a transit, and is `f0_hz` at its peak.
    drift = 1 + column(rng.normal(0, 0.015, count) / 2) * progress
    phase = column(2 * np.pi * f0_hz) * since_peak_s * drift + column(rng.uniform(0, 2 * np.pi, count))

    # Harmonics fade at a rate that differs by genus, an invention that gives learners something to find. Seen
    # from the side, a third of insects show a second harmonic stronger than the first.
    numbers = np.arange(1, _HARMONICS + 1)
    fade_db = rng.normal(np.where(np.char.startswith(taxon, "Aedes"), 4.0, 6.0), 0.7)
    level_db = -fade_db[:, None] * (numbers - 1) + rng.normal(0, 2, (count, _HARMONICS))
    sideways = rng.random(count) < 1 / 3
    level_db[sideways, 0] = level_db[sideways, 1] - rng.uniform(1, 10, sideways.sum())
    amplitude = 10 ** (level_db / 20) * (f0_hz[:, None] * numbers < 0.47 * rate_hz)
    offsets = rng.normal(0, 0.6, (count, _HARMONICS))
    beat = np.zeros_like(phase)
    for index, number in enumerate(numbers.tolist()):
        beat += column(amplitude[:, index]) * np.cos(number * phase + column(offsets[:, index]))
    beat -= beat.min(axis=1, keepdims=True)
    return envelope * beat.mean(axis=1, keepdims=True) * column(
        rng.lognormal(0.4, 0.3, count)
    ), envelope * beat
