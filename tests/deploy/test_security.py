"""The pipeline with TLS at every door and SASL to a real broker."""

import ssl
from contextlib import closing

import httpx
import pytest
from kafka import KafkaAdminClient
from kafka.admin import UserScramCredentialUpsertion
from psycopg.conninfo import make_conninfo

from infra.kafka import Kafka
from infra.ports import free_port
from tests.deploy.certificates import self_signed
from tests.platforms import Streaming, eventually, flight_items, scratch_database
from trapnet.client import Client
from trapnet.core.errors import Overloaded, Unauthenticated, Unavailable
from trapnet.v1.ingest_pb2 import UploadRequest

KAFKA_PASSWORD, DATABASE_PASSWORD = "kafka-password-9f27c1", "database-password-51be0a"


@pytest.fixture(scope="module")
def secured(tmp_path_factory, database_server):
    folder = tmp_path_factory.mktemp("secured")
    certificate, key = self_signed(folder / "kafka")
    (folder / "kafka/keystore.pem").write_text(key.read_text() + certificate.read_text())
    kafka, address = Kafka(folder / "kafka"), f"127.0.0.1:{free_port()}"
    kafka.options["listeners"] += f",SECURE://{address}"
    kafka.options["listener.security.protocol.map"] += ",SECURE:SASL_SSL"
    kafka.options |= {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "kafka/keystore.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.secure.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
    }
    kafka.start()
    with closing(KafkaAdminClient(bootstrap_servers=kafka.address)) as admin:
        admin.alter_user_scram_credentials(
            [UserScramCredentialUpsertion("trapnet", "SCRAM-SHA-512", KAFKA_PASSWORD)]
        )
    own_certificate, own_key = self_signed(folder / "services")
    with scratch_database(database_server) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAPNET_CA_FILE", str(own_certificate))
        platform = Streaming(
            folder / "logs",
            address,
            url if "password" in url else make_conninfo(url, password=DATABASE_PASSWORD),
            kafka_ca_file=certificate,
            kafka_username="trapnet",
            kafka_password=KAFKA_PASSWORD,
            tls_cert_file=own_certificate,
            tls_key_file=own_key,
            log_level="debug",
            rate_limit=20,
        )
        platform.scheme = "grpcs://"
        with closing(platform.start(["gateway", "features", "classifier", "writer", "query"])):
            yield platform
    kafka.kill()


def test_frames_pass_and_no_secret_is_in_a_log_a_metric_or_an_error(secured):
    trap = secured.new_trap()
    trap_key = secured.query.add_key(trap=trap).secret
    secured.send(trap, flight_items(30))
    assert len(secured.detections(trap, 30)) == 30
    trusted = ssl.create_default_context(cafile=secured.stack.settings["TRAPNET_TLS_CERT_FILE"])
    with httpx.Client(
        base_url=f"https://{secured.address('gateway', 'http')}", verify=trusted, trust_env=False
    ) as https:
        answers = [
            https.post("/v1/upload", headers={"Authorization": f"Bearer {key}"})
            for key in (trap_key, trap_key + "x")
        ]
    assert [answer.status_code for answer in answers] == [400, 401]
    said = [answer.text for answer in answers]

    wrong = (
        {"TRAPNET_KAFKA_PASSWORD": KAFKA_PASSWORD + "x"},
        {"TRAPNET_DATABASE_URL": f"postgres://u:{DATABASE_PASSWORD}@[/"},
    )
    for mistake in wrong:
        done = secured.run("setup", "--wait", 0, check=False, **secured.stack.settings | mistake)
        assert done.returncode
        said.append(done.stdout + done.stderr)
    for name, service in secured.stack.services.items():
        with secured.http(name, "ops") as http:
            said += [http.get("/metrics").text, http.get("/readyz").text, service.journal.read_text()]
    for secret in (KAFKA_PASSWORD, DATABASE_PASSWORD, secured.key, trap_key):
        assert secret not in "".join(said)


def test_plain_connections_are_refused_and_a_renewed_certificate_is_served(secured):
    def answers(scheme):
        with Client(scheme + secured.address("query", "grpc"), "no key") as client:
            with pytest.raises((Unauthenticated, Unavailable)) as refusal:
                list(client.traps())
            return refusal.type is Unauthenticated

    assert not answers("grpc://")
    self_signed(secured.stack.services["query"].journal.parents[1] / "services")
    eventually(lambda: answers("grpcs://"))


def test_a_key_over_its_rate_is_refused_and_other_keys_are_not(secured):
    trap = secured.new_trap()
    request = UploadRequest(items=[{}])
    greedy, modest = (
        Client(f"grpcs://{secured.address('gateway', 'grpc')}", secured.query.add_key(trap=trap).secret)
        for _ in range(2)
    )
    with greedy, modest:
        with pytest.raises(Overloaded, match="20 calls a second"):
            [greedy.ingest_api.Upload(request) for _ in range(20_000)]
        assert modest.ingest_api.Upload(request).results
