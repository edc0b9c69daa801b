"""`trapnet detections`, `counts`, `queue` and `review`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import Command, as_row, with_client, with_filter
from trapnet.cli.output import format_option, print_rows, say

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

    from trapnet.client import Client
    from trapnet.v1.detections_pb2 import Detection

#: A table keeps to what fits a terminal.
TABLE_COLUMNS = ("time", "trap", "taxon", "sex", "confidence", "f0_hz", "quality", "model", "remarks", "id")
_ALL_COLUMNS = (
    *("id", "time", "trap", "taxon", "rank", "sex", "confidence", "best_taxon", "f0_hz", "f0_uncertainty_hz"),
    *("quality", "temperature_c", "model", "review", "simulated", "doubtful_time"),
)


@click.command()
@click.option(
    "--follow", "-f", is_flag=True, help="Show new detections as they are stored, until interrupted."
)
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@with_filter
@format_option
@with_client
def detections(
    client: "Client", follow: bool, last: int | None, wanted: dict[str, Any], output_format: str
) -> None:
    """List detections, or follow them live."""
    found: Iterable[Detection]
    if follow and last:
        raise click.UsageError("give --follow or --last, not both")
    if follow:
        found = client.follow(**wanted)
        say("Following new detections. Press Ctrl-C to stop.")
    elif last:
        found = reversed(list(islice(client.detections(newest_first=True, **wanted), last)))
    else:
        found = client.detections(**wanted)
    with suppress(*[KeyboardInterrupt] * follow):
        columns = TABLE_COLUMNS if output_format == "table" else _ALL_COLUMNS
        print_rows(detection_rows(client, found), columns, output_format, live=follow)


@click.command()
@click.option("--by", type=click.Choice(["hour", "day", "week", "month"]), default="day", show_default=True)
@click.option("--per-trap", is_flag=True, help="A row for each trap, instead of their sum.")
@with_filter
@format_option
@with_client
def counts(client: "Client", by: str, per_trap: bool, wanted: dict[str, Any], output_format: str) -> None:
    """Count insects over time."""
    zone = programme_zone(client)
    rows = (
        as_row(count)
        | {"start": count.start.ToDatetime(zone) if by == "hour" else count.start.ToDatetime(zone).date()}
        for count in client.counts(by=by, per_trap=per_trap, **wanted)
    )
    print_rows(rows, ("start", *["trap"] * per_trap, "taxon", "sex", "count", "simulated"), output_format)
    for model in client.models():
        if model.active_for and model.note and model.kind == "wingbeat":
            say(model.note)


def with_verdict(command: Command) -> Command:
    """Add a review's arguments, and pass the command `ids`, `verdict`, `taxon`, `sex` and `note`."""

    @click.argument("ids", nargs=-1, required=True, metavar="ID...")
    @click.option("--confirm", is_flag=True, help="The machine's answer is right.")
    @click.option(
        "--correct", metavar="LABEL", help="The right taxon, then optionally the sex: 'Cx. pipiens female'."
    )
    @click.option("--reject", is_flag=True, help="It is not an insect, and must not be counted.")
    @click.option("--note", default="", help="A remark to keep with the review.")
    @wraps(command)
    def judged(confirm: bool, correct: str | None, reject: bool, **options: Any) -> None:
        from trapnet.core.surveillance.taxa import split_label

        if confirm + bool(correct) + reject != 1:
            raise click.UsageError("give one of --confirm, --correct and --reject")
        taxon, sex = split_label(correct or "")
        command(
            verdict="confirmed" if confirm else "rejected" if reject else "corrected",
            taxon=taxon,
            sex=sex,
            **options,
        )

    return judged


@click.command()
@click.option("--sampled", is_flag=True, help="They come from `trapnet queue --reason sample`.")
@with_verdict
@with_client
def review(client: "Client", ids: tuple[str, ...], verdict: str, **answer: Any) -> None:
    """Confirm, correct or reject detections."""
    say(f"{client.review(ids, verdict, **answer)} {verdict}.")


@click.command()
@click.option(
    "--reason", type=click.Choice(["watched", "doubtful", "sample"]), help="[default: watched, then doubtful]"
)
@click.option("--size", type=click.IntRange(1, 1_000), default=100, show_default=True)
@click.option("--wings", is_flag=True, help="Wings, instead of flights.")
@with_filter
@format_option
@with_client
def queue(
    client: "Client", reason: str | None, size: int, wings: bool, wanted: dict[str, Any], output_format: str
) -> None:
    """List the calls that a person should review."""
    found = client.review_queue(reason=reason or "", size=size, **wanted)
    if wings:
        listed = (
            as_row(each.wing) | {"reason": each.reason, "confidence": round(each.wing.answer.confidence, 3)}
            for each in found.wings
        )
        print_rows(listed, ("reason", "file_name", "taxon", "confidence", "id"), output_format)
        return
    rows = detection_rows(client, (each.detection for each in found.flights))
    reasoned = (row | {"reason": each.reason} for row, each in zip(rows, found.flights, strict=True))
    print_rows(
        reasoned, ("reason", *(TABLE_COLUMNS if output_format == "table" else _ALL_COLUMNS)), output_format
    )
    if found.wings:
        say(f"{len(found.wings)} wings await review too; add --wings.")


def programme_zone(client: "Client") -> "ZoneInfo":
    from zoneinfo import ZoneInfo

    return ZoneInfo(client.programme().time_zone)


def detection_rows(client: "Client", found: Iterable["Detection"]) -> Iterator[dict[str, Any]]:
    """Rows with times in the programme's zone. Each model's caveat is said before its first row."""
    zone = programme_zone(client)
    noted: set[str] = set()

    def number(message: Any, name: str, decimals: int) -> float | None:
        return round(float(getattr(message, name)), decimals) if message.HasField(name) else None

    def row(detection: "Detection") -> dict[str, Any]:
        answer = detection.answer
        if answer.model not in noted:
            noted.add(answer.model)
            if note := client.model_notes.get(answer.model):
                say(note)
        doubt = detection.doubtful_time and f"not counted: dated {detection.doubtful_time}"
        return {
            **{
                name: getattr(detection, name) for name in ("id", "trap", "taxon", "rank", "sex", "simulated")
            },
            **{name: getattr(answer, name) for name in ("best_taxon", "quality", "model")},
            **{name: number(answer, name, 1) for name in ("f0_hz", "f0_uncertainty_hz")},
            "time": detection.time.ToDatetime(zone) if detection.HasField("time") else None,
            "confidence": None if answer.rank == "none" else number(answer, "confidence", 3),
            "temperature_c": number(detection, "temperature_c", 2),
            "review": detection.review.verdict,
            "doubtful_time": detection.doubtful_time,
            "remarks": ", ".join(
                filter(None, ["simulated" * detection.simulated, detection.review.verdict, doubt])
            ),
        }

    return map(row, found)
