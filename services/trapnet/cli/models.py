"""`trapnet models` and `reclassify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.connection import as_row, with_client, with_filter
from trapnet.cli.output import format_option, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.client import Client

_COLUMNS = ("name", "kind", "active_for", "trial_for", "simulated", "registered_at", "classes")
_PAIR_COLUMNS = ("taxon", "sex", "reviewed", "model_taxon", "model_sex", "count")

_sensor_type = click.option("--sensor-type", default="", help="Only for traps of this sensor type.")


@click.group()
def models() -> None:
    """Register, trial, activate and roll back models."""


@models.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", default="", help="[default: the name in the file]")
@format_option
@with_client
def register(client: "Client", file: Path, name: str, output_format: str) -> None:
    """Store a model file. It answers nothing until it is activated or put on trial."""
    print_rows([as_row(client.register_model(file.read_bytes(), name=name))], _COLUMNS, output_format)


@models.command("list")
@format_option
@with_client
def list_models(client: "Client", output_format: str) -> None:
    """List models. `*` stands for every sensor type with no model of its own."""
    more = () if output_format == "table" else ("note", "sha256", "scores_json")
    print_rows(map(as_row, client.models()), (*_COLUMNS, *more), output_format)


@models.command()
@click.argument("name")
@_sensor_type
@with_client
def activate(client: "Client", name: str, sensor_type: str) -> None:
    """Make a model's answers count from now on, with no restart."""
    from trapnet.v1.models_pb2 import ActivateModelRequest

    model = client.model_api.ActivateModel(ActivateModelRequest(name=name, sensor_type=sensor_type)).model
    say(f"{model.name} answers from now on. Earlier answers stand until you reclassify.")
    if model.simulated:
        say("It learnt from simulated data, so its answers say little about real insects.")


@models.command()
@_sensor_type
@click.option("--wing", is_flag=True, help="Roll back the wing model, instead of the wingbeat model.")
@with_client
def rollback(client: "Client", sensor_type: str, wing: bool) -> None:
    """Undo the last activation."""
    from trapnet.v1.models_pb2 import RollBackModelRequest

    request = RollBackModelRequest(kind="wing" if wing else "wingbeat", sensor_type=sensor_type)
    model = client.model_api.RollBackModel(request).model
    say(f"{model.name or 'No model'} answers from now on. Earlier answers stand until you reclassify.")


@models.command()
@click.argument("name", default="")
@click.option("--stop", is_flag=True, help="End the trial.")
@_sensor_type
@with_client
def trial(client: "Client", name: str, stop: bool, sensor_type: str) -> None:
    """Run a model beside the active one. Its answers are stored and do not count."""
    from trapnet.v1.models_pb2 import SetTrialRequest

    if bool(name) == stop:
        raise click.UsageError("give a model's NAME, or --stop")
    client.model_api.SetTrial(SetTrialRequest(name=name, sensor_type=sensor_type))
    say(
        "No model is on trial." if stop else f"{name} is on trial. Follow it with `trapnet models agreement`."
    )


@models.command()
@click.argument("name")
@with_filter
@format_option
@with_client
def agreement(client: "Client", name: str, wanted: dict[str, Any], output_format: str) -> None:
    """Set a model's stored answers against those that count."""
    from trapnet.v1.detections_pb2 import DetectionFilter
    from trapnet.v1.models_pb2 import GetAgreementRequest

    pairs = client.model_api.GetAgreement(
        GetAgreementRequest(name=name, filter=DetectionFilter(**wanted))
    ).pairs
    print_rows(map(as_row, pairs), _PAIR_COLUMNS, output_format)
    if total := sum(pair.count for pair in pairs):
        same = sum(
            pair.count for pair in pairs if (pair.taxon, pair.sex) == (pair.model_taxon, pair.model_sex)
        )
        say(f"{name} gives the same taxon and sex for {same / total:.1%} of {total:,} flights.")


@models.command("export-reviews")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR")
@with_filter
@with_client
def export_reviews(client: "Client", out: Path, wanted: dict[str, Any]) -> None:
    """Write reviewed flights as WAV files with a manifest, for `trapnet train`."""
    from trapnet.cli.detections import programme_zone
    from trapnet.core.surveillance.manifest import Entry, write_manifest
    from trapnet.v1.detections_pb2 import GetDetectionRequest

    out.mkdir(parents=True, exist_ok=True)
    zone, sensor_types = programme_zone(client), {trap.name: trap.sensor_type for trap in client.traps()}
    entries = []
    with progress("Exporting") as advance:
        for found in client.detections(reviewed=True, **wanted):
            if found.rank in ("none", "unknown"):
                continue
            if wav := client.detection_api.GetDetection(GetDetectionRequest(id=found.id)).wav:
                (path := out / f"{found.id}.wav").write_bytes(wav)
                time = found.time.ToDatetime(zone) if found.HasField("time") else None
                entries.append(
                    Entry(
                        path,
                        found.taxon,
                        found.sex,
                        # One trap's flights of one day share a background, so they must not straddle a split.
                        f"{found.trap} {time.date() if time else 'undated'}",
                        sensor_types.get(found.trap, ""),
                        time.isoformat() if time else None,
                        round(found.temperature_c, 2) if found.HasField("temperature_c") else None,
                        {"simulated": "true"} if found.simulated else {},
                    )
                )
            advance(1)
    click.echo(write_manifest(out, entries))
    say(
        f"Exported {len(entries):,} reviewed flights. Rejected and unknown ones teach no class, and are left out."
    )


@click.command()
@with_filter
@format_option
@with_client
def reclassify(client: "Client", wanted: dict[str, Any], output_format: str) -> None:
    """Give stored flights the active model's answer.

    Reviews and earlier answers are kept. If it is interrupted, run it again: it does only what is left.
    """
    from trapnet.v1.detections_pb2 import DetectionFilter
    from trapnet.v1.models_pb2 import ReclassifyRequest

    reports = client.model_api.Reclassify(ReclassifyRequest(filter=DetectionFilter(**wanted)))
    last = next(reports)
    with progress("Reclassifying", last.total) as advance:
        for report in reports:
            advance(report.done + report.failed - last.done - last.failed)
            last = report
    print_rows([as_row(last)], ("done", "failed"), output_format)
    if last.failed:
        raise click.ClickException(f"{last.failed} flights could not be read, and keep their earlier answer")
