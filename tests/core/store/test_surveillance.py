"""Faults that other systems shipped, and the rollups against a recount."""

import csv
import io
import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from dwca.read import DwCAReader
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.programmes import DAY, HOUR, MONDAY, Programme, seconds
from trapnet.core.errors import BadInput
from trapnet.core.store import (
    alerts,
    collections,
    patterns,
    places,
    programme,
    review_queue,
    rollups,
    taxa,
    trap_import,
    traps,
    treatments,
)
from trapnet.core.store.exports import Export
from trapnet.core.surveillance.taxonomy import Taxon
from trapnet.v1 import surveillance_pb2 as pb
from trapnet.v1.alerts_pb2 import AlertRule
from trapnet.v1.collections_pb2 import Collection, GetBagComparisonRequest
from trapnet.v1.places_pb2 import ImportTrapsRequest
from trapnet.v1.registry_pb2 import UpdateTrapRequest

NOON = MONDAY + 12 * HOUR


@pytest.fixture
def city(database):
    return Programme(database)


def export(city, kind, **fields):
    return b"".join(Export(city.database, pb.ExportRecordsRequest(kind=kind, **fields)).parts())


def test_heartbeats_alone_are_a_zero_and_silence_or_a_stopped_fan_is_no_value(city):
    trap = city.trap()
    city.beat(trap, MONDAY)
    city.beat(trap, MONDAY + 2 * DAY, 6 * HOUR)
    city.beat(trap, MONDAY + 2 * DAY + 6 * HOUR, 18 * HOUR, fan_on=False)
    city.fly(trap, [NOON + 4 * DAY])
    assert city.figures() == [(0, 1, 0), (0, 0, None), (0, 0, None)]
    assert city.abundance()[-1].uncovered_count == 1
    city.call(traps.update, UpdateTrapRequest(name="a", heartbeat_interval_s=86_400))
    assert city.figures(since="2025-06-06") == [(1, 0.5, 2)]


def test_a_two_month_backlog_enters_every_past_figure(city):
    trap = city.trap()
    city.beat(trap, MONDAY + 63 * DAY)
    assert city.figures(by="week") == [(0, 1, 0)]
    assert not city.call(patterns.activity, pb.Scope(since="2025-06-02", until="2025-06-08")).hours
    city.beat(trap, MONDAY, 63 * DAY)
    city.fly(trap, [NOON + day * DAY for day in range(63)])
    assert city.figures(by="week") == [(7, 7, 1)] * 9 + [(0, 1, 0)]
    hours = city.call(patterns.activity, pb.Scope(since="2025-06-02", until="2025-06-08")).hours
    assert [(each.hour, each.per_trap_hour.value) for each in hours if each.count] == [(12, 1)]
    assert city.sql(
        "SELECT sum(count) AS n, (SELECT sum(trap_nights) FROM report_effort) FROM report_counts"
    ) == [(63, 64)]


def test_a_flight_with_an_impossible_date_enters_no_week_and_hides_nothing(city):
    trap = city.trap()
    city.beat(trap, MONDAY)
    city.fly(trap, [NOON])
    for year, text in ((2099, b"2099-01-01"), (1970, b"0000-00-00")):
        city.review(city.fly(trap, [datetime(year, 1, 1, tzinfo=UTC)], doubtful=text), "confirmed")
    assert city.figures(by="week") == [(1, 1, 1)]
    assert city.sql("SELECT count(*) FROM detections") == [(3,)]
    assert city.call(traps.one, trap).last_seen_at == MONDAY + DAY
    assert city.call(patterns.presence, pb.Scope(taxa=["Ae albopictus"])).zones[0].state == "not found"


