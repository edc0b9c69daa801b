"""Sends alerts by signed webhook and by email. Delivery is at least once, under an id that stays the same."""

import base64
import hmac
import http.client
import json
import smtplib
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.message import EmailMessage
from email.utils import formatdate
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.json_format import MessageToDict

from trapnet.alerts.settings import AlertSettings
from trapnet.core.runtime import metrics
from trapnet.core.runtime.logs import log
from trapnet.core.store import alerts
from trapnet.core.store.database import Database
from trapnet.core.store.messages import as_message
from trapnet.v1.alerts_pb2 import Alert

_TIMEOUT_S = 10
_AT_ONCE = 8


def deliver_due(database: Database, settings: AlertSettings) -> None:
    def deliver(delivery: Any) -> None:
        alert = as_message(Alert, database.call(alerts.one, delivery.alert_id))
        alert.ClearField("delivery_error")
        channel = "email" if delivery.email else "webhook"
        try:
            error = _email(settings, delivery, alert) if delivery.email else _post(delivery, alert)
        except (OSError, ValueError, http.client.HTTPException) as failure:
            # Their messages can quote an address that holds a token, or a server's reply to a password.
            error = f"the {channel} failed ({type(failure).__name__})"
        metrics.ALERT_DELIVERIES.labels(channel, "failed" if error else "delivered").inc()
        if error:
            log.warning("alert not delivered", alert=alert.id, cause=error)
        database.call(alerts.record_delivery, delivery.id, error)

    while due := database.call(alerts.claim_deliveries, _AT_ONCE):
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(deliver, due))


def signature(secret: str, delivery_id: str, timestamp: str, body: bytes) -> str:
    """As the Standard Webhooks specification has it."""
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return (
        "v1,"
        + base64.b64encode(hmac.digest(key, f"{delivery_id}.{timestamp}.".encode() + body, "sha256")).decode()
    )


def _post(delivery: Any, alert: Alert) -> str:
    if not delivery.webhook_url:
        return "the rule no longer has a webhook"
    fields = MessageToDict(alert, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    body = json.dumps({"type": f"alert.{delivery.news}", "data": fields}).encode()
    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(delivery.webhook_secret, str(delivery.id), timestamp, body),
    }
    url = urlsplit(delivery.webhook_url)
    # This client follows no redirects, and logs no addresses.
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(kind(url.netloc, timeout=_TIMEOUT_S)) as connection:
        connection.request("POST", (url.path or "/") + f"?{url.query}" * bool(url.query), body, headers)
        status = connection.getresponse().status
    return "" if 200 <= status < 300 else f"the webhook answered {status}"


def _email(settings: AlertSettings, delivery: Any, alert: Alert) -> str:
    if not settings.smtp_host:
        return "no mail server is set; give the alerts service TRAPNET_SMTP_HOST"
    marks = "Resolved: " * (delivery.news == "resolved") + "Simulated: " * alert.simulated
    message = EmailMessage()
    message["From"], message["To"], message["Date"] = settings.smtp_from, delivery.email, formatdate()
    message["Subject"] = f"[trapnet] {marks}{' '.join(alert.summary.split())[:150]}"
    message["Message-ID"] = f"<{delivery.id}@trapnet.invalid>"
    message.set_content(f"{marks}{alert.summary}\n\nAlert {alert.id}, from the rule {alert.rule!r}.\n")
    context = ssl.create_default_context()
    address = (settings.smtp_host, settings.smtp_port)
    with (
        smtplib.SMTP_SSL(*address, timeout=_TIMEOUT_S, context=context)
        if settings.smtp_security == "tls"
        else smtplib.SMTP(*address, timeout=_TIMEOUT_S)
    ) as server:
        if settings.smtp_security == "starttls":
            server.starttls(context=context)
        if settings.smtp_user:
            server.login(settings.smtp_user, settings.smtp_password.get_secret_value())
        server.send_message(message)
    return ""
