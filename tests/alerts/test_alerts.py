import base64
import hmac
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller

from infra.ports import free_port
from tests.programmes import DAY, HOUR, MONDAY, Programme, seconds
from trapnet.alerts.delivery import deliver_due
from trapnet.alerts.settings import AlertSettings
from trapnet.core.store import alerts
from trapnet.v1.alerts_pb2 import AlertRule

MINUTE = HOUR / 60


@pytest.fixture
def city(database):
    return Programme(database)


def test_our_own_outage_is_one_alert_and_a_trap_that_stays_silent_is_another(city):
    traps = [city.trap(f"trap {index}") for index in range(10)]
    for minute in range(0, 270, 3):
        # Traps report in turn. Nothing arrives for an hour, and the last trap never comes back.
        trap = traps[minute // 3 % 10]
        if minute < 60 or (minute >= 120 and trap != traps[-1]):
            city.telemetry(trap, [MONDAY + minute * MINUTE], heartbeat={})
        if minute % 9 == 0:
            found = city.alerts(MONDAY + minute * MINUTE)
        if minute == 117:
            assert found == [("platform", "open")]
    assert found == [("silent_trap", "open"), ("platform", "resolved")]


def test_a_heartbeat_that_arrives_as_the_alert_fires_clears_it(city):
    city.beat(trap := city.trap(), MONDAY, HOUR)
    assert city.alerts(MONDAY + 3 * HOUR) == [("silent_trap", "open")]
    city.telemetry(trap, [MONDAY + 3 * HOUR - MINUTE], heartbeat={})
    assert city.alerts(MONDAY + 3 * HOUR) == [("silent_trap", "resolved")]


def test_a_replayed_batch_and_replicas_give_one_row_and_one_alert(city):
    city.beat(trap := city.trap(), MONDAY, 35 * DAY)
    times = [time for day in range(28, 35) for time in seconds(MONDAY + day * DAY + HOUR, 10)]
    for _ in range(2):
        city.fly(trap, times)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(city.alerts, [MONDAY + 35 * DAY - MINUTE] * 3))
    assert city.sql("SELECT count(*) FROM detections") == [(70,)]
    assert city.sql("SELECT kind FROM alerts") == [("rise",)]
    assert city.call(alerts.set_state, 1, "acknowledged", "lead").acknowledged_by == "lead"
    city.call(alerts.set_state, 1, "resolved", "lead")
    assert city.alerts(MONDAY + 35 * DAY - MINUTE) == [("rise", "resolved")]


def test_a_webhook_is_signed_and_retried_and_follows_no_redirect(city):
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(307 if len(received) == 1 else 204)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/hook?token=hidden"
        _, secret = city.call(
            alerts.put_rule, AlertRule(name="Silent trap", kind="silent_trap", webhook_url=url)
        )
        city.beat(city.trap(), MONDAY, HOUR)
        city.alerts(MONDAY + DAY)
        for expected in ("the webhook answered 307", None, None):
            deliver_due(city.database, AlertSettings())
            assert city.call(alerts.one, 1).delivery_error == expected
            city.sql("UPDATE deliveries SET due_at = now() WHERE due_at IS NOT NULL")
        server.shutdown()
    assert [(path, headers["webhook-id"]) for path, headers, _ in received] == [
        ("/hook?token=hidden", received[0][1]["webhook-id"])
    ] * 2
    _, headers, body = received[1]
    digest = hmac.digest(
        base64.b64decode(secret[6:]),
        f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body,
        "sha256",
    )
    assert headers["webhook-signature"] == "v1," + base64.b64encode(digest).decode()
    assert json.loads(body)["data"]["trap"] == "a"


def test_email_tells_of_the_opening_and_then_the_end(city):
    received = []

    class Mailbox:
        async def handle_DATA(self, _server, _session, envelope):
            received.append((envelope.rcpt_tos, b"Resolved" in envelope.content))
            return "250 OK"

    city.call(alerts.put_rule, AlertRule(name="Silent trap", kind="silent_trap", emails=["lead@example.org"]))
    city.beat(city.trap(), MONDAY, HOUR)
    city.alerts(MONDAY + DAY)
    city.call(alerts.set_state, 1, "resolved", "lead")
    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), ready_timeout=30)
    server.start()
    try:
        deliver_due(
            city.database, AlertSettings(smtp_host="127.0.0.1", smtp_port=server.port, smtp_security="none")
        )
    finally:
        server.stop()
    assert received == [(["lead@example.org"], False), (["lead@example.org"], True)]
