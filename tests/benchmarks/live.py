"""Single frames, as traps send them: how soon they can be queried, and how many each door takes."""

import http.client
import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import soundfile

from tests.platforms import JUNE, flight_items
from trapnet.core.errors import NotFound
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.v1.detections_pb2 import GetDetectionRequest
from trapnet.v1.ingest_pb2 import UploadRequest

FRAMES_PER_S = 200
_CALLERS = 16
#: Asking after every frame would be more load than the frames themselves.
_TIMED_EVERY = 10


def latency(platform, traps, rng, seconds=20):
    """Print the time from sending a frame to getting its detection, under a steady load of single frames."""
    items = flight_items(FRAMES_PER_S * seconds, seed=rng.integers(2**31), start=JUNE + timedelta(days=30))

    def send(index):
        due = began + index / FRAMES_PER_S
        time.sleep(max(due - time.perf_counter(), 0))
        request = UploadRequest(trap=traps[index % len(traps)], items=[items[index]])
        (result,) = platform.gateway.ingest_api.Upload(request).results
        while index % _TIMED_EVERY == 0:
            try:
                platform.query.detection_api.GetDetection(GetDetectionRequest(id=result.flight_ids[0]))
                return time.perf_counter() - due
            except NotFound:
                time.sleep(0.02)
        return None

    began = time.perf_counter()
    with ThreadPoolExecutor(64) as pool:
        waits = list(filter(None, pool.map(send, range(len(items)))))
    median, worst = 1_000 * np.percentile(waits, [50, 99])
    print(
        f"latency at {FRAMES_PER_S} frames/s: median {median:.0f} ms, 99% within {worst:.0f} ms",
        file=sys.stderr,
    )


def call_rates(platform, traps, rng, calls=4_000):
    """Yield the single-frame calls a second that gRPC and HTTP acknowledge, from 16 callers."""
    local = threading.local()

    def by_grpc(index):
        request = UploadRequest(trap=traps[index % len(traps)], items=[items[index]])
        assert platform.gateway.ingest_api.Upload(request).results[0].accepted

    def by_http(index):
        if not hasattr(local, "connection"):
            local.connection = http.client.HTTPConnection(platform.address("gateway", "http"))
        address = f"/v1/recordings?trap={traps[index % len(traps)]}&time={1_750_000_000 + index}"
        local.connection.request("POST", address, files[index], {"Authorization": f"Bearer {platform.key}"})
        with local.connection.getresponse() as response:
            assert response.status == 200, response.read()
            response.read()

    items = flight_items(calls, seed=rng.integers(2**31), start=JUNE + timedelta(days=31))
    files = [_wav(item) for item in items]
    for name, call in (("grpc_calls", by_grpc), ("http_calls", by_http)):
        began = time.perf_counter()
        with ThreadPoolExecutor(_CALLERS) as pool:
            list(pool.map(call, range(calls)))
        yield name, calls / (time.perf_counter() - began)


def _wav(item):
    soundfile.write(file := io.BytesIO(), np.frombuffer(item.recording.pcm16, "<i2"), RATE_HZ, format="WAV")
    return file.getvalue()
