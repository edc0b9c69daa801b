"""Alerts, their rules, and their deliveries."""

import base64
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.store import places, taxa
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import checked_name
from trapnet.core.surveillance.taxa import canonical_sex
from trapnet.v1 import alerts_pb2 as pb

STATES = ("open", "acknowledged", "resolved")
MAX_RULES = 200
MAX_EMAILS = 50
#: With waits that double from 30 s to an hour, about a day.
MAX_ATTEMPTS = 30

_DEFAULT_THRESHOLDS = {"threshold": 0, "rise": 2, "first_record": 0, "silent_trap": 2}
_ALERT_LOCK = 0x7472_6170_0012
_RULES = "SELECT r.*, z.name AS zone FROM alert_rules r LEFT JOIN zones z ON z.id = zone_id"
_ALERTS = """
    SELECT a.*, r.name AS rule,
        (SELECT max(error) FROM deliveries WHERE alert_id = a.id AND delivered_at IS NULL) AS delivery_error
    FROM alerts a LEFT JOIN alert_rules r ON r.id = rule_id
"""


def take_turn(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [_ALERT_LOCK])


def rules(connection: Connection) -> list[Any]:
    return connection.execute(f"{_RULES} ORDER BY r.name").fetchall()


def put_rule(connection: Connection, rule: pb.AlertRule) -> tuple[Any, str]:
    """The rule, and its webhook's secret if that is new."""
    take_turn(connection)
    name = checked_name(rule.name, "a rule")
    if rule.kind not in _DEFAULT_THRESHOLDS:
        raise BadInput(f"a rule's kind is {', '.join(_DEFAULT_THRESHOLDS)}, not {rule.kind[:20]!r}")
    threshold = rule.threshold or _DEFAULT_THRESHOLDS[rule.kind]
    if rule.kind != "first_record" and not (
        0 < threshold < 1e9 and (rule.kind == "threshold" or threshold >= 1)
    ):
        raise BadInput(
            "the threshold must be above 0 per trap-night, or a factor or a number of heartbeats from 1"
        )
    if len(rule.emails) > MAX_EMAILS or not all(
        re.fullmatch(r"[\w.+'-]{1,64}@[\w.-]{1,190}", each, re.ASCII) for each in rule.emails
    ):
        raise BadInput(f"a rule takes up to {MAX_EMAILS} plain email addresses, such as lead@example.org")
    _check_url(rule.webhook_url)
    every = {row.name: row for row in rules(connection)}
    if (old := every.get(name)) is None and len(every) >= MAX_RULES:
        raise BadInput(f"a programme may have at most {MAX_RULES} rules")
    is_new = rule.webhook_url and not (old and old.webhook_url == rule.webhook_url)
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode() if is_new else ""
    fields = {
        "name": name,
        "kind": rule.kind,
        "taxon": taxa.taxonomy(connection).accepted(rule.taxon),
        "sex": canonical_sex(rule.sex),
        "zone_id": places.ids_of(connection, "zone", [rule.zone])[0] if rule.zone else None,
        "method": checked_name(rule.method, "a method") if rule.method else "",
        "threshold": threshold,
        "paused": rule.paused,
        "emails": sorted(set(rule.emails)),
        "webhook_url": rule.webhook_url,
        "webhook_secret": secret or (old.webhook_secret if old and rule.webhook_url else ""),
    }
    if old and any(
        getattr(old, part) != fields[part] for part in ("kind", "taxon", "sex", "zone_id", "method", "paused")
    ):
        _retire(connection, old.id)
    connection.execute(
        f"INSERT INTO alert_rules ({', '.join(fields)}) VALUES ({', '.join(['%s'] * len(fields))})"
        f" ON CONFLICT (name) DO UPDATE SET {', '.join(f'{part} = excluded.{part}' for part in fields)}",
        list(fields.values()),
    )
    return connection.execute(f"{_RULES} WHERE r.name = %s", [name]).fetchone(), secret


def delete_rule(connection: Connection, name: str) -> None:
    take_turn(connection)
    if (
        row := connection.execute("SELECT id FROM alert_rules WHERE name = %s", [name.strip()]).fetchone()
    ) is None:
        raise NotFound(f"there is no rule named {name[:100]!r}; `trapnet alerts rules` shows them")
    _retire(connection, row.id)
    connection.execute("DELETE FROM alert_rules WHERE id = %s", [row.id])


def page(connection: Connection, request: pb.ListAlertsRequest, before_id: int, size: int) -> list[Any]:
    if not set(request.states) <= set(STATES):
        raise BadInput(f"an alert's state is {', '.join(STATES)}")
    return connection.execute(
        f"{_ALERTS} WHERE state = ANY(%s) AND lower(%s) IN ('', lower(trap)) AND a.id < %s ORDER BY a.id DESC LIMIT %s",
        [list(request.states or STATES), request.trap.strip(), before_id or 2**62, size],
    ).fetchall()


