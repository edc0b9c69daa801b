"""How soon each page is usable in Chromium, and what 30 open overviews cost ingest.

Pages are timed on the city of 20 million detections. Ingest is timed in standalone, where the dashboard shares
the gateway's process, on a city of as many traps and years but fewer flights.
"""

import multiprocessing
import statistics
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

from infra.chromium import chromium
from infra.stack import Service
from tests.benchmarks.backlogs import TRAPS, backlog, drain
from tests.benchmarks.city import DAYS, KEY, big_city
from tests.benchmarks.results import budget, rate
from tests.platforms import Standalone
from trapnet.cli.standalone import run_standalone
from trapnet.core.runtime.data_folder import DataFolder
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
_FRAMES = 100 * TRAPS


def run(bench):
    yield from page_times(big_city(bench), bench.folder)
    yield from ingest(bench.rng, bench.folder / "standalone")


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
            usable_ms = statistics.median([_load(page, path, drawn) for _ in range(4)][1:])
            yield budget(f"page, {name}", "ms", usable_ms, 1_000)


def ingest(rng, folder):
    """The baseline is the same upload with no browser open."""
    (seeding := multiprocessing.get_context("spawn").Process(target=_seed, args=(folder, rng))).start()
    seeding.join()
    with closing(Standalone(folder).start()) as platform, chromium() as browser:
        traps = [trap.name for trap in platform.query.traps()]
        days = iter(range(100, 2, -2))

        def frames_per_s():
            # Each upload is later than the last, so that every browser's live list keeps changing.
            start = datetime.now(UTC) - timedelta(seconds=86_400 + 600 * next(days))
            return _FRAMES / drain(platform, backlog(rng, traps, _FRAMES, start))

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
    yield rate(f"pipeline, standalone, with {BROWSERS} browsers open", watched, baseline)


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
    """Milliseconds until the page is drawn and takes clicks."""
    assert page.goto(path, wait_until="commit").status == 200
    usable = page.wait_for_function(
        "drawn => window.did_handshake && document.querySelector(drawn) && performance.now()", arg=drawn
    )
    return usable.json_value()
