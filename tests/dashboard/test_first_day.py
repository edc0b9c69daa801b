"""From an empty installation to its first figures."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
from playwright.sync_api import expect

from tests.benchmarks import paper_model
from tests.platforms import eventually, flight_items
from trapnet.client import Client
from trapnet.v1.ingest_pb2 import Item


def test_an_empty_installation_leads_to_its_first_trap_and_figures(empty, arrive):
    (link,) = re.findall(r"http://\S+token=\S+", empty.folder.with_suffix(".log").read_text())
    assert empty.key not in link
    admin, latecomer = arrive(empty, None), arrive(empty, None)
    page = admin.open(link)
    assert latecomer.context.request.get(link).status == 401

    for path, words in {
        "/trends": "No data yet",
        "/traps": "No traps yet",
        "/review": "Nothing needs review",
        "/wings": "No wings here",
        "/alerts": "No open alerts",
        "/report": "Nothing to report yet",
    }.items():
        assert words in admin.context.request.get(path).text()

    expect(page.get_by_text(f"http://{empty.address('gateway', 'http')}/v1/upload")).to_be_visible()
    admin.press("Add a trap")
    page.get_by_label("Name").fill("harbour")
    admin.press("Add")
    expect(admin.dialog).to_contain_text("Latitude (°) is empty")
    page.get_by_label("Latitude").fill("43.6")
    page.get_by_label("Longitude").fill("3.88")
    admin.press("Add")
    secret = page.locator(".secret").inner_text()
    with Client(empty.address("gateway", "grpc"), secret) as trap:
        assert all(
            result.accepted for result in trap.upload([Item(time=str(int(time.time())), heartbeat={})])
        )
    admin.press("Done")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text("no value")

    ring = [[3.8, 43.5], [3.9, 43.5], [3.9, 43.7], [3.8, 43.7], [3.8, 43.5]]
    zone = {
        "type": "Feature",
        "properties": {"name": "Port"},
        "geometry": {"type": "Polygon", "coordinates": [ring]},
    }
    today = datetime.now(UTC).date()
    for kind, content, verb in [
        ("zones", json.dumps({"type": "FeatureCollection", "features": [zone]}), "1 zone"),
        ("traps", "trap;latitude;longitude\nquay;43,61;3,87\n", "1 deployment"),
        (
            "collections",
            f"date,site,taxon,sex,count\n{today},quay,Cx pipiens,f,14\nsoon,harbour,Cx pipiens,f,3\n",
            "1 collection",
        ),
    ]:
        admin.open("/admin", show="imports", kind=kind)
        page.locator("input[type=file]").set_input_files(
            {"name": kind, "mimeType": "text/plain", "buffer": content.encode()}
        )
        expect(page.get_by_text("Nothing has been stored")).to_be_visible()
        if kind == "collections":
            expect(page.get_by_role("cell", name=re.compile("soon"))).to_be_visible()
            assert [method.name for method in empty.query.methods().methods] == ["sensor"]
        admin.press(f"Import {verb}")
        expect(page.get_by_text(f"Imported {verb}.")).to_be_visible()
    admin.open("/", method=empty.query.methods().methods[-1].name)
    expect(page.locator(".verdict")).to_contain_text("Port is the highest zone")
    expect(admin.figure("Counted")).to_have_text("14")

    # A lone value between gaps has no line to show it.
    admin.open("/trends", method=empty.query.methods().methods[-1].name, since=str(today - timedelta(30)))
    expect(admin.card("Abundance").locator("svg path[fill='#0072b2'][transform]")).to_have_count(1)

    model = paper_model.train(np.random.default_rng(0), 300).onnx
    admin.open("/models").locator("input[type=file]").set_input_files(
        {"name": "new.onnx", "mimeType": "text/plain", "buffer": model}
    )
    admin.press("Start a trial")
    admin.press("Start a trial", admin.dialog)
    expect(page.get_by_text("On trial")).to_be_visible()
    seeds = count()

    def agreement_is_shown():
        empty.send("harbour", flight_items(1, seed=next(seeds), start=datetime.now(UTC)))
        return re.search(r"% of \d+ flights", admin.context.request.get("/models").text())

    eventually(agreement_is_shown)