def test_gps_never_moves_a_trap(city):
    trap = city.trap()
    for hour, (latitude, longitude) in enumerate([(0, 0), (51.4779, 0), (43.6128, 3.8765)]):
        city.beat(trap, MONDAY + hour * HOUR, HOUR, latitude=latitude, longitude=longitude)
    assert [(row.latitude, row.longitude) for row in city.call(traps.page)] == [(43.61234, 3.87654)]


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_short_or_long_day_has_its_own_effort(city, day, hours):
    trap = city.trap()
    midnight = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Paris")).astimezone(UTC)
    city.beat(trap, midnight - DAY, 3 * DAY)
    city.fly(trap, [midnight - HOUR / 4, midnight + HOUR / 4])
    city.call(programme.set_time_zone, "Europe/Paris")
    assert city.figures(since=day, until=day) == [(1, round(hours / 24, 4), round(24 / hours, 4))]
    assert city.call(patterns.activity, pb.Scope(since=day, until=day)).hours[2].trap_hours == hours - 23


def test_a_classifier_outage_is_provisional_and_never_a_zero(city):
    trap = city.trap()
    city.beat(trap, MONDAY, 2 * DAY)
    city.frames(trap, seconds(NOON, 10))
    assert [(row.provisional, row.HasField("abundance")) for row in city.abundance()] == [
        (True, False),
        (False, True),
    ]
    assert city.figures(by="week") == [(0, 1, None)]
    city.fly(trap, seconds(NOON, 5))
    assert city.figures()[0] == (5, 0.5, 10)
    city.fly(trap, seconds(NOON, 10))
    assert city.figures()[0] == (10, 1, 10)
    assert not city.abundance()[0].provisional


def test_a_rejected_detection_leaves_every_figure_export_and_alert(city):
    trap = city.trap()
    city.call(alerts.put_rule, AlertRule(name="high", kind="threshold", threshold=1))
    city.beat(trap, MONDAY)
    ids = city.fly(trap, [NOON])
    assert city.alerts(MONDAY + DAY) == [("threshold", "open")]
    assert [
        each.detection.id for each in city.call(review_queue.queue, pb.ListReviewQueueRequest()).flights
    ] == ids
    city.review(ids, "confirmed")
    assert city.alerts(MONDAY + DAY) == [("first_record", "open"), ("threshold", "open")]
    assert ids[0].encode() in export(city, "detections")
    assert city.call(patterns.activity, pb.Scope()).hours[12].count == 1
    city.review(ids, "rejected")
    assert city.alerts(MONDAY + DAY) == [("first_record", "resolved"), ("threshold", "resolved")]
    assert city.figures() == [(0, 1, 0)]
    assert len(export(city, "detections").splitlines()) == 1
    assert city.sql("SELECT * FROM report_counts") == []
    assert not any(each.count for each in city.call(patterns.activity, pb.Scope(since="2025-06-02")).hours)


def test_detections_follow_a_corrected_deployment(city):
    trap = city.trap()
    city.beat(trap, MONDAY, 4 * DAY)
    city.fly(trap, [NOON + day * DAY for day in range(4)])
    site = city.call(places.put_sites, [places.Site("b", 43.7, 3.9)], replace=False)["b"]
    moved = city.call(places.deploy, trap, site, "2025-06-05", "")
    assert city.figures(by="week", per="site") == [(3, 3, 1), (1, 1, 1)]
    city.call(places.correct_deployment, moved, None, "2025-06-03", None)
    assert city.figures(by="week", per="site") == [(1, 1, 1), (3, 3, 1)]
    with pytest.raises(BadInput, match="two places"):
        city.call(places.correct_deployment, moved, None, "", None)


def test_a_partly_identified_bag_is_scaled_marked_and_set_beside_the_sensor(city):
    trap = city.trap()
    city.beat(trap, MONDAY, 2 * DAY)
    city.fly(trap, seconds(NOON, 20))
    bag = Collection(
        trap="a", day="2025-06-03", catches=[{"taxon": "Ae. albopictus", "count": 10, "fraction": 0.25}]
    )
    city.call(collections.create, bag, 1)
    assert [(row.method, row.count, row.scaled) for row in city.abundance(by="week")] == [
        ("bag", 40, True),
        ("sensor", 20, False),
    ]
    assert city.figures(by="week", methods=["BAG", "sensor"]) == [(60, 3, 20)]
    assert city.call(collections.against_sensor, GetBagComparisonRequest(trap="a")).sensor_per_bag == 0.5


