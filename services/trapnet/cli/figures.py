"""`trapnet abundance`, `sex-ratio`, `activity`, `presence` and `treatments`."""

from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import Command, as_row, with_client
from trapnet.cli.output import format_option, print_rows, say
from trapnet.cli.registry import ID

if TYPE_CHECKING:
    from trapnet.client import Client

_TREATMENT_COLUMNS = ("id", "zone", "first_day", "last_day", "product", "note")
_ANOMALY_COLUMNS = ("five_year_mean", "years", "percent", "score")

_by = click.option(
    "--by",
    type=click.Choice(["day", "week", "biweek", "month", "year", "all"], case_sensitive=False),
    default="week",
    show_default=True,
)
_calendar = click.option(
    "--calendar", type=click.Choice(["iso", "mmwr"], case_sensitive=False), help="[default: the programme's]"
)


def with_scope(command: Command) -> Command:
    """Add the options of a `Scope`, and pass the command its fields as `scope`."""

    @click.option("--taxon", "taxa", multiple=True, help="This taxon and those under it. Several are summed.")
    @click.option("--sex", type=click.Choice(["female", "male"], case_sensitive=False))
    @click.option(
        "--method", "methods", multiple=True, help="sensor, counter, or a collection's. Several are pooled."
    )
    @click.option("--zone", "zones", multiple=True, metavar="NAME", help="May be repeated.")
    @click.option("--site", "sites", multiple=True, metavar="NAME", help="May be repeated.")
    @click.option("--trap", "traps", multiple=True, metavar="NAME", help="May be repeated.")
    @click.option("--since", metavar="DATE", help="From this date on.")
    @click.option("--until", metavar="DATE", help="Up to and including this date.")
    @click.option("--simulated/--real", default=None, help="Only simulated data, or only real.")
    @wraps(command)
    def scoped(*args: Any, **options: Any) -> None:
        names = ("taxa", "sex", "methods", "zones", "sites", "traps", "since", "until", "simulated")
        scope = {name: options.pop(name) for name in names}
        command(*args, scope=scope, **options)

    return scoped


@click.command()
@_by
@_calendar
@click.option("--per", type=click.Choice(["zone", "site", "trap", "taxon", "sex"]), help="A series for each.")
@click.option("--anomaly", is_flag=True, help="Compare with the same period of the five years before.")
@with_scope
@format_option
@with_client
def abundance(
    client: "Client", per: str | None, anomaly: bool, scope: dict[str, Any], output_format: str, **period: Any
) -> None:
    """Insects per trap-night, with 95% intervals.

    Sensors' rows also give the insects that were not named exactly enough, and the count corrected for
    classifier error.
    """
    found = client.abundance(per=per or "", anomaly=anomaly, corrected=True, **period, **scope)
    rows = []
    for each in found:
        marks = {
            "provisional": each.provisional,
            "scaled": each.scaled,
            "model changed": each.model_changed or each.anomaly.model_changed,
            f"{each.uncovered_count:g} more on days with too little coverage": each.uncovered_count,
        }
        row = _head(each, per) | _estimate(each, "abundance", "abundance", "low", "high")
        row |= _estimate(each, "corrected_count", "corrected", "corrected_low", "corrected_high", decimals=1)
        row |= {name: _number(getattr(each, name)) for name in ("count", "trap_nights", "unresolved")}
        row |= dict.fromkeys(_ANOMALY_COLUMNS) | {
            "remarks": ", ".join(mark for mark, on in marks.items() if on)
        }
        if each.HasField("anomaly"):
            past = each.anomaly
            percent = round(past.percent, 2) if past.HasField("percent") else None
            row |= zip(
                _ANOMALY_COLUMNS,
                (_number(past.mean), " ".join(map(str, past.years)), percent, past.score or None),
                strict=True,
            )
        rows.append(row)
    columns = [
        *_head_columns(found, per),
        "count",
        "trap_nights",
        "abundance",
        "low",
        "high",
        *_ANOMALY_COLUMNS * anomaly,
    ]
    columns += ["unresolved"] * any(each.unresolved for each in found)
    columns += ["corrected", "corrected_low", "corrected_high"] * any(
        each.HasField("corrected_count") for each in found
    )
    print_rows(rows, columns + ["remarks"] * any(row["remarks"] for row in rows), output_format)
    refused = (
        each
        for each in found
        if each.method == "sensor" and each.count and not each.HasField("corrected_count")
    )
    for reason in sorted({each.correction for each in refused}):
        say(f"Some counts are not corrected: {reason}.")
    if found and scope["taxa"] and not any(each.count for each in found):
        say("None was counted. Check the spelling against `trapnet taxa list --seen`.")
    if not found:
        say("There is no effort here, so there is no value.")


