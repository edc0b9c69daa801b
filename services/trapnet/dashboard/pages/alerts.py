"""Alerts, and the rules that open them."""

import asyncio
from typing import Any

from nicegui import ui

from trapnet.core.errors import AlreadyExists
from trapnet.dashboard.figures import filtering
from trapnet.dashboard.forms import Action, ask, form, show_secret
from trapnet.dashboard.tables import Cell, table
from trapnet.dashboard.visit import Panel, Visit, address, page
from trapnet.dashboard.widgets import (
    box,
    button,
    card,
    choice,
    field,
    heading,
    link,
    nothing,
    notice,
    number_field,
    pill,
    prose,
    tabs,
    taxon_choice,
    text,
)
from trapnet.dashboard.wording import counted, is_latin
from trapnet.v1.alerts_pb2 import Alert, AlertRule

_KINDS = {
    "threshold": ("Over a threshold", "warning_amber"),
    "rise": ("Sharp rise", "trending_up"),
    "first_record": ("First record", "flag"),
    "silent_trap": ("Silent trap", "sensors_off"),
}
_THRESHOLDS = {
    "threshold": "Insects per trap-night, over 7 days",
    "rise": "Times the 28 days before",
    "silent_trap": "Heartbeats missed",
}
_VIEWS = {"": ["open", "acknowledged"], "resolved": ["resolved"]}
_PAGE_ROWS = 50


@page("/alerts", "Alerts")
async def alerts(visit: Visit) -> None:
    rows = [_PAGE_ROWS]

    async def show() -> None:
        if (view := visit.get("show")) == "rules":
            await _rules(visit, panel)
            return
        found = await visit.api.ListAlerts(states=_VIEWS.get(view, _VIEWS[""]), page_size=rows[0] + 1)
        with panel.body.clear(), box("card items"):
            for alert in found.alerts[: rows[0]]:
                alert_entry(visit, alert, panel.refresh)
            if not found.alerts:
                nothing(
                    "task_alt",
                    "Nothing has been resolved" if view else "No open alerts",
                    "Rules decide when an alert opens, and who is told.",
                )
        if len(found.alerts) > rows[0]:
            button("Show more", more)

    async def more() -> None:
        rows[0] += _PAGE_ROWS
        await panel.refresh()

    heading("Alerts", "An alert resolves by itself once its cause is gone.")
    views = tabs({"": "Current", "resolved": "Resolved", "rules": "Rules"}, visit.get("show"))
    panel = Panel(visit, show)
    filtering(visit, "show", views, panel.refresh)
    await panel.refresh()
    ui.timer(60, lambda: None if visit.get("show") else panel.refresh(), immediate=False)


def alert_entry(visit: Visit, alert: Alert, refresh: Action, *, brief: bool = False) -> None:
    async def move_to(state: str) -> None:
        with visit.acting():
            await visit.api.UpdateAlert(id=alert.id, state=state)
            await refresh()

    kind, icon = _KINDS.get(alert.kind, ("Platform", "cloud_off"))
    with box("item alert"):
        ui.icon(icon).classes(f"badge {alert.state}")
        with box("grow"):
            prose(alert.summary, alert.taxon)
            with box("line quiet"):
                text(f"{kind} · {visit.clock(alert.opened_at)}")
                if alert.trap:
                    link("See the trap", address("/trap", name=alert.trap))
                elif alert.zone:
                    link("See the trend", address("/trends", zone=alert.zone, taxon=alert.taxon))
                if alert.state == "acknowledged":
                    pill(f"Acknowledged by {alert.acknowledged_by}")
                elif alert.state == "resolved":
                    pill(f"Resolved by {alert.resolved_by or 'itself'}", "good")
            if alert.delivery_error and not brief:
                notice(f"Not delivered: {alert.delivery_error}", "warn")
        if visit.edits and alert.state != "resolved":
            with box("line"):
                if alert.state == "open":
                    button("Acknowledge", lambda: move_to("acknowledged"))
                if not brief:
                    button("Resolve", lambda: move_to("resolved"))


