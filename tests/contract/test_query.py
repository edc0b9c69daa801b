"""What people and their programs can rely on, in both ways to run."""

import json
import subprocess
from datetime import timedelta
from itertools import islice

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc

from infra.tools import tool
from tests.platforms import JUNE, eventually, flight_items
from trapnet.client import Client
from trapnet.client.channel import KeyedChannel
from trapnet.client.paging import pages
from trapnet.core.errors import AlreadyExists, BadInput, Forbidden, NotFound, Unauthenticated
from trapnet.query.service import query_services
from trapnet.v1 import detections_pb2 as pb
from trapnet.v1 import registry_pb2
from trapnet.v1.ingest_pb2 import Item


def calls(times, label="Aedes female"):
    return [Item(time=time, classified_flight={"sender_id": time, "label": label}) for time in times]


def tally(platform, trap, **options):
    counts = platform.query.counts(traps=[trap], **options)
    return [(row.start.ToJsonString(), row.taxon, row.count) for row in counts]


@pytest.fixture
def set_zone(platform):
    def change(name):
        request = registry_pb2.UpdateProgrammeRequest(programme={"time_zone": name})
        platform.query.registry_api.UpdateProgramme(request)
        # An unknown key makes the gateway read the registry at once.
        with platform.http(key="unknown") as http:
            http.post("/v1/upload")

    yield change
    change("UTC")


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_cover_every_detection_once_even_at_one_instant(platform, trap, newest_first):
    platform.send(trap, flight_items(25, step_s=0) + flight_items(5, seed=1, step_s=86_400 * 50))
    every = [each.id for each in platform.detections(trap, 30)]
    request = pb.ListDetectionsRequest(filter={"traps": [trap]}, page_size=7, newest_first=newest_first)
    paged = [
        each.id
        for page in pages(platform.query.detection_api.ListDetections, request)
        for each in page.detections
    ]
    assert paged == (every[::-1] if newest_first else every)


def test_a_backlog_lands_in_the_programmes_days(platform, trap, set_zone):
    platform.send(
        trap, calls(["2025-03-29T22:30Z", "2025-03-29T23:30Z", "2025-03-30T22:30Z", "2025-01-05T10:00Z"])
    )
    platform.detections(trap, 4)
    assert tally(platform, trap, since="2025-03-29", until="2025-03-29") == [
        ("2025-03-29T00:00:00Z", "Aedes", 2)
    ]
    set_zone("Europe/Paris")
    # The clocks went forward on 30 March, so that day has 23 hours.
    assert tally(platform, trap, since="2025-03-01") == [
        ("2025-03-28T23:00:00Z", "Aedes", 1),
        ("2025-03-29T23:00:00Z", "Aedes", 1),
        ("2025-03-30T22:00:00Z", "Aedes", 1),
    ]
    assert [count for *_, count in tally(platform, trap, by="week")] == [1, 2, 1]
    assert [count for *_, count in tally(platform, trap, by="month")] == [1, 3]


def test_a_time_with_no_zone_is_the_programmes_and_counts_once_if_the_zone_changes(platform, trap, set_zone):
    set_zone("America/New_York")
    items = flight_items(3, start=JUNE.replace(tzinfo=None))
    platform.send(trap, items[:2])
    assert platform.detections(trap, 2)[0].time.ToJsonString() == "2025-06-02T16:00:00Z"
    set_zone("Asia/Tokyo")
    platform.send(trap, items)
    assert len(platform.detections(trap, 3)) == 3


def test_a_review_overrides_the_machine_in_every_figure_and_erases_nothing(platform, trap):
    platform.send(trap, calls(["2025-06-02T10:00Z", "2025-06-02T11:00Z"]))
    first, second = (each.id for each in platform.detections(trap, 2))
    platform.query.review([first, second], "rejected", note="a moth")
    assert tally(platform, trap) == tally(platform, trap, by="hour") == []
    platform.query.review([first], "corrected", taxon="Cx. pipiens", sex="f")
    assert tally(platform, trap) == [("2025-06-02T00:00:00Z", "Culex pipiens", 1)]
    with pytest.raises(NotFound, match="none was reviewed"):
        platform.query.review([first, "0" * 32], "confirmed")
    whole = platform.query.detection_api.GetDetection(pb.GetDetectionRequest(id=first))
    assert (whole.detection.taxon, whole.detection.answer.taxon) == ("Culex pipiens", "Aedes")
    assert [(each.verdict, each.reviewer) for each in whole.reviews] == [
        ("rejected", "admin"),
        ("corrected", "admin"),
    ]