@click.command("sex-ratio")
@_by
@_calendar
@click.option("--per", type=click.Choice(["zone", "site", "trap"]), help="A series for each.")
@with_scope
@format_option
@with_client
def sex_ratio(
    client: "Client", per: str | None, scope: dict[str, Any], output_format: str, **period: Any
) -> None:
    """Males per female, with 95% intervals."""
    found = client.sex_ratio(per=per or "", **period, **scope)
    figures = ("males_per_female", "low", "high")
    rows = (
        _head(each, per)
        | _estimate(each, figures[0], *figures)
        | {"males": _number(each.males), "females": _number(each.females), "provisional": each.provisional}
        for each in found
    )
    print_rows(rows, [*_head_columns(found, per), "males", "females", *figures, "provisional"], output_format)


@click.command()
@with_scope
@format_option
@with_client
def activity(client: "Client", scope: dict[str, Any], output_format: str) -> None:
    """Flights per trap-hour, by hour of the day. By default, over the last 28 days with data."""
    found = client.activity(**scope)
    figures = ("per_trap_hour", "low", "high")
    rows = (
        {
            "hour": each.hour,
            "count": _number(each.count),
            "trap_hours": _number(each.trap_hours),
            "simulated": found.simulated,
        }
        | _estimate(each, figures[0], *figures)
        for each in found.hours
    )
    print_rows(
        rows, ("hour", "count", "trap_hours", *figures, *["simulated"] * found.simulated), output_format
    )
    say(f"From {found.since} to {found.until}." if found.hours else "No sensor has data here.")


@click.command()
@with_scope
@format_option
@with_client
def presence(client: "Client", scope: dict[str, Any], output_format: str) -> None:
    """Where a taxon was found, sampled for and not found, or not sampled."""
    found = client.presence(**scope)
    rows = (
        as_row(each)
        | {
            "machine_calls": _number(each.machine_calls),
            "trap_nights": _number(each.trap_nights),
            "simulated": found.simulated,
        }
        for each in found.zones
    )
    print_rows(
        rows,
        ("zone", "state", "first_record", "machine_calls", "trap_nights", *["simulated"] * found.simulated),
        output_format,
    )


@click.group()
def treatments() -> None:
    """Record treatments, and measure their effect."""


@treatments.command("add")
@click.argument("zone")
@click.argument("first_day", metavar="DATE")
@click.option("--until", "last_day", metavar="DATE", help="Its last day, if it took several.")
@click.option("--product", help="What was applied or done.")
@click.option("--note")
@format_option
@with_client
def add_treatment(client: "Client", output_format: str, **fields: Any) -> None:
    """Record a treatment of a zone."""
    print_rows([as_row(client.add_treatment(**fields))], _TREATMENT_COLUMNS, output_format)


@treatments.command("list")
@format_option
@with_client
def list_treatments(client: "Client", output_format: str) -> None:
    """List treatments."""
    print_rows(map(as_row, client.treatments()), _TREATMENT_COLUMNS, output_format)


@treatments.command("delete")
@click.argument("treatment_id", metavar="ID", type=ID)
@with_client
def delete_treatment(client: "Client", treatment_id: int) -> None:
    """Delete a treatment."""
    from trapnet.v1.surveillance_pb2 import DeleteTreatmentRequest

    client.surveillance_api.DeleteTreatment(DeleteTreatmentRequest(id=treatment_id))
    say(f"Deleted treatment {treatment_id}.")


@treatments.command("effect")
@click.argument("treatment_id", metavar="ID", type=ID)
@click.option(
    "--days", type=click.IntRange(1, 366), default=14, show_default=True, help="Days before, and after."
)
@with_scope
@format_option
@with_client
def effect(client: "Client", treatment_id: int, days: int, scope: dict[str, Any], output_format: str) -> None:
    """Mulla's percent reduction. --zone names the controls; by default, every zone not treated meanwhile."""
    found = client.treatment_effect(treatment_id, days=days, **scope)
    levels = ("treated_before", "treated_after", "control_before", "control_after")
    figures = ("reduction_pct", "low", "high")
    rows = (
        row
        | {name: row[name] and _number(row[name]) for name in levels}
        | _estimate(each, figures[0], *figures, decimals=1)
        for each in found.effects
        for row in [as_row(each)]
    )
    print_rows(rows, ("method", *figures, *levels, "simulated", "remark"), output_format)
    say(f"Controls: {', '.join(found.control_zones) or 'none'}.")


def _head(row: Any, per: str | None) -> dict[str, Any]:
    period = row.period
    number = period.first_day if period.first_day == period.last_day else period.number
    return {
        "year": period.year or None,
        "period": number or None,
        "method": row.method,
        "simulated": row.simulated,
        per or "": row.group,
    }


def _head_columns(rows: Sequence[Any], per: str | None) -> list[str]:
    several = len({row.method for row in rows}) > 1
    return [
        "year",
        "period",
        *["method"] * several,
        *filter(None, [per]),
        *["simulated"] * any(row.simulated for row in rows),
    ]


def _estimate(row: Any, field: str, *names: str, decimals: int = 4) -> dict[str, float | None]:
    if not row.HasField(field):
        return dict.fromkeys(names)
    parts = as_row(getattr(row, field)).values()
    return {name: part and round(part, decimals) for name, part in zip(names, parts, strict=True)}


def _number(value: float) -> float:
    return int(rounded) if (rounded := round(float(value), 4)).is_integer() else rounded