def one(connection: Connection, alert_id: int) -> Any:
    if (row := connection.execute(f"{_ALERTS} WHERE a.id = %s", [alert_id]).fetchone()) is None:
        raise NotFound(f"there is no alert {alert_id}; `trapnet alerts list` shows them")
    return row


def set_state(connection: Connection, alert_id: int, state: str, by: str) -> Any:
    """The first person to do so is the one recorded."""
    if state not in STATES[1:]:
        raise BadInput("an alert can be made acknowledged or resolved")
    changed = connection.execute(
        f"UPDATE alerts SET {state}_at = now(), {state}_by = %s"
        f" WHERE id = %s AND {state}_at IS NULL AND resolved_at IS NULL",
        [by, alert_id],
    )
    if changed.rowcount and state == "resolved":
        _announce(connection, [alert_id], "resolved")
    return one(connection, alert_id)


def lasting(connection: Connection, rule_id: int) -> dict[str, Any]:
    """A rule's alerts whose events have not ended, by event."""
    return {
        row.event: row
        for row in connection.execute(
            "SELECT * FROM alerts WHERE rule_id = %s AND ended_at IS NULL", [rule_id]
        )
    }


def begin(connection: Connection, rule_id: int, event: str, fields: dict[str, Any], now: datetime) -> None:
    values = {
        "zone": "",
        "trap": "",
        "taxon": "",
        "simulated": False,
        "rule_id": rule_id,
        "event": event,
        "opened_at": now,
    } | fields
    added = connection.execute(
        f"INSERT INTO alerts ({', '.join(values)}) VALUES ({', '.join(['%s'] * len(values))}) RETURNING id",
        list(values.values()),
    )
    _announce(connection, [row.id for row in added], "opened")


def end(connection: Connection, ids: Sequence[int], now: datetime) -> None:
    connection.execute("UPDATE alerts SET ended_at = %s WHERE id = ANY(%s)", [now, list(ids)])
    query = "UPDATE alerts SET resolved_at = %s WHERE id = ANY(%s) AND resolved_at IS NULL RETURNING id"
    _announce(connection, [row.id for row in connection.execute(query, [now, list(ids)])], "resolved")


def claim_deliveries(connection: Connection, size: int) -> list[Any]:
    """Those that are due. Each is put off as it is taken, so that a crash or a failure leads to another try.

    News that an alert is resolved waits for the news that it opened.
    """
    return connection.execute(
        f"""
        UPDATE deliveries d SET attempts = attempts + 1, due_at = CASE WHEN attempts + 1 < {MAX_ATTEMPTS}
            THEN now() + least(30 * 2 ^ attempts, 3600) * INTERVAL '1 second' END
        FROM alerts a LEFT JOIN alert_rules r ON r.id = rule_id
        WHERE a.id = alert_id AND d.id IN (
            SELECT id FROM deliveries own WHERE due_at <= now() AND (news = 'opened' OR NOT EXISTS (
                SELECT FROM deliveries
                WHERE (alert_id, email, news) = (own.alert_id, own.email, 'opened') AND due_at IS NOT NULL
            )) ORDER BY due_at LIMIT %s FOR UPDATE SKIP LOCKED
        )
        RETURNING d.id, alert_id, news, email, webhook_url, webhook_secret
        """,
        [size],
    ).fetchall()


def record_delivery(connection: Connection, delivery_id: Any, error: str) -> None:
    change = "error = %(error)s" if error else "error = '', due_at = NULL, delivered_at = now()"
    connection.execute(
        f"UPDATE deliveries SET {change} WHERE id = %(id)s", {"id": delivery_id, "error": error}
    )


def _announce(connection: Connection, ids: list[int], news: str) -> None:
    connection.execute(
        "INSERT INTO deliveries (alert_id, news, email) SELECT a.id, %s, email"
        " FROM alerts a JOIN alert_rules r ON r.id = rule_id, unnest(emails || ARRAY['']) AS email"
        " WHERE a.id = ANY(%s) AND (email <> '' OR webhook_url <> '') ON CONFLICT DO NOTHING",
        [news, ids],
    )


def _retire(connection: Connection, rule_id: int) -> None:
    connection.execute(
        "UPDATE alerts SET ended_at = now(), resolved_at = coalesce(resolved_at, now())"
        " WHERE rule_id = %s AND ended_at IS NULL",
        [rule_id],
    )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        sound = (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and "@" not in parts.netloc
        )
    except ValueError:
        sound = False
    # The address may hold a token, so the message does not quote it.
    if url and not (sound and re.fullmatch(r"[!-~]{1,2000}", url)):
        raise BadInput(
            "a webhook's address is an http or https URL in ASCII, with no spaces and no user name"
        )
