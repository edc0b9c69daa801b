"""A 6 MP photo from upload to answer, through the streaming wing-image service."""

import sys
import time
from contextlib import closing

import numpy as np

from tests.benchmarks.pipeline import activate
from tests.benchmarks.usage import peak_mb
from tests.benchmarks.wings import baseline_seconds, six_megapixel_jpeg
from tests.core.wings.simulated import model_file
from tests.platforms import Streaming, scratch_database
from trapnet.client import Client
from trapnet.v1.wings_pb2 import WingUpload

PHOTOS = 5


def run(rng, servers):
    warm_up, *photos = (six_megapixel_jpeg(int(seed)) for seed in rng.integers(2**31, size=PHOTOS + 1))
    with (
        scratch_database(servers.database_url) as url,
        closing(
            Streaming(servers.folder / "wings", servers.kafka, url).start(["gateway", "query", "wing-image"])
        ) as platform,
        Client(platform.address("wing-image", "grpc"), platform.key) as client,
    ):
        activate(platform, model_file(), "wings")

        def seconds(photo):
            began = time.perf_counter()
            (result,) = client.upload_wings([WingUpload(photo=photo)])
            assert result.answer.best_taxon, result.error
            return time.perf_counter() - began

        seconds(warm_up)
        ours, baseline = np.median(
            [(seconds(photo), baseline_seconds(photo)) for photo in photos], axis=0
        ).tolist()
        print(
            f"wing: {peak_mb(platform.stack.services['wing-image'].child.process.pid):.0f} MB at most",
            file=sys.stderr,
        )
    yield {"name": "wing", "unit": "s", "ours": ours, "baseline": baseline, "ratio": baseline / ours}