def test_a_counters_intervals_are_shared_between_days_and_revised(city):
    trap = city.trap()
    city.beat(trap, MONDAY)
    city.telemetry(trap, [NOON], NOON + DAY, interval_count={"count": 10})
    assert city.figures() == [(5, 0.5, 10)] * 2
    city.telemetry(trap, [NOON], NOON + DAY / 2, interval_count={"count": 4, "revision": 1})
    assert city.figures() == [(4, 0.5, 8)]
    assert city.sql("SELECT method, count FROM report_counts") == [("counter", 4)]
    assert city.figures(taxa=["Aedes"]) == []


def test_simulated_and_real_are_never_summed_and_complexes_and_aliases_are(city):
    for name, label in (("real", "Cx quinquefasciatus f"), ("simulated", "House mosquito f")):
        city.beat(trap := city.trap(name, simulated=name == "simulated"), MONDAY)
        city.fly(trap, [NOON], label)
        city.fly(trap, seconds(NOON + HOUR, 2), "mosquito")
    city.call(taxa.put, Taxon("Culex pipiens", "Culex pipiens complex", ("House mosquito",)))
    rows = city.abundance(taxa=["Cx. pipiens s.l."], sex="female")
    assert [(row.simulated, row.count, row.unresolved) for row in rows] == [(False, 1, 2), (True, 1, 2)]


def test_counts_are_corrected_once_a_random_sample_is_reviewed(city):
    trap = city.trap()
    city.beat(trap, MONDAY, 2 * DAY)
    aedes, culex = (
        city.fly(trap, seconds(NOON, 50), "Aedes"),
        city.fly(trap, seconds(NOON + HOUR, 50), "Culex"),
    )
    city.fly(trap, seconds(NOON + DAY, 18), "Aedes")
    city.fly(trap, seconds(NOON + DAY + HOUR, 82), "Culex")
    assert "not known" in city.abundance(taxa=["Aedes"], corrected=True)[1].correction
    city.review(aedes[5:] + culex[:5], "corrected", taxon="Aedes", sampled=True)
    city.review(aedes[:5] + culex[5:], "corrected", taxon="Culex", sampled=True)
    reviewed, later = city.abundance(taxa=["Aedes"], corrected=True)
    assert (reviewed.corrected_count.low, reviewed.corrected_count.high) == (50, 50)
    assert (later.count, later.correction, later.corrected_count.value) == (18, "reviews", pytest.approx(10))


def test_a_models_confusion_corrects_its_counts_and_its_arrival_is_marked(city):
    answers = {
        "Aedes": {"Aedes": 800, "Culex": 100, "mosquito": 100},
        "Culex": {"Aedes": 100, "Culex": 800, "mosquito": 100},
    }
    city.sql("UPDATE models SET simulated = false, scores = %s", json.dumps({"answers": answers}))
    trap = city.trap()
    city.beat(trap, MONDAY, 2 * DAY)
    city.fly(trap, [NOON])
    for hour, (label, count) in enumerate([("Aedes", 17), ("Culex", 73), ("mosquito", 10)]):
        city.fly(trap, seconds(NOON + DAY + hour * HOUR, count), label, model=1)
    row = city.abundance(taxa=["Aedes"], corrected=True)[1]
    assert (row.model_changed, row.correction, row.corrected_count.value) == (
        True,
        "model",
        pytest.approx(10),
    )


