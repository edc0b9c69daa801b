"""`trapnet train`, on simulated files of the Wingbeats set's length and rate.

python -m tests.benchmarks.train 280000     # ours alone, on that many files
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.processes import compared, grown, script, trapnet
from tests.core.wingbeat.recordings import as_long_recordings, write_corpus
from trapnet.core.wingbeat.simulator import simulate_flights

_FILES_IN_GROUP = 250


def run(bench):
    manifests = {f"{n:,} files": _corpus(bench.rng, bench.folder / str(n), n) for n in (2_000, 20_000)}
    if bench.real:
        manifests["real recordings"] = bench.real / "wingbeats/manifest.csv"
    ours = {}
    for title, manifest in manifests.items():
        ours[title] = trapnet("train", manifest, "--out", bench.folder / "model.onnx")
        yield from compared(f"train, {title}", ours[title], script("train", manifest))
    yield from grown("train", ours["2,000 files"], ours["20,000 files"])


def _corpus(rng, folder, files):
    for start in range(0, files, _FILES_IN_GROUP):
        flights = simulate_flights(
            min(_FILES_IN_GROUP, files - start), rng, temperature_c=rng.uniform(20, 32)
        )
        samples = as_long_recordings(flights.samples, rng)
        manifest = write_corpus(folder, flights, samples=samples, rate_hz=8_000, groups=1, prefix=str(start))
    return manifest


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        corpus = _corpus(np.random.default_rng(), Path(name), int(sys.argv[1]))
        print(trapnet("train", corpus, "--out", Path(name) / "model.onnx"))
