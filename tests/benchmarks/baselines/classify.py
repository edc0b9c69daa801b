"""What a user would write to classify files: MODEL PATH. A long file is cut where its envelope is high."""

import pickle
import sys
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

from tests.benchmarks.baselines.paper import RATE_HZ


def main(model_path, source):
    model = pickle.loads(model_path.read_bytes())
    for path in sorted(source.rglob("*.wav")) if source.is_dir() else [source]:
        samples, rate_hz = soundfile.read(path, dtype="int16")
        if len(samples) <= 2 * rate_hz:
            print(path, *model.classify(samples, rate_hz))
            continue
        samples = soxr.resample(samples, rate_hz, RATE_HZ)
        wings = scipy.signal.sosfilt(scipy.signal.butter(4, 200, "high", fs=RATE_HZ, output="sos"), samples)
        envelope = scipy.signal.oaconvolve(wings**2, np.hanning(256), "same")
        peaks, _ = scipy.signal.find_peaks(envelope, height=3 * np.median(envelope), distance=RATE_HZ // 2)
        for peak in peaks[(peaks >= 512) & (peaks < len(samples) - 512)]:
            print(path, peak / RATE_HZ, *model.classify(samples[peak - 512 : peak + 512], RATE_HZ))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