def test_following_gives_each_new_detection_once_however_old_it_is(platform, trap):
    before, late, last = (
        flight_items(3),
        flight_items(1_500, seed=1, start=JUNE - timedelta(days=900)),
        flight_items(1, seed=2),
    )
    platform.send(trap, before)
    platform.detections(trap, 3)
    live = platform.query.follow(traps=[trap])
    platform.send(platform.new_trap(), last)
    sent = platform.send(trap, before + late + late)[3:1_503]
    assert {each.id for each in islice(live, 1_500)} == {result.flight_ids[0] for result in sent}
    (result,) = platform.send(trap, last)
    assert next(live).id == result.flight_ids[0]


def test_a_watch_resumes_from_its_token(platform, trap):
    request = pb.WatchDetectionsRequest(filter={"traps": [trap]})
    request.resume_token = next(platform.query.detection_api.WatchDetections(request)).resume_token
    platform.send(trap, flight_items(4))
    platform.detections(trap, 4)
    assert len(next(platform.query.detection_api.WatchDetections(request)).detections) == 4


def test_bad_questions_name_their_cause(platform, trap):
    query = platform.query
    for kind, cause, ask in [
        (AlreadyExists, "already", lambda: query.add_trap(trap.upper(), 0, 0)),
        (BadInput, "swapped", lambda: query.add_trap("x", 120, 40)),
        (BadInput, "latitude", lambda: query.add_trap("x", float("nan"), 40)),
        (BadInput, "printable", lambda: query.add_trap("a\nb", 0, 0)),
        (NotFound, "no trap", lambda: list(query.detections(traps=["'; DROP TABLE traps; --"]))),
        (BadInput, "since", lambda: list(query.detections(since="last week"))),
        (BadInput, "must be a date", lambda: query.counts(since="2025-06-02T10:00")),
        (BadInput, "not 'year'", lambda: query.counts(by="year")),
        (BadInput, "last admin", lambda: query.registry_api.RevokeKey(registry_pb2.RevokeKeyRequest(id=1))),
        (BadInput, "time zone", lambda: query.registry_api.UpdateProgramme(
            registry_pb2.UpdateProgrammeRequest(programme={"time_zone": "Mars/Olympus"}))),
    ]:  # fmt: skip
        with pytest.raises(kind, match=cause):
            ask()


def test_every_call_needs_a_key_and_a_viewer_can_only_read(platform, trap):
    viewer = platform.query.add_key(name="a viewer", role="viewer").secret
    trap_key = platform.query.add_key(trap=trap).secret
    process = type("Process", (), {"stopping": None, "settings": None})
    methods = [method for service in query_services(process, None) for method in service.methods]
    assert len(methods) >= 20
    for key, refusal in [("wrong", Unauthenticated), (trap_key, Forbidden), (viewer, Forbidden)]:
        channel = KeyedChannel(platform.address("query", "grpc"), key)
        for method in methods:
            if key == viewer and method.name.startswith(("Get", "List", "Count", "Watch", "Export")):
                continue
            path = f"/{method.containing_service.full_name}/{method.name}"
            request = GetMessageClass(method.input_type)().SerializeToString()
            with pytest.raises(refusal):
                next(channel.stream_stream(path)(iter([request])))
        channel.close()
    with Client(platform.address("query", "grpc"), viewer) as client:
        (seen,) = (each for each in client.traps() if each.name == trap)
        with pytest.raises(Forbidden):
            list(client.keys())
    assert seen.blurred
    assert 0 < abs(seen.latitude - 43.61234) < 0.02


def test_grpcurl_finds_the_api_by_reflection(platform, trap):
    platform.send(trap, flight_items(3))
    platform.detections(trap, 3)
    command = [tool("grpcurl"), "-plaintext", "-H", f"authorization: Bearer {platform.key}"]
    command += ["-d", json.dumps({"filter": {"traps": [trap]}}), platform.address("query", "grpc")]
    answer = subprocess.check_output([*command, "trapnet.v1.DetectionService/ListDetections"])
    assert len(json.loads(answer)["detections"]) == 3


def test_every_service_has_health_and_metrics(platform, trap):
    platform.send(trap, flight_items(2))
    for service in ("gateway", "query"):
        with grpc.insecure_channel(platform.address(service, "grpc")) as channel:
            status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    expected = {
        "gateway": 'trapnet_uploaded_items_total{outcome="accepted"}',
        "query": 'trapnet_calls_total{code="OK",method="CreateTrap"}',
        **{
            stage: f'trapnet_stage_items_total{{stage="{stage}"}}'
            for stage in ("features", "classifier", "writer")
        },
    }
    for service, metric in expected.items():
        with platform.http(service, "ops") as http:
            assert [http.get(path).status_code for path in ("/livez", "/readyz")] == [200, 200]
            eventually(lambda http=http, metric=metric: metric in http.get("/metrics").text)
            assert trap not in http.get("/metrics").text