def test_anomaly_and_treatment_effect(city):
    rows = [
        f"{year}-06-10,t,T,Cx pipiens,{count}"
        for year, count in ((2018, 900), (2019, 10), (2023, 30), (2024, 70))
    ]
    rows += ["2024-06-20,t,T,Cx pipiens,21", "2024-06-10,c,C,Cx pipiens,80", "2024-06-20,c,C,Cx pipiens,120"]
    city.load("\n".join(["date,site,zone,taxon,count", *rows]))
    (row,) = city.abundance(by="month", anomaly=True, zones=["T"], since="2024-06-01", until="2024-06-15")
    assert (row.anomaly.mean, list(row.anomaly.years), row.anomaly.percent, row.anomaly.score) == (
        20,
        [2019, 2023],
        350,
        5,
    )
    treatment = city.call(treatments.create, pb.Treatment(zone="t", first_day="2024-06-15"))
    (effect,) = city.call(treatments.effect, pb.GetTreatmentEffectRequest(id=treatment.id)).effects
    assert effect.reduction_pct.low < effect.reduction_pct.value == pytest.approx(80)


def test_imports_have_a_dry_run_and_change_nothing_twice(city):
    text = "date,site,taxon,count\n2024-06-10,a,Cx pipiens,3\n2024-06-11,a,Cx pipiens,many\n"
    for options in ({"dry_run": True}, {"strict": True}):
        assert (city.load(text, **options).stored, city.sql("SELECT * FROM sites")) == (False, [])
    assert [
        city.load(text).added,
        city.load(text).unchanged,
        city.load(text.replace(",3", ",4")).changed,
    ] == [1, 1, 1]
    assert city.load(export(city, "collections")).unchanged == 1
    assert city.figures() == [(4, 1, 4)]
    table = b"Trap;Lat;Lon;From\nx;43,612;3,8;2024-01-01\nx;43,7;3,9;2024-06-01\n"
    assert [city.call(trap_import.load, ImportTrapsRequest(table=table)).traps_added for _ in range(2)] == [
        1,
        0,
    ]
    stands = sorted(
        (row.latitude, row.first_day, row.last_day) for row in city.call(places.deployments, None, 0, 9)
    )
    assert stands == [(43.612, "2024-01-01", "2024-05-31"), (43.7, "2024-06-01", None)]


def test_exports_blur_positions_keep_text_inert_and_open_in_an_independent_reader(city, tmp_path):
    city.beat(trap := city.trap("=cmd()"), MONDAY, 2 * DAY)
    city.fly(trap, [NOON])
    city.load(
        "date,lat,lon,taxon,count\n2024-06-10,43.61234,3.87654,Cx pipiens,3\n2024-06-11,43.61234,3.87654,,\n"
    )
    for kind in ("detections", "collections", "traps", "geojson"):
        assert b"43.612" not in export(city, kind)
    assert b"43.61234" in export(city, "geojson", exact_positions=True)
    assert next(csv.DictReader(io.StringIO(export(city, "detections").decode())))["trap"] == "'=cmd()"
    (path := tmp_path / "archive.zip").write_bytes(export(city, "dwca"))
    term = "http://rs.tdwg.org/dwc/terms/"
    with DwCAReader(str(path)) as archive:
        events = [
            (
                row.data[f"{term}decimalLatitude"],
                [each.data[f"{term}basisOfRecord"] for each in row.extensions],
            )
            for row in archive
        ]
    assert events == [
        ("43.61", ["HumanObservation"]),
        ("43.61", []),
        ("43.61", ["MachineObservation"]),
        ("43.61", []),
    ]
    city.sql("DELETE FROM collections")
    assert city.load(path.read_bytes()).added == 2
    assert city.figures(methods=["bag"]) == [(3, 1, 3), (0, 1, 0)]


