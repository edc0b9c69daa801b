"""Features on one core, beside SciPy and librosa on whole batches."""

import time
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.backlogs import real_recordings
from tests.benchmarks.baselines.paper import plain_features, strongest_frame
from tests.benchmarks.results import rate
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ, at_analysis_rate
from trapnet.core.wingbeat.fundamental import find_comb
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.spectrum import mfcc, spectra
from trapnet.core.wingbeat.waveforms import Waveforms


def run(bench):
    inputs = {
        "features": [simulate_flights(256, bench.rng).samples for _ in range(16)],
        "features, batches of 8": [simulate_flights(8, bench.rng).samples for _ in range(128)],
    }
    if bench.real:
        recordings, rate_hz = real_recordings(bench)
        inputs["features, real recordings"] = [
            np.stack([strongest_frame(r, rate_hz) for r in recordings])
        ] * 16
    for name, batches in inputs.items():
        baseline, five, everything = _rates(batches)
        yield rate(name, five, baseline)
        yield rate(f"{name}, with every measure and flag", everything, baseline)


def _five(samples):
    found = spectra(at_analysis_rate(samples, RATE_HZ))
    return found, mfcc(found.spectrogram), find_comb(found.power)


def _rates(batches):
    waveforms = [Waveforms.of(batch, RATE_HZ) for batch in batches]
    work = [
        lambda: [plain_features(batch) for batch in batches],
        lambda: [_five(batch) for batch in batches],
        lambda: [extract(each) for each in waveforms],
    ]
    # Taking turns spreads any drift in the machine's speed over both sides.
    with threadpool_limits(1):
        rounds = [[timeit.timeit(each, number=1, timer=time.process_time) for each in work] for _ in range(7)]
    return (sum(map(len, batches)) / np.min(rounds, axis=0)).tolist()
