"""How soon each page is usable in Chromium, and what 30 open overviews cost ingest.

python -m tests.benchmarks.dashboard SERVER_URL [DETECTIONS]

Pages are timed on the surveillance benchmark's city. Ingest is timed in standalone, where the dashboard shares
the gateway's process, on a city of as many traps and years but fewer flights.
"""

import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from infra.chromium import chromium
from infra.stack import Service
from tests.benchmarks.pipeline import backlog
from tests.benchmarks.surveillance import DAYS, DETECTIONS, KEY, TRAPS, big_city
from tests.platforms import Standalone
from trapnet.cli.standalone import run_standalone
from trapnet.client.instance import DataFolder
from trapnet.core.runtime.settings import Settings
from trapnet.core.store import packs, programme, simulated
from trapnet.core.surveillance.city import City

#: Each page, and what must have been drawn on it.
PAGES = {
    "overview": ("/", ".site"),
    "trends": ("/trends?taxon=Aedes", ".nicegui-echart svg"),
    "trends, five years": (
        f"/trends?taxon=Aedes&since={datetime.now(UTC).date() - timedelta(DAYS)}",
        ".nicegui-echart svg",
    ),
    "traps": ("/traps", "tbody tr"),
    "trap": ("/trap?name=harbour-1", ".nicegui-echart svg"),
    "review": ("/review", ".queue .item"),
    "review, all flights": ("/review?show=all", ".queue .item"),
    "wings": ("/wings", ".drop"),
    "alerts": ("/alerts", ".card"),
    "report": ("/report", ".nicegui-echart svg"),
    "models": ("/models", ".card"),
    "admin": ("/admin", "tbody tr"),
}
BROWSERS = 30
_FRAMES = 60_000


def run(rng, database_url, detections=DETECTIONS):
    """A page's baseline is one second. That of ingest is the same upload with no browser open."""
    with tempfile.TemporaryDirectory() as folder:
        yield from page_times(big_city(rng, database_url, detections), Path(folder))
        yield from ingest(rng, Path(folder) / "standalone")


def page_times(url, folder):
    query = Service("query", {"TRAPNET_DATABASE_URL": url}, folder)
    dashboard = Service(
        "dashboard", {"TRAPNET_SERVER": query.address("grpc"), "TRAPNET_MAP_TILES": ""}, folder
    )
    with ExitStack() as running:
        for service in (query, dashboard):
            running.callback(service.stop)
            service.start()
            service.wait_ready()
        page = _signed_in(running.enter_context(chromium()), dashboard.address("http"), KEY).new_page()
        for name, (path, drawn) in PAGES.items():
            # The median of three, with the scripts cached as they are after a person's first visit.
            usable_ms, server_ms = sorted([_load(page, path, drawn) for _ in range(4)][1:])[1]
            print(f"{name}: {server_ms:.0f} ms of it in the server", file=sys.stderr)
            yield {
                "name": f"page: {name}",
                "unit": "ms",
                "ours": usable_ms,
                "baseline": 1_000,
                "ratio": 1_000 / usable_ms,
            }


def ingest(rng, folder):
    (seeding := multiprocessing.get_context("spawn").Process(target=_seed, args=(folder, rng))).start()
    seeding.join()
    with closing(Standalone(folder).start()) as platform, chromium() as browser:
        traps = [trap.name for trap in platform.query.traps()]
        days = iter(range(100, 2, -2))

        def frames_per_s():
            # Each upload is later than the last, so that every browser's live list keeps changing.
            start = datetime.now(UTC) - timedelta(seconds=86_400 + 600 * next(days))
            requests = list(backlog(rng, traps, _FRAMES // 2, start)) + list(
                backlog(rng, traps, _FRAMES // 2, start)
            )
            began = time.perf_counter()
            assert all(
                answer.results[0].accepted
                for answer in platform.gateway.ingest_api.UploadStream(iter(requests))
            )
            return _FRAMES / (time.perf_counter() - began)

        frames_per_s()
        alone = [frames_per_s(), frames_per_s()]
        context = _signed_in(browser, platform.address("dashboard", "dashboard"), platform.key)
        for _ in range(BROWSERS):
            _load(context.new_page(), *PAGES["overview"])
        watched = statistics.median(frames_per_s() for _ in range(3))
        assert all(page.evaluate("window.socket.connected") for page in context.pages)
        context.close()
        time.sleep(35)  # The server waits this long for a page to come back.
        baseline = statistics.median([*alone, frames_per_s()])
    yield {
        "name": f"ingest, {BROWSERS} browsers",
        "unit": "frames/s",
        "ours": watched,
        "baseline": baseline,
        "ratio": watched / baseline,
    }


def _seed(folder, rng):
    def seed(database):
        database.call(
            simulated.load,
            City(rng, database.call(programme.today), TRAPS, DAYS, 0.5),
            datetime.now(UTC),
            heartbeat_interval_s=86_400,
        )
        database.call(packs.settle)

    async def stop(process, _link):
        process.stopping.set()

    run_standalone(
        DataFolder(folder), Settings.read(grpc_port=0, http_port=0, ops_port=0, time_zone="UTC"), stop, seed
    )


def _signed_in(browser, address, key):
    context = browser.new_context(base_url=f"http://{address}", viewport={"width": 1360, "height": 800})
    context.set_default_timeout(120_000)
    assert context.request.post("/sign-in", form={"key": key}, max_redirects=0).status == 303
    return context


def _load(page, path, drawn):
    """Milliseconds until the page is drawn and takes clicks, and until the server answered."""
    assert page.goto(path, wait_until="commit").status == 200
    usable = page.wait_for_function(
        "drawn => window.did_handshake && document.querySelector(drawn) && performance.now()", arg=drawn
    )
    return usable.json_value(), page.evaluate("performance.getEntriesByType('navigation')[0].responseStart")


if __name__ == "__main__":
    for result in run(np.random.default_rng(), sys.argv[1], *map(int, sys.argv[2:])):
        print(json.dumps(result), flush=True)
