"""A photo from upload to answer, through the streaming wing-image service."""

import time

import numpy as np

from tests.benchmarks.backlogs import activate, running
from tests.benchmarks.baselines.wing import baseline_seconds
from tests.benchmarks.processes import usage
from tests.benchmarks.results import budget, cost, growth
from tests.core.wings.simulated import model_file
from trapnet.client import Client
from trapnet.core.wings import simulator
from trapnet.v1.wings_pb2 import WingUpload

_PHOTOS = 7


def run(bench):
    inputs = {
        "wing, 0.6 MP": [_photo(bench.rng, (949, 632)) for _ in range(_PHOTOS)],
        "wing": [_photo(bench.rng, (3_000, 2_000)) for _ in range(_PHOTOS)],
    }
    if bench.real:
        paths = [*bench.real.glob("fruit-fly-wings/full-size/*"), *bench.real.glob("mosquito-wings/raw/*")]
        inputs["wing, real photos"] = [path.read_bytes() for path in paths]
    with (
        running(bench, "streaming", only=["gateway", "query", "wing-image"]) as platform,
        Client(platform.address("wing-image", "grpc"), platform.key) as client,
    ):
        activate(platform, model_file(), "wings")

        def seconds(photo):
            began = time.perf_counter()
            (result,) = client.upload_wings([WingUpload(photo=photo)])
            assert result.answer.best_taxon, result.error
            return time.perf_counter() - began

        seconds(_photo(bench.rng, (3_000, 2_000)))
        ours = {}
        for name, photos in inputs.items():
            times = [(seconds(photo), baseline_seconds(photo)) for photo in photos]
            ours[name], baseline = np.median(times, axis=0).tolist()
            yield cost(name, "s", ours[name], baseline)
        yield growth("wing", ours["wing, 0.6 MP"], ours["wing"])
        yield budget("wing: memory", "MB", usage()[1]["wing-image"], 1_000)


def _photo(rng, size):
    """A simulated JPEG, three quarters of it spanned by the wing."""
    seed, degrees = int(rng.integers(2**31)), rng.uniform(-25, 25)
    return simulator.simulate_jpeg(simulator.TAXA[seed % 4], seed, size=size, degrees=degrees, span=1.1)
