"""What a trap can rely on, in both ways to run."""

import io
from datetime import timedelta

import numpy as np
import pytest
import soundfile

from tests.platforms import JUNE, eventually, flight_items
from trapnet.client import Client
from trapnet.client.recordings import recording_item
from trapnet.core.errors import BadInput, Forbidden, NotFound, TooLarge, Unauthenticated
from trapnet.core.wingbeat.simulator import simulate_signal
from trapnet.core.wingbeat.transit import OVERLAP_S
from trapnet.v1 import ingest_pb2 as pb
from trapnet.v1.detections_pb2 import GetDetectionRequest
from trapnet.v1.registry_pb2 import RevokeKeyRequest


def wav_of(item):
    file = io.BytesIO()
    soundfile.write(
        file, np.frombuffer(item.recording.pcm16, "<i2"), item.recording.sample_rate_hz, format="WAV"
    )
    return file.getvalue()


def total(platform, trap, **wanted):
    return sum(row.count for row in platform.query.counts(traps=[trap], **wanted))


def test_flights_sent_twice_are_counted_once(platform, trap):
    items = flight_items(900)
    first, again = platform.send(trap, items), platform.send(trap, items[::-1])
    assert first == again[::-1]
    last = platform.send(trap, flight_items(1, seed=1))
    found = platform.detections(trap, 901)
    assert sorted(each.id for each in found) == sorted(result.flight_ids[0] for result in first + last)
    assert total(platform, trap) == sum(each.rank != "none" for each in found) > 880
    assert all(each.simulated and each.answer.model == "starter" for each in found)
    assert sum(found[0].answer.probabilities) == pytest.approx(1, abs=1e-3)


def test_the_same_samples_are_another_flight_at_another_time_or_trap(platform, trap):
    (item,), (later,) = flight_items(1), flight_items(1, start=JUNE + timedelta(seconds=1))
    results = platform.send(trap, [item, later]) + platform.send(platform.new_trap(), [item])
    assert len({result.flight_ids[0] for result in results}) == 3


def test_a_flight_is_the_same_as_a_file_and_with_another_spelling_of_its_time(platform, trap):
    (item,) = flight_items(1)
    spellings = ["2025-06-02T14:00:00+02:00", "2025-06-02 12:00", str(int(JUNE.timestamp()))]
    files = [pb.Item(time=time, recording=pb.Recording(audio_file=wav_of(item))) for time in spellings]
    assert len({result.flight_ids[0] for result in platform.send(trap, [item, *files])}) == 1


@pytest.mark.parametrize(("rate_hz", "dtype"), [(4_000, "int16"), (44_100, "float32"), (250_000, "float32")])
def test_any_rate_gives_the_fundamental_and_is_kept_as_sent(platform, trap, rate_hz, dtype):
    clock_s = np.arange(2 * rate_hz) / rate_hz
    tone = sum(np.sin(2 * np.pi * 470 * harmonic * clock_s) / harmonic for harmonic in (1, 2, 3))
    noise = np.random.default_rng(0).normal(0, 1e-3, len(tone))
    signal = 0.2 * tone * np.exp(-(((clock_s - 1.2) / 0.03) ** 2)) + noise
    samples = (signal * (32_767 if dtype == "int16" else 1)).astype(dtype)
    platform.send(trap, [recording_item(samples, rate_hz, JUNE)])
    (found,) = platform.detections(trap, 1)
    assert found.answer.f0_hz == pytest.approx(470, rel=0.01)
    wav = eventually(lambda: platform.query.detection_api.GetDetection(GetDetectionRequest(id=found.id)).wav)
    kept, kept_rate_hz = soundfile.read(io.BytesIO(wav), dtype=dtype)
    assert kept_rate_hz == rate_hz
    assert np.array_equal(kept, samples)


