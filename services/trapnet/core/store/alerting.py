"""Checks every rule, and makes the alerts match what is true now.

An alert follows from the stored data, never from a message, so a replay or a second replica adds none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from trapnet.core.store import abundance, alerts, packs, patterns, programme, taxa, traps
from trapnet.core.store.database import Connection
from trapnet.core.store.samples import Question
from trapnet.core.surveillance.periods import EARLIEST, LATEST, Periods
from trapnet.core.surveillance.taxonomy import Target

WINDOW = timedelta(7)
BASELINE = timedelta(28)
MIN_RISE_COUNT = 10
#: An older first record, or an older silence, is history that was imported, and no news.
FIRST_RECORD_NEWS = timedelta(365)
SILENCE_NEWS = timedelta(7)
#: When this share of at least this many traps is late together, the fault is taken to be ours.
OUTAGE_SHARE, OUTAGE_TRAPS = 0.8, 3

_OWN_DOWNTIME = timedelta(minutes=10)
_PLATFORM = "platform"


@dataclass
class _Findings:
    #: The fields of an alert for each event that holds now.
    holding: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: Whether an event that is not among them has ended, rather than gone out of sight.
    ended: Callable[[Any], bool] = lambda _alert: True


def check(connection: Connection, now: datetime) -> list[str]:
    """Gives the kinds of the alerts that it opened."""
    packs.settle(connection)
    alerts.take_turn(connection)
    connection.execute(
        "UPDATE programme SET alerts_checked_at = %(now)s,"
        " listening_since = CASE WHEN alerts_checked_at < %(before)s THEN %(now)s ELSE listening_since END",
        {"now": now, "before": now - _OWN_DOWNTIME},
    )
    # Keys and traps change the programme's row too, and must not wait for the rules.
    connection.commit()
    alerts.take_turn(connection)
    opened = []
    rules = [rule for rule in alerts.rules(connection) if not rule.paused]
    silent_rules = [rule.id for rule in rules if rule.kind == "silent_trap"]
    silence = _Silence(connection, now) if silent_rules else None
    for rule in rules:
        lasting = alerts.lasting(connection, rule.id)
        if silence and rule.kind == "silent_trap":
            found = silence.findings(rule, lasting, owns_platform=rule.id == min(silent_rules))
        else:
            found = (_first_records if rule.kind == "first_record" else _levels)(
                connection, rule, now, lasting
            )
        over = [
            alert.id for event, alert in lasting.items() if event not in found.holding and found.ended(alert)
        ]
        if over:
            alerts.end(connection, over, now)
        for event in sorted(found.holding.keys() - lasting.keys()):
            fields = {"kind": rule.kind} | found.holding[event]
            alerts.begin(connection, rule.id, event, fields, now)
            opened.append(fields["kind"])
    if silence and silence.outage:
        connection.execute("UPDATE programme SET listening_since = %s", [now])
    return opened


class _Silence:
    def __init__(self, connection: Connection, now: datetime) -> None:
        self.now = now
        self.listening_since = programme.settings(connection).listening_since
        # A trap that sends only flights is quiet whenever the insects are.
        self.traps = [trap for trap in traps.page(connection) if trap.deployed and trap.reports]
        lasting = connection.execute("SELECT kind, trap FROM alerts WHERE ended_at IS NULL").fetchall()
        known = {alert.trap for alert in lasting}
        was_out = any(alert.kind == _PLATFORM for alert in lasting)
        self.expected = [
            trap for trap in self.traps if trap.name not in known and (was_out or self._is_news(trap))
        ]
        self.late = sum(self._missed(trap, trap.last_seen_at) > 1 for trap in self.expected)
        self.outage = len(self.expected) >= OUTAGE_TRAPS and self.late >= OUTAGE_SHARE * len(self.expected)

    def findings(self, rule: Any, lasting: dict[str, Any], *, owns_platform: bool) -> _Findings:
        found = _Findings()
        if self.outage and owns_platform:
            summary = (
                f"{self.late} of {len(self.expected)} traps fell silent together. "
                "Check the gateway, the writer and the network before the traps."
            )
            simulated = all(trap.simulated for trap in self.expected)
            found.holding[_PLATFORM] = {"kind": _PLATFORM, "summary": summary, "simulated": simulated}
        for trap in self.traps:
            event = f"trap {trap.id}"
            if (
                rule.zone_id not in (None, trap.zone_id)
                or self._missed(trap, trap.last_seen_at) <= rule.threshold
            ):
                continue
            # After an outage of ours, every trap gets its full time to report again.
            overdue = self._missed(trap, self.listening_since or trap.last_seen_at) > rule.threshold
            if event in lasting or (overdue and not self.outage and self._is_news(trap)):
                summary = (
                    f"The trap {trap.name} has been silent since {trap.last_seen_at:%Y-%m-%d %H:%M} UTC."
                )
                found.holding[event] = {
                    "summary": summary,
                    "trap": trap.name,
                    "zone": trap.zone or "",
                    "simulated": trap.simulated,
                }
        return found

    def _is_news(self, trap: Any) -> bool:
        return bool(self.now - trap.last_seen_at < SILENCE_NEWS)

    def _missed(self, trap: Any, since: datetime) -> float:
        return float(((self.now - since).total_seconds() - traps.GRACE_S) / trap.heartbeat_interval_s)


def _question(connection: Connection, rule: Any) -> Question:
    target = Target(taxa.taxonomy(connection), [rule.taxon], rule.sex)
    places: dict[str, list[int] | None] = {
        "zones": rule.zone_id and [rule.zone_id],
        "sites": None,
        "traps": None,
    }
    methods = (rule.method.casefold(),) if rule.method else ()
    return Question(target, methods, places, EARLIEST, LATEST, None, programme.settings(connection))


def _first_records(connection: Connection, rule: Any, now: datetime, lasting: dict[str, Any]) -> _Findings:
    question = _question(connection, rule)
    taxonomy = question.target.taxonomy
    found = _Findings()
    for taxon in [rule.taxon] if rule.taxon else taxonomy.watched():
        for row in patterns.first_records(connection, replace(question, target=Target(taxonomy, [taxon]))):
            event = repr((taxon, row.zone, row.simulated))
            if event in lasting or now.date() - row.day <= FIRST_RECORD_NEWS:
                summary = f"First record of {taxon} {_where(row.zone)}, on {row.day}, confirmed by a person."
                found.holding[event] = {
                    "summary": summary,
                    "zone": row.zone,
                    "taxon": taxon,
                    "simulated": row.simulated,
                }
    return found


def _levels(connection: Connection, rule: Any, now: datetime, _lasting: dict[str, Any]) -> _Findings:
    question = _question(connection, rule)
    today = now.astimezone(question.zone).date()

    def during(span: timedelta, ago: timedelta) -> dict[Any, abundance.Answered]:
        window = replace(question, first=today - ago - span + timedelta(1), last=today - ago)
        # The same traps are compared over time, so what matters is the spread between their nights.
        rows = abundance.rows_of(connection, window, Periods("all", "iso"), "zone", daily=True)
        return {each.series: each for each in rows}

    latest = during(WINDOW, timedelta(0))
    before = during(BASELINE, WINDOW) if rule.kind == "rise" and latest else {}
    valued = {
        repr(series)
        for series, each in latest.items()
        if each.row.HasField("abundance") and not each.row.provisional
    }
    # Silence is no evidence that the insects have gone, but an alert that nothing bears out does not last for ever.
    found = _Findings(ended=lambda alert: alert.event in valued or now - alert.opened_at > BASELINE)
    what = f"{question.target.taxa[0]}{f' ({rule.sex})' * bool(rule.sex)}"
    for series, this in latest.items():
        row, usual = this.row, before.get(series)
        level = f"{what[0].upper()}{what[1:]} {_where(row.group)}: "
        level += f"{row.abundance.value:.3g} per trap-night ({row.method}) over 7 days"
        if rule.kind == "threshold" and row.abundance.value >= rule.threshold:
            summary = f"{level}, against a threshold of {rule.threshold:g}."
        elif (
            usual
            and usual.row.HasField("abundance")
            and row.count >= MIN_RISE_COUNT
            and row.abundance.value >= rule.threshold * usual.row.abundance.value
            and row.abundance.low > usual.row.abundance.value
        ):
            summary = f"{level}, up from {usual.row.abundance.value:.3g} over the 28 days before."
            summary += " The model changed meanwhile, which may explain it." * bool(
                usual.models and this.models - usual.models
            )
        else:
            continue
        found.holding[repr(series)] = {
            "summary": summary,
            "zone": row.group,
            "taxon": rule.taxon,
            "simulated": row.simulated,
        }
    return found


def _where(zone: str) -> str:
    return f"in {zone}" if zone else "at sites with no zone"
