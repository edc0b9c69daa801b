"""`trapnet classify`, from starting the process to its last row."""

import pickle

import soundfile

from tests.benchmarks import paper_model
from tests.benchmarks.processes import compared, grown, script, trapnet
from tests.benchmarks.results import budget
from tests.core.wingbeat.recordings import write_corpus
from trapnet.core.wingbeat.simulator import simulate_flights, simulate_signal


def run(bench):
    folder, model = bench.folder, paper_model.train(bench.rng)
    (folder / "model.onnx").write_bytes(model.onnx)
    (folder / "model.pickle").write_bytes(pickle.dumps(model))
    sources = {
        **{f"{count:,} files": _files(bench, count) for count in (2_000, 20_000)},
        **{f"a {minutes}-minute recording": _recording(bench, minutes) for minutes in (6, 60)},
        "one file": folder / "2000/0.wav",
    }
    if bench.real:
        sources |= {"real recordings": bench.real / "wingbeats", "real continuous": bench.real / "continuous"}
    ours = {}
    for title, source in sources.items():
        repeats = 1 if title == "20,000 files" else 3
        ours[title] = trapnet("classify", source, "--model", folder / "model.onnx", repeats=repeats)
        plain = script("classify", folder / "model.pickle", source, repeats=repeats)
        yield from compared(f"classify, {title}", ours[title], plain)
    yield budget("classify, one file", "s", ours["one file"].seconds, 1.5)
    yield from grown("classify, files", ours["2,000 files"], ours["20,000 files"])
    yield from grown("classify, a recording", ours["a 6-minute recording"], ours["a 60-minute recording"])


def _files(bench, count):
    return write_corpus(bench.folder / str(count), simulate_flights(count, bench.rng)).parent


def _recording(bench, minutes):
    with soundfile.SoundFile(path := bench.folder / f"{minutes}.wav", "w", 48_000, 1, "PCM_16") as file:
        for _ in range(minutes):
            file.write(simulate_signal(60, bench.rng, transits=20, sample_rate_hz=48_000).recording.samples)
    return path
