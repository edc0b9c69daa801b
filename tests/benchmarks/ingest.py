"""Each door of the gateway, until it acknowledges; and how soon a single frame can be queried."""

import http.client
import io
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import numpy as np
import soundfile

from tests.benchmarks import paper_model
from tests.benchmarks.backlogs import TRAPS, WAYS, activate, real_recordings, running, stored
from tests.benchmarks.baselines import pipeline as plain
from tests.benchmarks.processes import trapnet
from tests.benchmarks.results import budget, growth, rate, seconds
from tests.platforms import JUNE, eventually
from trapnet.client.recordings import recording_item
from trapnet.core.errors import NotFound
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.detections_pb2 import GetDetectionRequest
from trapnet.v1.ingest_pb2 import UploadRequest, UploadStreamRequest

_SMALL, _LARGE = 1_000, 10_000
_CALLERS = 64
_LIVE_PER_S, _LIVE_S = 200, 30
#: Asking after every frame would be more load than the frames themselves.
_TIMED_EVERY = 10


def run(bench):
    model = paper_model.train(bench.rng)
    inputs = {f"{n:,} frames": (simulate_flights(n, bench.rng).samples, RATE_HZ) for n in (_SMALL, _LARGE)}
    if bench.real:
        samples, rate_hz = real_recordings(bench)
        inputs["real recordings"] = (samples * 10, rate_hz)
    with plain.running(model, bench.database_url) as script:
        for way in WAYS:
            with running(bench, way) as platform:
                activate(platform, model.onnx, "paper")
                doors = _Doors(platform, bench.folder / way)
                yield from _rates(doors, way, inputs, script)
                waits_s = doors.waits(simulate_flights(_LIVE_PER_S * _LIVE_S, bench.rng).samples)
                for share in (50, 99):
                    name = f"latency, {way}, {share}% at {_LIVE_PER_S} frames/s"
                    yield budget(name, "ms", 1e3 * float(np.percentile(waits_s, share)), 250)


def _rates(doors, way, inputs, script):
    def through_each(samples, rate_hz):
        found = {}
        for door in (doors.grpc_stream, doors.grpc_calls, doors.http_calls, doors.trapnet_send):
            found[f"ingest, {way}, {door.__name__.replace('_', ' ')}"] = door(samples, rate_hz)
            eventually(lambda: stored(doors.platform) == doors.sent)
        return found

    times = []
    for title, (samples, rate_hz) in inputs.items():
        baseline = partial(script, samples[:4_000], rate_hz)
        found, plainly = plain.around(baseline, partial(through_each, samples, rate_hz))
        for name, spent_s in found.items():
            yield rate(f"{name}, {title}", len(samples) / spent_s, plainly.frames_per_s)
        times.append(found)
    for name, small_s in times[0].items():
        yield growth(name, small_s, times[1][name])


class _Doors:
    """Each door takes one frame to a message, call or file, and gives the seconds that all of them took."""

    def __init__(self, platform, folder):
        self.platform, self.folder, self.sent = platform, folder, 0
        names = [platform.new_trap() for _ in range(TRAPS)]
        self.traps = itertools.cycle([(name, platform.query.add_key(trap=name).secret) for name in names])
        # The frames of many traps share these, so that no one key's rate limit is what is measured.
        self.admins = [
            platform.client("gateway", platform.query.add_key(name=f"a{n}", role="admin").secret)
            for n in range(4)
        ]

    def flights(self, samples):
        """A trap, its key and a time of its own for each."""
        for row in samples:
            self.sent += 1
            yield *next(self.traps), JUNE + timedelta(seconds=self.sent), row

    def requests(self, samples, rate_hz):
        return [
            UploadRequest(trap=trap, items=[recording_item(row, rate_hz, at)])
            for trap, _, at, row in self.flights(samples)
        ]

    def grpc_stream(self, samples, rate_hz):
        requests = [UploadStreamRequest(upload=each) for each in self.requests(samples, rate_hz)]
        return seconds(lambda: list(self.admins[0].ingest_api.UploadStream(iter(requests))))

    def grpc_calls(self, samples, rate_hz):
        calls = list(zip(itertools.cycle(self.admins[1:]), self.requests(samples, rate_hz)))
        return _together(lambda call: call[0].ingest_api.Upload(call[1]), calls)

    def http_calls(self, samples, rate_hz):
        local = threading.local()

        def post(call):
            if not hasattr(local, "connection"):
                local.connection = http.client.HTTPConnection(self.platform.address("gateway", "http"))
            local.connection.request("POST", *call)
            local.connection.getresponse().read()

        calls = [
            (
                f"/v1/recordings?time={at.timestamp():.0f}",
                _wav(row, rate_hz),
                {"Authorization": f"Bearer {key}"},
            )
            for _, key, at, row in self.flights(samples)
        ]
        return _together(post, calls)

    def trapnet_send(self, samples, rate_hz):
        (folder := self.folder / str(self.sent)).mkdir(parents=True)
        for _, _, at, row in self.flights(samples):
            (folder / f"{at:%Y-%m-%dT%H%M%S}Z.wav").write_bytes(_wav(row, rate_hz))
        return trapnet("send", folder, "--trap", next(self.traps)[0], **self.platform.environment()).seconds

    def waits(self, samples):
        """Seconds from when a frame is due to be sent until its detection is read, under a steady load."""
        requests = self.requests(samples, RATE_HZ)

        def send(index):
            due = began + index / _LIVE_PER_S
            time.sleep(max(due - time.perf_counter(), 0))
            (result,) = self.platform.gateway.ingest_api.Upload(requests[index]).results
            while index % _TIMED_EVERY == 0:
                try:
                    self.platform.query.detection_api.GetDetection(
                        GetDetectionRequest(id=result.flight_ids[0])
                    )
                    return time.perf_counter() - due
                except NotFound:
                    time.sleep(0.02)
            return None

        began = time.perf_counter()
        with ThreadPoolExecutor(_CALLERS) as pool:
            return list(filter(None, pool.map(send, range(len(requests)))))


def _together(call, arguments):
    with ThreadPoolExecutor(_CALLERS) as pool:
        return seconds(lambda: list(pool.map(call, arguments)))


def _wav(samples, rate_hz):
    soundfile.write(file := io.BytesIO(), samples, rate_hz, format="WAV")
    return file.getvalue()