async def _rules(visit: Visit, panel: Panel) -> None:
    api = visit.api
    found, zones, taxa, known = await asyncio.gather(
        api.ListAlertRules(), api.ListZones(), api.ListTaxa(), api.ListMethods()
    )
    options = {
        "zone": [zone.name for zone in zones.zones],
        "taxon": [taxon.name for taxon in taxa.taxa],
        "method": [method.name for method in known.methods],
        "name": [rule.name.casefold() for rule in found.rules],
    }

    def act(verb: str, index: int) -> None:
        rule = found.rules[index]
        if verb == "Edit":
            _edit(visit, rule, options, panel.refresh)
            return
        ask(
            visit,
            f"Delete the rule {rule.name}?",
            "Its alerts are resolved.",
            verb,
            lambda: api.DeleteAlertRule(name=rule.name),
            panel.refresh,
        )

    with panel.body.clear(), card("Rules") as actions:
        rows = [
            [
                Cell(rule.name, below="Paused" * rule.paused),
                _condition(rule),
                Cell(
                    rule.taxon
                    or {"first_record": "watched taxa", "silent_trap": ""}.get(rule.kind, "all mosquitoes"),
                    "latin" * is_latin(rule.taxon),
                    below=rule.sex,
                ),
                rule.zone or "Each",
                *(
                    [
                        ", ".join([*rule.emails, *["a webhook"] * bool(rule.webhook_url)]) or "Only here",
                        Cell(verbs=["Edit", "Delete"]),
                    ]
                    if visit.administers
                    else []
                ),
            ]
            for rule in found.rules
        ]
        if rows:
            table(
                ["Name", "Opens when", "Taxon", "Zone", *["Tells", ""] * visit.administers],
                rows,
                minor=["Taxon", "Zone", "Tells"],
                act=act,
            )
        else:
            nothing("rule", "No rules", "With none, no alert opens.")
    if visit.administers:
        with actions:
            button(
                "Add a rule",
                lambda: _edit(visit, AlertRule(kind="threshold", sex="female"), options, panel.refresh),
                "add",
                main=True,
            )


def _condition(rule: AlertRule) -> str:
    return {
        "threshold": f"7 days average over {rule.threshold:g} per trap-night",
        "rise": f"7 days reach {rule.threshold or 2:g} times the 28 before",
        "first_record": "A person confirms a first record",
        "silent_trap": f"A trap misses {counted(rule.threshold or 2, 'heartbeat')}",
    }.get(rule.kind, rule.kind) + f", by {rule.method}" * bool(rule.method)


def _edit(visit: Visit, rule: AlertRule, options: dict[str, list[str]], refresh: Action) -> None:
    async def save() -> None:
        given = {name: element.value for name, element in fields.items() if element.visible and element.value}
        if not rule.name and given.get("name", "").strip().casefold() in options["name"]:
            raise AlreadyExists("a rule of that name exists; edit it, or choose another name")
        given["emails"] = given.get("emails", "").replace(",", " ").replace(";", " ").split()
        if secret := (await visit.api.UpdateAlertRule(rule=given)).webhook_secret:
            show_secret(
                visit,
                "The webhook's secret",
                "It signs each request, so that the receiver can check it.",
                secret,
            )

    def fit_kind() -> None:
        kind = fields["kind"].value
        fields["threshold"].label, fields["threshold"].visible = (
            _THRESHOLDS.get(kind, ""),
            kind in _THRESHOLDS,
        )
        fields["sex"].visible = fields["method"].visible = kind in ("threshold", "rise")
        fields["taxon"].visible = kind != "silent_trap"

    with form(visit, "Edit the rule" if rule.name else "Add a rule", "Save", save, refresh):
        fields: dict[str, Any] = {
            "name": field("Name", rule.name).props("readonly" * bool(rule.name)),
            "kind": choice(
                "Kind", {kind: label for kind, (label, _) in _KINDS.items()}, rule.kind
            ).on_value_change(fit_kind),
            "threshold": number_field("Threshold", rule.threshold or None),
            "zone": choice(
                "Zone", {"": "Each by itself"} | {zone: zone for zone in options["zone"]}, rule.zone
            ),
            "taxon": taxon_choice("Taxon", options["taxon"], rule.taxon, "any"),
            "sex": choice("Sex", {"": "Any", "female": "Females", "male": "Males"}, rule.sex),
            "method": choice(
                "Method", {"": "Each by itself"} | {name: name for name in options["method"]}, rule.method
            ),
            "emails": field(
                "Email to", ", ".join(rule.emails), hint="Addresses, separated by commas"
            ).classes("whole"),
            "webhook_url": field("Webhook", rule.webhook_url, hint="https://").classes("whole"),
            "paused": ui.checkbox("Paused", value=rule.paused),
        }
        fit_kind()
