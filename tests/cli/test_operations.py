import json
import stat
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import psycopg
import pytest

from tests.core.runtime.samples import accepted
from tests.faults.ledger import Ledger
from tests.platforms import JUNE, Standalone, Streaming, eventually, flight_items, scratch_database
from trapnet.core.runtime.dead_letters import Sieve
from trapnet.core.store import checks
from trapnet.core.store.database import Database
from trapnet.core.store.embedded import running_url
from trapnet.core.store.writing import Writer
from trapnet.v1.detections_pb2 import GetDetectionRequest


def results(platform, trap):
    """What a user can ask about a trap."""
    query = platform.query
    found = list(query.detections(traps=[trap]))
    whole = [query.detection_api.GetDetection(GetDetectionRequest(id=each.id)) for each in found[:3]]
    abundance = platform.run("abundance", "--by", "day", "--until", "2020-12-31", "--format", "json").stdout
    return found, whole, list(query.counts(traps=[trap])), list(query.models()), abundance


def printed(done):
    return json.loads(done.stdout)


def test_a_backup_taken_under_load_moves_standalone_to_streaming(
    tmp_path, standalone, kafka_servers, database_server
):
    trap = standalone.new_trap()
    trap_key = standalone.query.add_key(trap=trap).secret
    items = flight_items(300, start=JUNE.replace(year=2020), step_s=1_200)
    standalone.query.review(standalone.send(trap, items)[0].flight_ids, "rejected")
    ledger = Ledger(standalone, frames_per_s=1_000)
    eventually(lambda: ledger.flights)
    acknowledged = ledger.flights.copy()
    standalone.run("backup", file := tmp_path / "backup.zip")
    ledger.stop()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    with scratch_database(database_server) as url:
        standalone.run("restore", file, TRAPNET_DATABASE_URL=url)
        assert "already has" in standalone.run("restore", file, check=False, TRAPNET_DATABASE_URL=url).stderr
        with Database(url) as database, database.transaction() as connection:
            assert ("rollups", "ok") in [each[:2] for each in checks.examine(connection, recount=True)]
        with closing(Streaming(tmp_path, kafka_servers, url).start(["gateway", "query"])) as moved:
            assert results(moved, trap) == results(standalone, trap)
            assert len(json.loads(results(moved, trap)[-1])) > 3
            assert acknowledged <= {each.id for each in moved.query.detections()}
            assert moved.new_trap()
            with moved.http(key=trap_key) as http:
                assert http.post("/v1/upload", json={"items": [{}]}).status_code == 422
            findings = printed(moved.run("doctor", "--format", "json", **moved.stack.settings))
            assert {"schema": "ok", "writer lag": "ok"}.items() <= {
                f["check"]: f["result"] for f in findings
            }.items()


def test_a_restore_into_a_new_folder_is_all_or_nothing(tmp_path, standalone):
    trap = standalone.new_trap()
    standalone.send(trap, flight_items(5))
    standalone.run("backup", file := tmp_path / "backup.zip")
    with zipfile.ZipFile(file) as archive:
        member = archive.getinfo("waveforms.copy")
    data = bytearray(file.read_bytes())
    data[member.header_offset + 1_000] ^= 1
    (tmp_path / "damaged.zip").write_bytes(data)
    refusal = standalone.run("restore", tmp_path / "damaged.zip", "--data", tmp_path / "new", check=False)
    assert "nothing was restored" in refusal.stderr
    standalone.run("restore", file, "--data", tmp_path / "new")
    with closing(Standalone(tmp_path / "new").start()) as restored:
        assert results(restored, trap) == results(standalone, trap)


def test_a_dead_letter_is_listed_and_counts_once_its_cause_is_mended(standalone):
    url = running_url(standalone.folder)
    frames = accepted(flight_items(2), trap_id=900_000)
    silent = frames.take(np.arange(1))
    silent = replace(silent, waveforms=replace(silent.waveforms, data=silent.waveforms.data * 0))
    with Database(url) as database:
        Writer(database, 10).write([frames.take(np.array([1])), silent], Sieve("writer"))
    letters = printed(standalone.run("dead-letters", "list", "--format", "json"))
    assert ["900000" in letter["reason"] for letter in letters] == [True, True]
    assert "dead letters  warning" in standalone.run("doctor", "--recount").stdout

    trap = standalone.new_trap()
    with psycopg.connect(url) as connection:
        connection.execute(
            "INSERT INTO traps SELECT (jsonb_populate_record(t, %s)).* FROM traps t WHERE name = %s",
            [json.dumps({"id": 900_000, "name": "found", "folded_name": "found"}), trap],
        )
    done = standalone.run("dead-letters", "replay", "--format", "json", check=False)
    assert printed(done)[0]["replayed"] == 1
    assert len(list(standalone.query.detections(traps=["found"]))) == 1
    left = printed(standalone.run("dead-letters", "list", "--format", "json"))
    assert "silent" in left[-1]["reason"]
    standalone.run("dead-letters", "delete", *(letter["id"] for letter in left))
    assert not printed(standalone.run("dead-letters", "list", "--format", "json"))


@pytest.mark.parametrize("command", [["doctor"], ["backup", "-"]])
def test_a_folder_with_no_instance_is_named(standalone, tmp_path, command):
    done = standalone.run(*command, "--data", tmp_path, check=False)
    assert done.returncode
    assert "there is no instance" in done.stdout + done.stderr