def test_the_published_vectorsurv_tables_are_reproduced(city, reference_data):
    folder = reference_data / "collections/vectorsurv"
    assert not city.load((folder / "sample_collections.csv").read_bytes()).problems
    question = {
        "by": "biweek",
        "calendar": "mmwr",
        "methods": ["CO2"],
        "sex": "female",
        "taxa": ["Cx pipiens", "Cx tarsalis"],
    }
    ours = {
        (row.period.year, row.period.number): (row.count, row.trap_nights, round(row.abundance.value, 4))
        for row in city.abundance(**question)
    }
    published = csv.DictReader((folder / "expected_abundance_biweek.csv").read_text().splitlines())
    assert len(ours) == 103
    assert ours == {
        (int(row["year"]), int(row["biweek"])): (
            float(row["count"]),
            float(row["trap_events"]),
            float(row["abundance"]),
        )
        for row in published
    }
    rows = city.abundance(**question, per="taxon", anomaly=True, since="2020-01-01", until="2020-12-31")
    anomalies = {(row.period.number, row.group.replace("Culex", "Cx")): row.anomaly for row in rows}
    for row in csv.DictReader((folder / "expected_anomaly_2020.csv").read_text().splitlines()):
        anomaly = anomalies[int(row["biweek"]), row["species"]]
        assert (",".join(map(str, anomaly.years)), anomaly.mean) == (
            row["years_in_average"].replace("<NA>", ""),
            pytest.approx(float(row["five_year_avg"].replace("NA", "0")), abs=1e-3),
        ), row


def test_montpellier_imports_with_its_absences(city, reference_data):
    report = city.load((reference_data / "collections/montpellier-gbif.tsv").read_bytes())
    assert (report.added, report.problem_count) == (205, 150)
    assert all("'2023' does not name a day" in each.problem for each in report.problems)
    assert city.sql("SELECT count(*), bool_or(count = 0) FROM catches") == [(2_049, True)]


_STEPS = st.tuples(
    st.sampled_from(
        ["fly", "fly", "frames", "beat", "reclassify", "rejected", "confirmed", "corrected", "read"]
    ),
    st.integers(0, 1),
    st.lists(st.integers(0, 11), min_size=1, max_size=5, unique=True),
    st.sampled_from(["Aedes female", "Culex male", "other insect"]),
)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_STEPS, min_size=4, max_size=14))
def test_rollups_equal_a_recount_after_any_mix_of_events(city, steps):
    taken = len(city.call(traps.page))
    names = [f"trap {taken + index}" for index in range(2)]
    ids = [city.trap(name, heartbeat_interval_s=86_400) for name in names]
    city.sql("UPDATE programme SET min_coverage = 0.01")
    machine, people, flight_ids = {}, {}, {}
    for action, which, slots, label in steps:
        times = [MONDAY + timedelta(hours=7 * slot + 1) for slot in slots]
        keys = [(ids[which], time) for time in times]
        known = [key for key in keys if key in machine]
        if action == "fly":
            flight_ids |= zip(keys, city.fly(ids[which], times, label), strict=True)
            machine = dict.fromkeys(keys, label) | machine
        elif action == "frames":
            city.frames(ids[which], times)
        elif action == "beat":
            city.telemetry(ids[which], times, heartbeat={})
        elif action == "read":
            city.abundance()
        elif known and action == "reclassify":
            city.fly(ids[which], [time for _, time in known], "Anopheles", model=1, reclassify=True)
            machine |= dict.fromkeys(known, "Anopheles")
        elif known:
            city.review(
                [flight_ids[key] for key in known], action, taxon="Culiseta" * (action == "corrected")
            )
            people |= {
                key: {"rejected": None, "corrected": "Culiseta"}.get(action, machine[key]) for key in known
            }
    expected = Counter(
        (str(time.date()), label.split()[0])
        for (_, time), label in (machine | people).items()
        if label and label != "other insect"
    )
    rows = city.abundance(per="taxon", traps=names)
    assert {(row.period.first_day, row.group): row.count for row in rows if row.count} == expected
    tables = (
        "SELECT * FROM daily_counts WHERE count <> 0 ORDER BY 1, 2, 3, 4, 5",
        "SELECT * FROM trap_days ORDER BY 1, 2",
    )
    kept = [city.sql(query) for query in tables]
    city.call(rollups.rebuild)
    assert [city.sql(query) for query in tables] == kept
    assert city.abundance(per="taxon", traps=names) == rows
