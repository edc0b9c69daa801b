"""Everything that is measured of a flight, for a whole batch at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.wingbeat import frame, outline
from trapnet.core.wingbeat.fundamental import find_comb
from trapnet.core.wingbeat.quality import Quality
from trapnet.core.wingbeat.spectrum import spectra
from trapnet.core.wingbeat.waveforms import Waveforms

#: Raised whenever a feature's meaning changes, since a model is only valid for the features it learnt from.
FEATURE_VERSION = 1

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

Features = dict[str, NDArray[Any]]


def extract(waveforms: Waveforms) -> Features:
    """The features of recordings that passed `screening.faults`."""
    count = len(waveforms)
    frames = np.empty((count, frame.FRAME), np.float32)
    blocks = []
    for rows, samples, rate_hz in waveforms.blocks():
        signal = frame.at_analysis_rate(samples, rate_hz)
        energy = frame.wing_energy(signal)
        frames[rows] = frame.cut(signal, frame.strongest_start(energy))
        blocks.append((rows, signal, energy))
    found = spectra(frames)
    comb = find_comb(found.power)
    measures = {name: np.zeros(count, np.float32) for name in MEASURES}
    measures |= {"f0_hz": comb.f0_hz, "f0_uncertainty_hz": comb.uncertainty_hz}
    measures["f0_power_db"] = comb.level_db[:, 0].copy()
    measures["snr_db"] = comb.contrast_db.max(axis=1)
    for number in (2, 3):
        measures[f"harmonic{number}_ratio"] = 10 ** (
            (comb.level_db[:, number - 1] - comb.level_db[:, 0]) / 20
        )
    for rows, signal, energy in blocks:
        envelope = outline.smoothed(energy)
        measures["duration_s"][rows] = outline.duration_s(envelope, envelope.min(axis=1))
        measures["body_wing_ratio"][rows] = outline.body_wing_ratio(signal, comb.f0_hz[rows])
    none = comb.strength < 10
    for values in measures.values():
        values[none] = np.nan
    quality = (none * Quality.NO_WINGBEAT.value).astype(np.uint8)
    return {
        "psd_db": found.psd_db,
        "spectrogram": found.spectrogram,
        "mfcc": found.mfcc,
        **measures,
        "quality": quality,
    }
