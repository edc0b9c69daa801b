"""The client commands, run as a user would, in both ways to run."""

import csv
import io
import json
import os
import subprocess
from contextlib import closing

import numpy as np
import pytest
import soundfile

from infra.stack import TRAPNET
from infra.tools import tool
from tests.platforms import eventually, flight_items, unique
from trapnet.core.runtime.tether import Tethered
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights, simulate_signal
from trapnet.v1.registry_pb2 import RotateKeyRequest

ANSWER = ("taxon", "sex", "confidence", "best_taxon", "f0_hz", "f0_uncertainty_hz", "quality")


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def answers(done):
    return sorted(tuple(row[name] for name in ANSWER) for row in rows(done))


def test_send_gives_the_answers_of_classify_and_loses_only_the_bad_files(platform, tmp_path):
    rng, trap = np.random.default_rng(0), unique("Café 7")
    for second, samples in enumerate(simulate_flights(20, rng).samples):
        soundfile.write(tmp_path / f"20250602_1200{second:02}.WAV", samples, RATE_HZ)
    long = simulate_signal(70, rng, transits=30, snr_db=(20, 30)).recording
    soundfile.write(tmp_path / "2025-06-03T010000+0200.wav", long.samples, long.sample_rate_hz)
    (tmp_path / "20250602_130000.wav").write_text("not sound")
    offline = platform.run("classify", tmp_path, "--temperature", 25, "--format", "csv", check=False)
    soundfile.write(tmp_path / "undated.wav", samples, RATE_HZ)

    platform.run("traps", "add", trap, "--lat", "-33.9", "--lon", "18.4", "--simulated")
    for _ in range(2):
        sent = platform.run(
            "send", tmp_path, "--trap", trap, "--temperature", 25, "--format", "json", check=False
        )
        assert sent.returncode == 1
        assert json.loads(sent.stdout) == [{"files_sent": 21, "files_refused": 2, "flights": 50}]
    assert "20250602_130000.wav: not audio" in sent.stderr
    assert "undated.wav: its time is unknown" in sent.stderr
    platform.detections(trap, 50)
    listed = platform.run("detections", "--trap", trap, "--format", "csv")
    assert answers(listed) == answers(offline)
    assert "Anopheles" in listed.stderr
    assert (
        sum(int(row["count"]) for row in rows(platform.run("counts", "--trap", trap, "--format", "csv")))
        == 50
    )


def test_the_real_recordings_come_back_as_196_detections(platform, trap, reference_data):
    manifest = reference_data / "wingbeats/manifest.csv"
    for path in (manifest, manifest.parent):
        platform.run("send", path, "--trap", trap)
    platform.detections(trap, 196)
    listed = platform.run("detections", "--trap", trap, "--format", "csv")
    assert len(rows(listed)) == 196
    assert answers(listed) == answers(platform.run("classify", manifest, "--format", "csv"))
    command = [tool("grpcurl"), "-plaintext", "-H", f"authorization: Bearer {platform.key}"]
    command += ["-d", json.dumps({"filter": {"traps": [trap]}}), platform.address("query", "grpc")]
    answer = subprocess.check_output([*command, "trapnet.v1.DetectionService/ListDetections"])
    assert len(json.loads(answer)["detections"]) == 196


def test_follow_prints_a_flight_as_it_arrives(platform, trap):
    command = [*TRAPNET, "detections", "--follow", "--trap", trap, "--format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    following = Tethered(command, env=os.environ | platform.environment(), **pipes)
    with closing(following.process.stdout) as output:
        assert "Following" in following.process.stderr.readline()
        (result,) = platform.send(trap, flight_items(1))
        assert json.loads(output.readline())["id"] == result.flight_ids[0]
    following.stop()


def test_a_rotated_key_works_until_its_grace_period_ends(platform, trap):
    def status(secret):
        with platform.http(key=secret) as http:
            return http.post("/v1/upload", json={"items": [{}]}).status_code

    first = platform.query.add_key(trap=trap)
    second = platform.query.registry_api.RotateKey(RotateKeyRequest(id=first.key.id, grace_s=3_600))
    third = platform.run("keys", "rotate", second.key.id, "--grace-hours", 0.0003).stdout.strip()
    eventually(lambda: status(second.secret) == 401)
    assert status(first.secret) == status(third) == 422


def test_a_key_is_printed_once_and_can_be_revoked(standalone):
    secret = standalone.run("keys", "add", name := unique("lead"), "--role", "viewer").stdout.strip()
    assert "needs the role admin" in standalone.run("keys", "list", "--key", secret, check=False).stderr
    listed = standalone.run("keys", "list", "--format", "csv")
    assert secret not in listed.stdout
    standalone.run("keys", "revoke", next(row["id"] for row in rows(listed) if row["name"] == name))
    assert "revoked" in standalone.run("traps", "list", "--key", secret, check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["up", "--port", "0"], "already running"),
        (["traps", "list", "--data", "/nonexistent"], "start it with `trapnet up`"),
        (["traps", "list", "--server", "127.0.0.1:1"], "needs a key"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(standalone, arguments, cause):
    done = standalone.run(*arguments, check=False)
    assert done.returncode
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