def test_each_bad_item_gets_its_reason_and_its_batch_mates_go_through(platform, trap):
    good = flight_items(12)
    noise = np.random.default_rng(0).bytes
    bad = {
        "empty": pb.Recording(pcm16=b"", sample_rate_hz=8_000),
        "file is empty": pb.Recording(audio_file=b""),
        "truncated": pb.Recording(audio_file=wav_of(good[0])[:900]),
        "not whole": pb.Recording(pcm16=noise(2_047), sample_rate_hz=8_000),
        "silent": pb.Recording(pcm16=bytes(2_048), sample_rate_hz=8_000),
        "not audio": pb.Recording(audio_file=b"<html>" * 100),
        "NaN": pb.Recording(float32=np.full(1_024, np.nan, "<f4").tobytes(), sample_rate_hz=8_000),
        "4 MiB": pb.Recording(
            pcm16=noise(4_500_000), sample_rate_hz=250_000, kind="RECORDING_KIND_TRIGGERED"
        ),
        "20 MiB": pb.Recording(pcm16=bytes(21 * 2**20), sample_rate_hz=8_000),
        "sample rate": pb.Recording(pcm16=noise(2_048), sample_rate_hz=4_000_000_000),
        "too short": pb.Recording(pcm16=noise(8), sample_rate_hz=8_000),
    }
    items = {reason: pb.Item(time=JUNE.isoformat(), recording=recording) for reason, recording in bad.items()}
    items["no time"] = pb.Item(recording=good[0].recording)
    results = platform.send(trap, [item for pair in zip(good, items.values(), strict=True) for item in pair])
    assert all(result.accepted for result in results[::2])
    for reason, result in zip(items, results[1::2], strict=True):
        assert reason in result.error
        assert not result.accepted
        assert not result.flight_ids
    assert len(platform.detections(trap, 12)) == 12


def test_a_request_with_no_items_or_too_many_is_refused(platform, trap):
    with pytest.raises(BadInput, match="has 0"):
        platform.gateway.ingest_api.Upload(pb.UploadRequest(trap=trap))
    with pytest.raises(TooLarge, match="10,001"):
        platform.gateway.ingest_api.Upload(pb.UploadRequest(trap=trap, items=[pb.Item()] * 10_001))


def test_a_broken_thermometer_does_not_cost_the_flight(platform, trap):
    (item,) = flight_items(1)
    item.temperature_c, item.humidity_pct = -127, 61
    (result,) = platform.send(trap, [item])
    assert "-127" in result.warning
    (found,) = platform.detections(trap, 1)
    assert not found.HasField("temperature_c")
    assert found.humidity_pct == 61


