"""Simulated recordings on disk, for tests and benchmarks."""

import csv

import numpy as np
import soundfile
import soxr

from trapnet.core.wingbeat.corpus import Corpus
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ


def as_long_recordings(frames, rng):
    """Frames as the Wingbeats set stores flights: 5,000 samples at 8 kHz, with background around them."""
    samples = rng.standard_normal((len(frames), 5_000), np.float32) * 30
    flights = soxr.resample(frames.T.astype(np.float32), RATE_HZ, 8_000, "MQ").T
    samples[:, 1_000 : 1_000 + flights.shape[1]] += flights
    return samples.astype(np.int16)


def write_corpus(folder, flights, *, samples=None, rate_hz=RATE_HZ, groups=4, prefix="", **columns):
    """Write a WAV file for each flight and add it to the folder's manifest. `columns` replace the truth."""
    samples = flights.samples if samples is None else samples
    (folder / prefix).mkdir(parents=True, exist_ok=True)
    table = {
        "path": [f"{prefix}/{row}.wav".lstrip("/") for row in range(len(samples))],
        "taxon": flights.taxon,
        "sex": flights.sex,
        "group": [f"{prefix}run {row % groups}" for row in range(len(samples))],
        "temperature_c": flights.temperature_c,
        **columns,
    }
    for path, recording in zip(table["path"], samples, strict=True):
        with (folder / path).open("wb") as file:
            soundfile.write(file, recording, rate_hz, format="WAV")
    manifest = folder / "manifest.csv"
    with manifest.open("a", newline="") as file:
        csv.writer(file).writerows(
            [*([table] if not file.tell() else []), *zip(*table.values(), strict=True)]
        )
    return manifest


def corpus_of(flights, *, groups=4, **columns):
    """A corpus that never touches the disk."""
    labels = {
        "taxon": flights.taxon,
        "sex": flights.sex,
        "group": (np.arange(len(flights.taxon)) % groups).astype(str),
        "temperature_c": flights.temperature_c,
    }
    return Corpus(extract(flights.waveforms), **{**labels, **columns})
