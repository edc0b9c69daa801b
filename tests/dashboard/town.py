"""A small simulated town with known counts, and a person at a browser."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from playwright.sync_api import expect

from trapnet.v1.ingest_pb2 import Item
from trapnet.v1.places_pb2 import ImportZonesRequest

#: If any page took this for markup, the element or the flag would appear.
MARKUP = "<img src=x id=injected onerror=window.injected=1>{{6*7}}"
ZONE, TRAP, TAXON = f"East {MARKUP}", f"east {MARKUP}", f"Culex {MARKUP}"
POSITIONS = {
    "west": (43.61737, 3.81391),
    TRAP: (43.61293, 3.87871),
    "zero": (43.60371, 3.82739),
    "silent": (43.62719, 3.83173),
}
FIRST_DAY = datetime(2025, 5, 5, tzinfo=UTC)
LAST_WEEK = "2025-06-23"
#: Females a day in each of eight weeks. None is silence, and the fourth week is silent everywhere.
DAILY = {
    "west": [2, 2, 2, None, 2, 2, 2, 2],
    TRAP: [3, 3, 3, None, 3, 3, 3, 12],
    "zero": [0, 0, 0, None, 0, 0, 0, 0],
    "silent": [1, 1, 1, None, 1, 1, 1, None],
}


def populate(platform):
    def square(name, west):
        ring = [[west, 43.59], [west + 0.05, 43.59], [west + 0.05, 43.64], [west, 43.64], [west, 43.59]]
        return {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }

    zones = {"type": "FeatureCollection", "features": [square("West", 3.8), square(ZONE, 3.85)]}
    platform.query.place_api.ImportZones(ImportZonesRequest(geojson=json.dumps(zones).encode()))
    for trap, weeks in DAILY.items():
        platform.query.add_trap(trap, *POSITIONS[trap], simulated=True, heartbeat_interval_s=21_600)
        items = []
        for day in range(7 * len(weeks)):
            if (count := weeks[day // 7]) is not None:
                midnight = FIRST_DAY + timedelta(day)
                items += [
                    Item(time=(midnight + timedelta(hours=hour)).isoformat(), heartbeat={})
                    for hour in (6, 12, 18, 23.99)
                ]
                taxon = TAXON if trap == TRAP else "Culex pipiens"
                items += [flight(midnight + timedelta(hours=20, minutes=n), taxon) for n in range(count)]
        assert all(result.accepted for result in platform.send(trap, items))


def flight(time, taxon, confidence=0.95):
    called = {"sender_id": time.isoformat(), "label": f"{taxon} female", "confidence": confidence}
    return Item(time=time.isoformat(), classified_flight=called)


class Person:
    """Keeps all that their browser was sent, and every script error and request that went elsewhere."""

    def __init__(self, browser, platform, **options):
        self.base = f"http://{platform.dashboard}"
        # Far from the programme's zone, which must be the one shown.
        self.context = browser.new_context(base_url=self.base, timezone_id="Pacific/Auckland", **options)
        self.page = self.context.new_page()
        self.faults, self.received = [], []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on(
            "console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text)
        )
        self.page.on(
            "request",
            lambda sent: sent.url.startswith((self.base, "data:", "blob:")) or self.faults.append(sent.url),
        )
        self.page.on(
            "websocket",
            lambda socket: socket.on("framereceived", lambda frame: self.received.append(str(frame))),
        )

    def sign_in(self, key):
        assert self.context.request.post("/sign-in", form={"key": key}, max_redirects=0).status == 303
        return self

    def open(self, path, status=200, **query):
        answer = self.page.goto(f"{path}?{urlencode(query)}" if query else path)
        assert answer.status == status
        self.received.append(answer.text())
        self.page.wait_for_function("window.did_handshake")
        expect(self.page.get_by_text("a fault in trapnet")).to_have_count(0)
        return self.page

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).first.click()

    def choose(self, label, option, within=None):
        (within or self.page).locator(".q-select", has=self.page.get_by_text(label, exact=True)).last.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        expect(self.page.get_by_role("listbox")).to_have_count(0)

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True).first

    def figure(self, name):
        return self.page.get_by_role("group", name=name, exact=True).locator(".value")

    @property
    def dialog(self):
        return self.page.locator(".dialog").last

    def download(self, button):
        with self.page.expect_download() as started:
            button.click()
        return started.value.path().read_text("utf-8-sig")
