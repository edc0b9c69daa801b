"""A working day in a small town, in Chromium."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect

from tests.core.wings.simulated import model_file
from tests.dashboard.town import LAST_WEEK, MARKUP, POSITIONS, TAXON, TRAP, ZONE, flight
from tests.platforms import eventually, flight_items
from trapnet.core.wings.simulator import TAXA, simulate_jpeg
from trapnet.v1.collections_pb2 import CreateCollectionRequest
from trapnet.v1.models_pb2 import ActivateModelRequest
from trapnet.v1.registry_pb2 import RevokeKeyRequest

CHANGES = re.compile(
    r"^(Ack|Resolve$|Confirm|Correct|Reject|Add |Enter |Edit|Delete|Move |Record |Settings|Choose |Activate|Roll )"
)


def test_signing_in_and_out(town, arrive):
    person, key = arrive(town, None), town.query.add_key(name="Reader", role="viewer").secret
    page = person.page
    page.goto("/traps?health=silent")
    for wrong, cause in (
        ("tn_wrong", "unknown or revoked"),
        (town.query.add_key(trap="west").secret, "a trap's key"),
    ):
        page.get_by_label("Your key").fill(wrong)
        person.press("Sign in")
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.get_by_label("Your key").fill(f" {key} ")
    person.press("Sign in")
    expect(page).to_have_url("/traps?health=silent")
    (cookie,) = person.context.cookies()
    assert cookie["httpOnly"]
    assert key not in cookie["value"] + page.content() + town.folder.with_suffix(".log").read_text()

    person.press("Sign out")
    expect(page).to_have_url("/sign-in")
    person.context.add_cookies([cookie])
    assert person.context.request.get("/", max_redirects=0).status == 303


def test_the_door(town):
    with httpx.Client(base_url=f"http://{town.dashboard}", trust_env=False) as http:
        for path in ("/", "/admin", "/files/export/traps"):
            assert http.get(path).headers["location"].startswith("/sign-in")
        assert http.post("/files/wing?name=a.jpg", content=b"photo").status_code == 401
        assert (
            http.post(
                "/sign-in", data={"key": town.key}, headers={"Origin": "http://127.0.0.1:1"}
            ).status_code
            == 403
        )
        signed = http.post(
            "/sign-in",
            params={"then": "//127.0.0.1:1"},
            data={"key": town.key},
            headers={"X-Forwarded-Proto": "https"},
        )
        assert signed.headers["location"] == "/"
        assert "Secure" in signed.headers["set-cookie"]


def test_a_revoked_key_ends_the_session_on_an_open_page(town, arrive):
    person = arrive(town, "entomologist")
    page = person.open("/")
    town.query.registry_api.RevokeKey(RevokeKeyRequest(id=person.key.key.id))
    expect(page).to_have_url("/sign-in")
    assert person.context.request.get("/trends").url.endswith("/sign-in?then=%2Ftrends")


def test_the_overview_names_the_worst_zone_and_tells_silence_from_zero(town, arrive):
    person = arrive(town, "viewer")
    page = person.open("/", method="sensor")
    expect(page.locator(".verdict")).to_contain_text(f"{ZONE} is the highest zone, and rising.")
    expect(page.locator(".verdict")).to_contain_text("12.0 females per trap-night; +300%")
    expect(page.locator(".site[title=silent] .cross")).to_be_visible()
    expect(page.locator(".site[title=zero] .dot")).to_have_css("background-color", "rgb(255, 255, 255)")

    person.press("Week before")
    expect(page).to_have_url(re.compile("week=2025-06-16"))
    expect(person.figure("Counted")).to_have_text("42")
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator(".week")).to_contain_text("ISO week 24, 2025")
    person.choose("Taxon", "Culex pipiens")
    expect(person.figure("Counted")).to_have_text("21")
    person.open(page.url)
    expect(person.figure("Counted")).to_have_text("21")
    person.press("Presence")
    expect(page.get_by_text("Sampled, not found")).to_be_visible()

    person.open("/", method="sensor", week="2025-05-26")
    expect(page.locator(".verdict")).to_contain_text("This week has no value")
    person.open("/", week="last week")
    expect(page.get_by_role("alert")).to_contain_text("is not a date")


def test_a_flight_arrives_and_rejecting_it_lowers_the_count(town, arrive):
    person = arrive(town, "entomologist")
    page = person.open("/", method="sensor", sex="any", week=LAST_WEEK)
    counted = page.url
    expect(person.figure("Counted")).to_have_text("98")
    town.send("zero", flight_items(1, seed=3, start=datetime(2025, 6, 29, 22, 15, 7, tzinfo=UTC)))
    arrived = person.card("Live detections").get_by_role("link").filter(has_text="29 Jun 2025, 22:15:07")
    arrived.click()
    for name in ("Waveform", "Spectrum", "Spectrogram"):
        expect(person.card(name).locator("svg")).to_be_visible()
    page.wait_for_function("document.querySelector('audio').duration > 1")
    reviewing = page.url
    person.open(counted)
    expect(person.figure("Counted")).to_have_text("99")

    person.open(reviewing).keyboard.press("x")
    expect(page.locator(".queue .item").first).to_contain_text("Rejected")
    person.open(counted)
    expect(person.figure("Counted")).to_have_text("98")


def test_reviewing_by_keyboard_and_in_bulk(town, arrive):
    night = datetime(2025, 5, 6, 2, tzinfo=UTC)
    town.send("silent", [flight(night + timedelta(minutes=n), "Anopheles", 0.3) for n in range(4)])
    person = arrive(town, "entomologist")
    page = person.open("/review", show="all", taxon="Anopheles")
    rows = page.locator(".queue .item")
    page.keyboard.press("j")
    expect(person.card("Flight")).to_contain_text("02:02")
    page.keyboard.press("c")
    expect(person.card("Flight")).to_contain_text("02:01")
    for row in (2, 3):
        rows.nth(row).get_by_role("checkbox").click()
    person.press("Correct these")
    person.dialog.get_by_role("combobox", name="Taxon").fill("Culex pip")
    page.get_by_role("option", name="Culex pipiens", exact=True).click()
    person.press("Correct", person.dialog)
    expect(rows).to_have_count(2)
    found = town.query.detections(traps=["silent"], since="2025-05-06T02:00", until="2025-05-06T03:00")
    assert [(each.review.verdict, each.taxon, each.sex) for each in found] == [
        ("corrected", "Culex pipiens", "female"),
        ("corrected", "Culex pipiens", "female"),
        ("confirmed", "Anopheles", "female"),
        ("", "Anopheles", "female"),
    ]


def test_trends_download_what_they_show_with_gaps_as_gaps(town, arrive):
    person = arrive(town, "entomologist")
    page = person.open("/trends", method="sensor", until="2025-06-29")
    page.get_by_text("All zones").click()
    page.get_by_role("option", name=ZONE).click()
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("zone=East"))
    expect(page.locator(".panel[aria-busy]")).to_have_count(0)
    rows = list(csv.DictReader(io.StringIO(person.download(page.get_by_role("button", name="Download CSV")))))
    assert [row["count"] for row in rows] == ["21", "21", "21", "", "21", "21", "21", "84"]
    drawn = page.evaluate(
        "getElement(document.querySelector('.nicegui-echart')).chart.getOption().series[2].data.map(each => each.value)"
    )
    assert drawn == [
        pytest.approx(float(row["abundance"]), abs=1e-4) if row["abundance"] else None for row in rows
    ]

    person.press("Record a treatment")
    page.get_by_label("Product or work").fill(MARKUP)
    page.get_by_label("First day").fill("2025-06-16")
    person.press("Record")
    expect(person.card("Abundance")).to_contain_text("Treated")
    person.press("Did it work?")
    expect(person.card("Treatments")).to_contain_text("more than without treatment")
    page.get_by_label("From", exact=True).fill("2025-07-01")
    expect(page.get_by_role("alert")).to_contain_text("The dates run backwards")
    expect(person.card("Abundance")).to_be_hidden()


def test_a_bag_is_entered_beside_the_sensor(town, arrive):
    person = arrive(town, "entomologist")
    page = person.open("/trap", name="west")
    person.press("Enter a bag")
    page.get_by_label("Pick-up date").fill("2025-06-25")
    page.get_by_label("Count").fill("3")
    person.press("Save")
    expect(person.dialog).to_contain_text("The count of 3 has no taxon")
    person.dialog.get_by_role("combobox", name="Taxon").fill("pipi")
    page.get_by_role("option", name="Culex pipiens", exact=True).click()
    page.get_by_label("Share identified").fill("50")
    person.press("Save")
    expect(person.card("Bag against sensor")).to_contain_text("3 Culex pipiens female (in 50% of the bag)")
    (bag,) = town.query.bag_comparison("west").bags
    assert (bag.bag_count, bag.sensor_count) == (6, 2)


def test_an_alert_is_acknowledged(town, arrive):
    bag = {
        "trap": TRAP,
        "day": str(datetime.now(UTC).date()),
        "catches": [{"taxon": "Aedes aegypti", "count": 1}],
    }
    town.query.collection_api.CreateCollection(CreateCollectionRequest(collection=bag))
    person = arrive(town, "entomologist")

    def first_records():
        return [alert for alert in town.query.alerts() if alert.kind == "first_record"]

    eventually(first_records)
    entry = person.open("/alerts").locator(".alert", has=person.page.locator("i", has_text="Aedes aegypti"))
    expect(entry).to_contain_text(ZONE)
    person.press("Acknowledge", entry)
    expect(entry).to_contain_text("Acknowledged by the entomologist")
    assert [alert.state for alert in first_records()] == ["acknowledged"]


def test_a_folder_of_wings_is_identified_and_confirmed(town, arrive, tmp_path):
    town.query.model_api.ActivateModel(
        ActivateModelRequest(name=town.query.register_model(model_file()).name)
    )
    (tmp_path / f"={MARKUP}.JPG").write_bytes(simulate_jpeg(TAXA[1], 2_001))
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    (tmp_path / "notes.txt").write_text("passed over")
    person = arrive(town, "entomologist")
    page = person.open("/wings", trap="west")
    area, devtools = page.locator(".drop").bounding_box(), person.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send(
            "Input.dispatchDragEvent",
            {"type": step, "x": area["x"] + 20, "y": area["y"] + 20, "data": dragged},
        )
    expect(page.locator(".drop")).to_contain_text("1 of 2 stored; 1 passed over")
    expect(page.locator(".drop .notice")).to_contain_text("broken.jpg")
    expect(person.card("Wing").get_by_role("heading")).to_have_text(TAXA[1])
    expect(person.card("Wing")).to_contain_text(f"={MARKUP}.JPG")
    expect(person.card("Wing").get_by_role("img")).to_have_count(3)
    expect(person.card("Nearest references").get_by_role("img").first).to_be_visible()
    person.press("Confirm")
    expect(person.card("Wing")).to_contain_text("Confirmed by the entomologist")
    (row,) = csv.DictReader(io.StringIO(person.download(page.get_by_role("button", name="Download CSV"))))
    assert (row["trap"], row["taxon"], row["review"]) == ("west", TAXA[1], "confirmed")
    assert not page.evaluate("window.injected")


def test_an_admin_manages_people_and_rules(town, arrive):
    admin = arrive(town)
    page = admin.open("/admin", show="people")
    admin.press("Add a person")
    page.get_by_label("Name").fill(MARKUP)
    admin.press("Add")
    newcomer = arrive(town, None).sign_in(page.locator(".secret").inner_text())
    admin.press("Done")
    page.get_by_label("Search").fill("injected")
    expect(page.locator("tbody tr")).to_have_count(1)
    admin.press("Revoke")
    admin.press("Revoke", admin.dialog)
    eventually(lambda: newcomer.context.request.get("/data").url.endswith("/sign-in?then=%2Fdata"))

    admin.open("/alerts", show="rules")
    admin.press("Add a rule")
    page.get_by_label("Name").fill("Too many")
    page.get_by_label("Insects per trap-night").fill("40")
    admin.press("Save")
    expect(page.get_by_role("row", name="Too many")).to_contain_text("over 40 per trap-night")


def test_an_admin_moves_a_trap_and_changes_the_programme(town, arrive):
    admin, trap = arrive(town), town.new_trap()
    page = admin.open("/trap", name=trap)

    def save(opener, verb, **fields):
        admin.press(opener)
        for label, value in fields.items():
            admin.dialog.get_by_label(label.replace("_", " ")).first.fill(value)
        admin.press(verb, admin.dialog)
        expect(page.locator(".dialog")).to_have_count(0)

    save("Settings", "Save", Minutes="15")
    expect(page.get_by_text("every 15 min")).to_be_visible()
    save("Move the trap", "Move", Site="quay", First_day="2025-03-01", Latitude="43.6", Longitude="3.81")
    expect(admin.card("Deployments")).to_contain_text("28 Feb 2025")
    admin.press("Edit", page.get_by_role("row", name="quay"))
    admin.dialog.get_by_label("First day").fill("2025-04-01")
    admin.press("Save")
    expect(admin.card("Deployments")).to_contain_text("31 Mar 2025")
    assert {(each.first_day, each.zone) for each in town.query.deployments(trap)} == {
        ("", ZONE),
        ("2025-04-01", "West"),
    }

    admin.open("/admin", show="programme")
    save("Edit", "Save", Coverage="60")
    expect(admin.card("Programme")).to_contain_text("60%")
    admin.press("Watch a taxon")
    admin.choose("Taxon", "Aedes vexans", admin.dialog)
    admin.press("Watch")
    admin.press("Stop watching", page.get_by_role("row", name="Aedes vexans"))
    admin.press("Stop watching", admin.dialog)
    eventually(lambda: not any(taxon.watched for taxon in town.query.taxa() if taxon.name == "Aedes vexans"))


def test_markup_stays_text_in_pop_ups_and_tooltips(town, arrive):
    person = arrive(town, "viewer")
    page = person.open("/", method="sensor", taxon=TAXON)
    expect(page.locator(".zone-label", has_text="East")).to_contain_text(ZONE)
    page.get_by_title(TRAP).click()
    expect(page.locator(".leaflet-popup strong")).to_have_text(TRAP)
    expect(page.locator(".leaflet-popup a", has_text="Trap")).to_have_text(f"Trap {TRAP}")
    page.get_by_role("combobox", name="Taxon").click()
    expect(page.get_by_role("option", name=TAXON)).to_be_visible()
    assert not page.locator("#injected").count()

    person.open("/trends", method="sensor", per="zone", taxon=TAXON)
    person.card("Abundance").locator("svg").hover()
    expect(page.locator(".tip")).to_contain_text(ZONE)
    assert not page.locator("#injected").count()


def test_a_viewer_on_a_phone_can_change_nothing_and_gets_no_exact_position(town, arrive):
    viewer = arrive(town, "viewer", viewport={"width": 375, "height": 700})
    for path, query, words in [
        ("/", {"method": "sensor"}, ZONE),
        ("/trends", {"zone": ZONE, "taxon": TAXON}, TAXON),
        ("/traps", {}, TRAP),
        ("/trap", {"name": TRAP}, "(blurred)"),
        ("/wings", {}, "Microscope photos"),
        ("/alerts", {}, "Current"),
        ("/alerts", {"show": "rules"}, "Silent trap"),
        ("/report", {"method": "sensor"}, TAXON),
        ("/models", {}, "starter"),
        ("/data", {}, "Darwin Core"),
        ("/review", {"show": "all", "trap": TRAP}, TAXON),
    ]:
        page = viewer.open(path, **query)
        expect(page.locator(".page")).to_contain_text(words)
        assert not page.get_by_role("button", name=CHANGES).count(), path
        assert not page.locator("#injected").count(), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    page.keyboard.press("x")
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile("id="))
    assert not list(town.query.detections(traps=[TRAP], reviewed=True))
    expect(viewer.open("/admin", 403).get_by_role("alert")).to_contain_text("needs an admin")
    assert viewer.context.request.post("/files/wing?name=a.jpg", data=b"photo").status == 403

    exports = [
        viewer.context.request.get(f"/files/export/{kind}").text()
        for kind in ("traps", "geojson", "detections")
    ]
    assert all("west" in export for export in exports)
    exact = [str(degrees) for position in POSITIONS.values() for degrees in position]
    assert not [degrees for degrees in exact if degrees in "".join(viewer.received + exports)]
    seen_by_admin = arrive(town).context.request.get("/?method=sensor").text()
    assert all(degrees in seen_by_admin for degrees in exact)


def test_as_a_service_of_its_own_it_reaches_the_query_and_wing_image_services(streaming, arrive):
    streaming.dashboard, trap = streaming.address("dashboard", "http"), streaming.new_trap()
    person = arrive(streaming, "entomologist")
    page = person.open("/wings", trap=trap)
    photo = {"name": "=1+1.jpg", "mimeType": "image/jpeg", "buffer": simulate_jpeg(TAXA[0], 2_002)}
    page.locator("input[type=file]").first.set_input_files(photo)
    expect(person.card("Wing")).to_contain_text("=1+1.jpg")
    assert "\n'=1+1.jpg," in person.download(page.get_by_role("button", name="Download CSV"))