def test_a_flight_with_an_impossible_time_is_kept_flagged_and_not_counted(platform, trap):
    items = flight_items(5)
    times = ["2099-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "0000-00-00", "9999-12-31T23:59:59-12:00"]
    for item, time in zip(items, times, strict=False):
        item.time = time
    results = platform.send(trap, items * 2)
    assert [bool(result.warning) for result in results[:5]] == [True] * 4 + [False]
    assert sorted(each.doubtful_time for each in platform.detections(trap, 5)) == sorted(["", *times])
    assert total(platform, trap) == total(platform, trap, by="hour") == 1
    assert len(list(platform.query.detections(traps=[trap], since="2020-01-01"))) == 1
    (listed,) = (each for each in platform.query.traps() if each.name == trap)
    assert listed.last_seen_at.ToSeconds() == JUNE.timestamp() + 4


def test_a_classified_flight_is_identified_by_the_senders_id_alone(platform, trap):
    def call(sender_id, label, time=JUNE):
        return pb.Item(time=time.isoformat(), classified_flight={"sender_id": sender_id, "label": label})

    results = platform.send(trap, [call("a", "Ae. aegypti F"), call("b", "Other insect"), call("", "Aedes")])
    assert "sender_id" in results[2].error
    platform.detections(trap, 2)
    platform.send(trap, [call("a", "Culex", JUNE + timedelta(days=200)), call("c", "culex male")])
    assert sorted(
        (each.taxon, each.rank, each.sex, each.answer.model) for each in platform.detections(trap, 3)
    ) == [
        ("Aedes aegypti", "species", "female", "sensor"),
        ("Culex", "genus", "male", "sensor"),
        ("other insect", "other insect", "", "sensor"),
    ]
    assert (total(platform, trap, taxa=["Aedes"]), total(platform, trap, taxa=["mosquito"])) == (1, 2)


def test_heartbeats_and_interval_counts_are_signs_of_life(platform, trap):
    end = "2025-06-02T12:15:00Z"
    results = platform.send(
        trap,
        [
            pb.Item(time=JUNE.isoformat(), heartbeat={"battery_v": 12.1, "latitude": 0, "longitude": 0}),
            pb.Item(time=JUNE.isoformat(), interval_count={"end_time": end, "count": 7}),
            pb.Item(time=end, interval_count={"end_time": JUNE.isoformat()}),
            pb.Item(time="1970-01-01T00:00:00Z", heartbeat={}),
        ],
    )
    assert [result.accepted for result in results] == [True, True, False, False]

    def seen():
        return [t for t in platform.query.traps() if t.name == trap and t.last_seen_at.ToJsonString() == end]

    assert eventually(seen)[0].latitude == 43.61234
    assert not platform.query.counts(traps=[trap])


def test_overlapping_continuous_uploads_give_each_transit_once(platform, trap):
    signal = simulate_signal(40, np.random.default_rng(3), transits=25, snr_db=(20, 30))
    samples, rate_hz = signal.recording.samples, signal.recording.sample_rate_hz
    # The seams fall on the very peaks of transits.
    seams = [0, *(round(peak_s * rate_hz) for peak_s in np.sort(signal.peak_s)[[8, 16]]), len(samples)]
    items = []
    for own_from, own_to in zip(seams, seams[1:], strict=False):  # noqa: RUF007
        start = max(own_from - int(OVERLAP_S * rate_hz), 0)
        items.append(
            recording_item(
                samples[start : own_to + int(OVERLAP_S * rate_hz)],
                rate_hz,
                JUNE + timedelta(seconds=start / rate_hz),
                kind=pb.RECORDING_KIND_CONTINUOUS,
                own_from_s=(own_from - start) / rate_hz,
                own_to_s=(own_to - start) / rate_hz,
            )
        )
    assert sum(len(result.flight_ids) for result in platform.send(trap, items)) == 25
    found = [each.answer.f0_hz for each in platform.detections(trap, 25)]
    assert found == pytest.approx(signal.f0_hz[np.argsort(signal.peak_s)], rel=0.03)


def test_a_stream_answers_each_request_in_order(platform, trap):
    items = flight_items(150)
    items[70].recording.pcm16 = bytes(2_048)
    requests = (pb.UploadStreamRequest(upload={"trap": trap, "items": [item]}) for item in items)
    results = [response.results[0] for response in platform.gateway.ingest_api.UploadStream(requests)]
    assert "silent" in results.pop(70).error
    assert [each.id for each in platform.detections(trap, 149)] == [
        result.flight_ids[0] for result in results
    ]


def test_a_traps_key_writes_for_that_trap_only_until_it_is_revoked(platform, trap):
    made, items = platform.query.add_key(trap=trap), flight_items(1)
    with Client(platform.address("gateway", "grpc"), made.secret) as client:
        assert next(client.upload(items)).accepted
        with pytest.raises(Forbidden, match="only"):
            next(client.upload(items, trap=platform.new_trap()))
    platform.query.registry_api.RevokeKey(RevokeKeyRequest(id=made.key.id))
    with platform.http(key=made.secret) as http:
        eventually(lambda: http.post("/v1/upload", json={}).status_code == 401)


def test_a_wrong_key_or_trap_gets_a_clear_answer(platform, trap):
    with (
        Client(platform.address("gateway", "grpc"), "wrong") as client,
        pytest.raises(Unauthenticated, match="unknown"),
    ):
        next(client.upload(flight_items(1), trap=trap))
    with pytest.raises(NotFound, match="traps add"):
        platform.send("nowhere", flight_items(1))


def test_http_takes_a_wav_a_form_and_json(platform, trap):
    one, two = map(wav_of, flight_items(2))
    with platform.http() as http:
        posted = http.post(
            f"/v1/recordings?trap={trap}&time=2025-06-02T14:00:00+02:00&temperature_c=25", content=one
        )
        files = [("file", ("20250602_130000.WAV", two)), ("file", ("20250602_130001.wav", b"junk"))]
        form = http.post(f"/v1/recordings?trap={trap}", files=files)
        heartbeat = http.post(
            "/v1/upload", json={"trap": trap, "items": [{"time": "2025-06-02T12:00Z", "heartbeat": {}}]}
        )
    assert [response.status_code for response in (posted, form, heartbeat)] == [200] * 3
    assert "not audio" in form.json()["results"][1]["error"]
    first, second = platform.detections(trap, 2)
    assert [first.id] == posted.json()["results"][0]["flight_ids"]
    assert (first.time.ToJsonString(), second.time.ToJsonString()) == (
        "2025-06-02T12:00:00Z",
        "2025-06-02T13:00:00Z",
    )


def test_http_refusals_name_their_cause(platform, trap):
    address = f"/v1/recordings?trap={trap}&time=2025-06-02T12:00Z"
    with platform.http() as http:
        refusals = {
            (422, "empty"): http.post(address, content=b""),
            (413, "20 MiB"): http.post(address, content=bytes(21 * 2**20)),
            (400, "temperature_c"): http.post(f"{address}&temperature_c=warm", content=b"x"),
            (400, "UploadRequest"): http.post("/v1/upload", content=b"[" * 100_000),
            (401, "no key"): http.post(address, content=b"x", headers={"Authorization": ""}),
            (404, "openapi"): http.get("/"),
        }
        described = http.get("/openapi.json").json()
    for (status, cause), response in refusals.items():
        assert response.status_code == status
        assert cause in response.text
    assert "classified_flight" in str(described["paths"]["/v1/upload"])
