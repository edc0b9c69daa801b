"""`trapnet classify`: answers for recordings, with no server."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.output import format_option, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.core.surveillance.manifest import Entry
    from trapnet.core.wingbeat.model import Model
    from trapnet.core.wingbeat.survey import Batch

COLUMNS = (
    "path",
    "start_s",
    "f0_hz",
    "f0_uncertainty_hz",
    "quality",
    "sex",
    "taxon",
    "confidence",
    "best_taxon",
)
#: What `--measures` adds, with the decimals to print.
_MEASURES = {
    "f0_power_db": 1,
    "snr_db": 1,
    "duration_s": 3,
    "body_wing_ratio": 2,
    "harmonic2_ratio": 3,
    "harmonic3_ratio": 3,
}


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="PATH...")
@click.option(
    "--temperature", type=float, metavar="C", help="Air temperature in °C, for files that have none."
)
@click.option(
    "--model",
    "model_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A model file from `trapnet train`.",
)
@click.option(
    "--continuous/--triggered",
    default=None,
    help="Cut every file into transits, or take each as one flight.  [default: continuous over 2 s]",
)
@click.option(
    "--measures", is_flag=True, help="Add signal-to-noise, duration, body-to-wing and harmonic ratios."
)
@format_option
def classify(
    paths: tuple[Path, ...],
    temperature: float | None,
    model_path: Path | None,
    continuous: bool | None,
    measures: bool,
    output_format: str,
) -> None:
    """Classify recordings, with no server.

    Each PATH is an audio file, a folder or a manifest. Prints a row for each flight, and one for a file with
    none. Without --model, the starter model answers.
    """
    from trapnet.core.errors import BadInput
    from trapnet.core.surveillance.manifest import read_entries
    from trapnet.core.surveillance.temperature import checked_temperature
    from trapnet.core.wingbeat.audio import AUDIO_SUFFIXES
    from trapnet.core.wingbeat.survey import read_flights

    checked_temperature(temperature)
    model = load_model(model_path)
    failures = []

    def fail(message: str) -> None:
        failures.append(message)
        say(f"Error: {message}")

    entries: dict[Path, Entry] = {}
    for path in paths:
        try:
            entries |= {entry.path: entry for entry in read_entries([path], AUDIO_SUFFIXES)}
        except (BadInput, OSError) as error:
            fail(str(error))
    if not entries:
        raise SystemExit(1)
    if model.info.note:
        say(model.info.note)
    if (
        temperature is None
        and model.needs_temperature
        and any(e.temperature_c is None for e in entries.values())
    ):
        say("Wingbeats speed up with temperature; give --temperature for surer answers.")

    def counted() -> Iterator["Entry"]:
        for entry in entries.values():
            yield entry
            advance(1)

    with progress("Classifying", len(entries)) as advance:
        batches = read_flights(
            counted(), lambda entry, why: fail(f"{entry.path}: {why}"), continuous=continuous
        )
        rows = (row for batch in batches for row in _rows(batch, model, temperature))
        print_rows(rows, (*COLUMNS, *(_MEASURES if measures else ())), output_format)
    if failures:
        raise SystemExit(1)


def load_model(path: Path | None) -> "Model":
    """The model in the file at `path`, or the starter."""
    from trapnet.core.learning.onnx_file import load
    from trapnet.core.wingbeat.model import Model
    from trapnet.core.wingbeat.starter import starter_model

    return load(path, Model) if path else Model(starter_model())


def _rows(batch: "Batch", model: "Model", temperature_c: float | None) -> Iterator[dict[str, Any]]:
    import numpy as np

    from trapnet.core.surveillance.taxa import Rank
    from trapnet.core.wingbeat.features import extract
    from trapnet.core.wingbeat.quality import Quality, describe

    features = extract(batch.waveforms)
    # A file with no transits says only whether its background hums.
    background = np.isnan(batch.start_s)
    hums = features["quality"] & Quality.HUM.value > 0
    features["quality"][background] = np.where(hums, Quality.HUM, Quality.NO_WINGBEAT)[background]
    answers = model.answer(features, batch.temperature_c(temperature_c))
    numbers = {
        name: np.where(background, np.nan, features[name].astype(float)).round(decimals).tolist()
        for name, decimals in {"f0_hz": 1, "f0_uncertainty_hz": 1, **_MEASURES}.items()
    }
    for row, entry in enumerate(batch.entries):
        label = answers.labels[answers.label[row]]
        insect = label.rank is not Rank.NONE
        yield {
            **{name: values[row] for name, values in numbers.items()},
            "path": click.format_filename(entry.path),
            "start_s": round(batch.start_s[row], 3),
            "quality": describe(int(features["quality"][row])),
            "sex": label.sex,
            "taxon": label.taxon,
            "confidence": round(float(answers.confidence[row]), 3) if insect else None,
            "best_taxon": model.info.classes[answers.best[row]][0] if insect else "",
        }
