"""Features and `trapnet classify` beside SciPy, librosa and scikit-learn.

python -m tests.benchmarks.wingbeat            # the ratios
python -m tests.benchmarks.wingbeat 280000     # time and memory to train on that many files
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from tests.benchmarks import paper_model, plain_script
from tests.core.wingbeat.recordings import as_long_recordings, write_corpus
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ, at_analysis_rate
from trapnet.core.wingbeat.fundamental import find_comb
from trapnet.core.wingbeat.simulator import simulate_flights, simulate_signal
from trapnet.core.wingbeat.spectrum import mfcc, spectra

_BATCH = 256
_ROOT = Path(__file__).parents[2]

#: What a user would write without trapnet. A long file is high-passed, and cut where its envelope is high.
_PLAIN_SCRIPT = """
import pickle, sys
from pathlib import Path
import numpy as np, scipy.signal, soundfile, soxr

model = pickle.loads(Path(sys.argv[1]).read_bytes())
source = Path(sys.argv[2])
for path in sorted(source.rglob("*.wav")) if source.is_dir() else [source]:
    samples, rate_hz = soundfile.read(path, dtype="int16")
    if len(samples) <= 2 * rate_hz:
        print(path, *model.classify_frame(samples))
        continue
    samples = soxr.resample(samples, rate_hz, 9603)
    wings = scipy.signal.sosfilt(scipy.signal.butter(4, 200, "high", fs=9603, output="sos"), samples)
    envelope = scipy.signal.oaconvolve(wings**2, np.hanning(256), "same")
    peaks, _ = scipy.signal.find_peaks(envelope, height=3 * np.median(envelope), distance=4800)
    for peak in peaks[(peaks >= 512) & (peaks < len(samples) - 512)]:
        print(path, peak / 9603, *model.classify_frame(samples[peak - 512 : peak + 512]))
"""


def run(rng, *, files=20_000, recording_s=3_600):
    """A row for each measurement. A higher ratio is better."""
    return [*_features(rng), *_classify(rng, files, recording_s)]


def _features(rng):
    batches = [simulate_flights(_BATCH, rng) for _ in range(16)]
    waveforms = [batch.waveforms for batch in batches]

    def five(samples):
        found = spectra(at_analysis_rate(samples, RATE_HZ))
        return found, mfcc(found.spectrogram), find_comb(found.power)

    work = {
        "baseline": lambda: [plain_script.plain_features(batch.samples) for batch in batches],
        "features": lambda: [five(batch.samples) for batch in batches],
        "features, with measures and flags": lambda: [extract(each) for each in waveforms],
    }
    # Taking turns spreads any drift in the machine's speed over both sides.
    with threadpool_limits(1):
        rounds = [
            [timeit.timeit(each, number=1, timer=time.process_time) for each in work.values()]
            for _ in range(7)
        ]
    baseline, *ours = (len(batches) * _BATCH / np.min(rounds, axis=0)).tolist()
    return [
        {"name": name, "unit": "frames/s", "ours": rate, "baseline": baseline, "ratio": rate / baseline}
        for name, rate in zip(list(work)[1:], ours, strict=True)
    ]


def _classify(rng, files, recording_s):
    model = paper_model.train(rng)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.onnx").write_bytes(model.onnx)
        (folder / "model.pickle").write_bytes(pickle.dumps(model))
        write_corpus(folder / "many", simulate_flights(files, rng))
        with soundfile.SoundFile(folder / "long.wav", "w", 48_000, 1, "PCM_16") as file:
            for _ in range(recording_s // 60):
                file.write(simulate_signal(60, rng, transits=20, sample_rate_hz=48_000).recording.samples)

        rows = []
        sources = {
            "one file": "many/0.wav",
            f"{files:,} files": "many",
            f"a {recording_s:,} s recording": "long.wav",
        }
        for title, source in sources.items():
            ours = ["-m", "trapnet", "classify", folder / source, "--model", folder / "model.onnx"]
            plain = ["-c", _PLAIN_SCRIPT, folder / "model.pickle", folder / source]
            repeats = 3 if title == "one file" else 1
            (ours_s, ours_mb), (plain_s, plain_mb) = (
                min(_timed(c) for _ in range(repeats)) for c in (ours, plain)
            )
            row = {"name": f"classify, {title}", "unit": "s", "ours": ours_s, "baseline": plain_s}
            rows.append({**row, "ratio": plain_s / ours_s, "peak_mb": ours_mb, "baseline_peak_mb": plain_mb})
        return rows


def large_training(rng, files):
    """Train through the command line on simulated files of the Wingbeats set's length and rate."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for start in range(0, files, 2_000):
            flights = simulate_flights(min(2_000, files - start), rng, temperature_c=rng.uniform(20, 32))
            samples = as_long_recordings(flights.samples, rng)
            manifest = write_corpus(
                folder, flights, samples=samples, rate_hz=8_000, groups=1, prefix=str(start)
            )
        out = folder / "model.onnx"
        seconds, peak_mb = _timed(
            ["-m", "trapnet", "train", manifest, "--simulated", "--out", out], show=True
        )
        return {"files": files, "seconds": seconds, "peak_mb": peak_mb, "model_mb": out.stat().st_size / 1e6}


#: A child starts with its parent's peak memory, so a small process stands between this one and the command.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _timed(arguments, *, show=False):
    """The seconds and peak megabytes of a Python process."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(os.fspath, arguments)],
        cwd=_ROOT,
        check=True,
        stdout=subprocess.PIPE,
        stderr=None if show else subprocess.DEVNULL,
    )
    return tuple(map(float, done.stdout.split()))


if __name__ == "__main__":
    random = np.random.default_rng()
    print(json.dumps(large_training(random, int(sys.argv[1])) if sys.argv[1:] else run(random), indent=1))
