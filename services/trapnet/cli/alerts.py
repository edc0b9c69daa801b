"""`trapnet alerts`."""

from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client
from trapnet.cli.output import format_option, print_rows, say
from trapnet.cli.registry import ID

if TYPE_CHECKING:
    from trapnet.client import Client

_COLUMNS = ("id", "opened_at", "state", "kind", "simulated", "summary", "delivery_error")
_RULE_COLUMNS = (
    "name",
    "kind",
    "taxon",
    "sex",
    "zone",
    "method",
    "threshold",
    "paused",
    "emails",
    "webhook_url",
)

_ids = click.argument("ids", nargs=-1, required=True, metavar="ID...", type=ID)


@click.group()
def alerts() -> None:
    """List and answer alerts, and set their rules."""


@alerts.command("list")
@click.option("--all", "every", is_flag=True, help="Resolved alerts too.")
@format_option
@with_client
def list_alerts(client: "Client", every: bool, output_format: str) -> None:
    """List alerts, newest first."""
    print_rows(
        map(as_row, client.alerts(states=() if every else ("open", "acknowledged"))), _COLUMNS, output_format
    )


@alerts.command()
@_ids
@with_client
def acknowledge(client: "Client", ids: tuple[int, ...]) -> None:
    """Say that someone is dealing with these alerts."""
    for alert_id in ids:
        say(f"Alert {alert_id} is {client.set_alert(alert_id, 'acknowledged').state}.")


@alerts.command()
@_ids
@with_client
def resolve(client: "Client", ids: tuple[int, ...]) -> None:
    """Close these alerts."""
    for alert_id in ids:
        say(f"Alert {alert_id} is {client.set_alert(alert_id, 'resolved').state}.")


@alerts.command("rules")
@format_option
@with_client
def list_rules(client: "Client", output_format: str) -> None:
    """List the rules."""
    print_rows(map(as_row, client.alert_rules()), _RULE_COLUMNS, output_format)


@alerts.command("set-rule")
@click.argument("name")
@click.option("--kind", type=click.Choice(["threshold", "rise", "first_record", "silent_trap"]))
@click.option(
    "--threshold", type=float, help="Insects per trap-night, the factor of a rise, or heartbeats missed."
)
@click.option("--taxon")
@click.option("--sex")
@click.option("--zone", help="[default: each zone]")
@click.option("--method", help="[default: each method]")
@click.option(
    "--email", "emails", multiple=True, metavar="ADDRESS", help="May be repeated. '' removes them all."
)
@click.option("--webhook", "webhook_url", metavar="URL", help="'' removes it.")
@click.option("--paused/--running", default=None)
@with_client
def set_rule(client: "Client", name: str, emails: tuple[str, ...], **given: Any) -> None:
    """Add a rule, or change one. A new webhook's signing secret is printed, once."""
    old = next((rule for rule in client.alert_rules() if rule.name == name), None)
    fields: dict[str, Any] = (
        {field.name: value for field, value in old.ListFields()} if old else {"name": name}
    )
    fields |= {part: value for part, value in given.items() if value is not None}
    if emails:
        fields["emails"] = list(filter(None, emails))
    if "kind" not in fields:
        raise click.UsageError("a new rule needs --kind")
    secret = client.set_alert_rule(**fields).webhook_secret
    say(f"Saved the rule {name!r}." + " Keep its webhook's secret: it cannot be shown again." * bool(secret))
    if secret:
        click.echo(secret)


@alerts.command("delete-rule")
@click.argument("name")
@with_client
def delete_rule(client: "Client", name: str) -> None:
    """Delete a rule, and resolve its alerts."""
    client.delete_alert_rule(name)
    say(f"Deleted the rule {name!r}.")
