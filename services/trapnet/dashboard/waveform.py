"""One flight's signal, to look at and to hear."""

import io
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.dashboard import charts
from trapnet.dashboard.widgets import box, card, data_url

_POINTS = 1_200
_TOP_HZ = 3_000
_RANGE_DB = 50
_COLUMNS = 80
_VIRIDIS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))


@dataclass(frozen=True)
class Views:
    #: Pairs of milliseconds and shares of full scale.
    trace: list[list[float]]
    #: Pairs of Hz and dB below the peak.
    spectrum: list[list[float]]
    spectrogram_png: bytes
    span_ms: tuple[int, int]
    #: Made loud, and repeated for long enough to hear.
    sound_wav: bytes


def views_of(wav: bytes) -> Views:
    recording = read_audio(wav)
    signal = recording.samples.astype(np.float64) / (2**15 if recording.samples.dtype == np.int16 else 1)
    centred = soxr.resample(signal - signal.mean(), recording.sample_rate_hz, RATE_HZ)
    centred = np.pad(centred, (0, max(0, 512 - len(centred))))

    # The lowest and the highest of each stretch, since taking every nth sample would draw beats that are not there.
    stride = -(-len(signal) // _POINTS)
    stretches = np.pad(signal, (0, -len(signal) % stride), "edge").reshape(-1, stride)
    extremes = (
        np.stack([stretches.argmin(axis=1), stretches.argmax(axis=1)]) + np.arange(len(stretches)) * stride
    )
    kept = np.unique(extremes.clip(max=len(signal) - 1))
    trace = np.column_stack([(1_000 * kept / recording.sample_rate_hz).round(2), signal[kept].round(5)])

    _, hertz, power = _short_spectra(centred, 512, 2_048)
    spectrum = np.column_stack([hertz.round(), _decibels(power.mean(axis=0), 80).round(1)])
    seconds, hertz, power = _short_spectra(centred, 192, 1_024)
    levels = _decibels(power, _RANGE_DB).T[::-1]
    colours = [
        np.interp(levels, np.linspace(-_RANGE_DB, 0, len(_VIRIDIS)), band)
        for band in zip(*_VIRIDIS, strict=True)
    ]
    Image.fromarray(np.dstack(colours).astype(np.uint8)).save(
        picture := io.BytesIO(), "PNG", compress_level=1
    )

    fade = np.minimum(1, np.minimum(np.arange(len(centred)), np.arange(len(centred))[::-1]) / 48)
    loud = np.pad(0.7 * fade * centred / (np.abs(centred).max() or 1), (0, RATE_HZ // 5))
    sound = io.BytesIO()
    soundfile.write(sound, np.tile(loud, -(-RATE_HZ * 3 // 2 // len(loud))), RATE_HZ, "PCM_16", format="WAV")
    return Views(
        trace.tolist(),
        spectrum.tolist(),
        picture.getvalue(),
        (round(1_000 * seconds[0]), round(1_000 * seconds[-1])),
        sound.getvalue(),
    )


def signal_cards(views: Views, f0_hz: float | None) -> None:
    with box("columns even"):
        with card(
            "Spectrum",
            "Lines mark the fundamental and its harmonics" if f0_hz else "No fundamental was found",
        ):
            harmonics = (
                {
                    n * f0_hz: f"{n}×" if n > 1 else f"{f0_hz:.0f} Hz"
                    for n in range(1, 6)
                    if n * f0_hz < _TOP_HZ
                }
                if f0_hz
                else {}
            )
            series = [_curve(views.spectrum), charts.marks(harmonics, charts.VERMILION)]
            charts.chart(
                None,
                series,
                x_unit="Frequency (Hz)",
                y_unit="Power (dB from the peak)",
                height_px=220,
                x_axis={"max": _TOP_HZ},
            )
        with card("Spectrogram", f"Yellow is the peak, and dark violet {_RANGE_DB} dB below it"):
            element = charts.chart(
                None,
                [],
                x_unit="Time (ms)",
                y_unit="Frequency (Hz)",
                height_px=220,
                x_axis={"min": views.span_ms[0], "max": views.span_ms[1]},
                y_axis={"min": 0, "max": _TOP_HZ, "interval": 1_000, "splitLine": {"show": False}},
                grid=charts.GRID | {"outerBoundsMode": "none"},
            )
            left, right, top, bottom = (charts.GRID[side] for side in ("left", "right", "top", "bottom"))
            element.style["background"] = (
                f"url({data_url(views.spectrogram_png, 'image/png')}) {left}px {top}px"
                f" / calc(100% - {left + right}px) calc(100% - {top + bottom}px) no-repeat"
            )
    with card("Waveform"):
        end_ms = views.trace[-1][0]
        charts.chart(
            None,
            [_curve(views.trace)],
            x_unit="Time (ms)",
            y_unit="Amplitude (of full scale)",
            height_px=190,
            x_axis={"max": round(end_ms)},
            y_axis={"splitNumber": 2},
        )


def _curve(points: list[list[float]]) -> charts.Series:
    return {
        "type": "line",
        "data": points,
        "symbol": "none",
        "silent": True,
        "color": charts.BLUE,
        "lineStyle": {"width": 1.2},
    }


def _short_spectra(signal: NDArray[np.float64], length: int, padded: int) -> tuple[NDArray[np.float64], ...]:
    """The middle of each stretch in seconds, the frequencies, and the power."""
    hop = max(1, (len(signal) - length) // _COLUMNS)
    stretches = sliding_window_view(signal, length)[::hop]
    hertz = np.fft.rfftfreq(padded, 1 / RATE_HZ).astype(np.float64)
    power = np.abs(np.fft.rfft(stretches * np.hanning(length), padded)) ** 2
    return (
        (np.arange(len(stretches)) * hop + length / 2) / RATE_HZ,
        hertz[hertz <= _TOP_HZ],
        power[:, hertz <= _TOP_HZ],
    )


def _decibels(power: NDArray[np.float64], range_db: float) -> NDArray[np.float64]:
    levels: NDArray[np.float64] = 10 * np.log10(
        np.maximum(power / (power.max() or 1), 10 ** (-range_db / 10))
    )
    return levels
