"""The `trapnet wings` commands that make and score models."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.output import format_option, in_a_folder, print_rows, progress, say
from trapnet.cli.wing_photos import load_model, photo_entries

if TYPE_CHECKING:
    from trapnet.core.learning.scores import Scores
    from trapnet.core.wings.collection import Collection
    from trapnet.core.wings.evaluation import Evaluation
    from trapnet.core.wings.training import Learner

_MAX_LISTED_SKIPS = 20

_existing = click.Path(exists=True, path_type=Path)
_existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
_new_file = click.Path(dir_okay=False, writable=True, path_type=Path)
_manifest = click.argument("manifest", type=_existing)
_out = click.option(
    "--out", required=True, type=_new_file, callback=in_a_folder, help="The model file to write."
)
_name = click.option("--name", help="The model's name.  [default: the name of --out]")
_seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For folds and augmentation."
)
_backbone = click.option(
    "--backbone",
    type=_existing,
    envvar="TRAPNET_WING_BACKBONE",
    show_envvar=True,
    help="A folder with the model.safetensors of timm/efficientnet_b0.ra_in1k.  [default: download it]",
)


@click.command()
@_manifest
@_out
@_name
@_backbone
@_seed
@format_option
def train(
    manifest: Path, out: Path, name: str | None, backbone: Path | None, seed: int, output_format: str
) -> None:
    """Train a model from a reference collection, in minutes on a CPU.

    MANIFEST is a CSV with path and taxon, and if known group (the specimen) and device; or a folder of
    class folders. Prints each taxon's scores on specimens that were held out.
    """
    from trapnet.core.wings import evaluation, training

    learner = _learner(manifest, backbone, seed)
    data, scores = training.train(learner, name or out.stem)
    _finish(out, data, scores, output_format)
    _warn([*evaluation.doubts(learner.collection), *evaluation.untestable_warning(learner)])


@click.command()
@_manifest
@_out
@_name
@click.option("--epochs", type=click.IntRange(1), default=32, show_default=True)
@click.option("--batch-size", type=click.IntRange(2), default=32, show_default=True)
@click.option(
    "--freeze-half", is_flag=True, help="Train only the later layers: faster, and enough for few photos."
)
@click.option(
    "--min-photos", type=click.IntRange(1), default=80, show_default=True, help="Rarer taxa become 'other'."
)
@click.option(
    "--folds", type=click.IntRange(2), default=6, show_default=True, help="Unless there is a fold column."
)
@click.option("--fold", type=click.IntRange(0), default=0, show_default=True, help="The fold to hold out.")
@_backbone
@_seed
@format_option
def finetune(
    manifest: Path, out: Path, name: str | None, backbone: Path | None, output_format: str, **options: Any
) -> None:
    """Fine-tune EfficientNet-B0 as Nolte et al. do. Needs trapnet[torch].

    Suits thousands of photos, and uses a CUDA GPU if there is one. MANIFEST may be the paper's index.
    Prints each taxon's scores on the fold that was held out.
    """
    from trapnet.core.wings import evaluation, finetuning, pretrained, published

    published.require_torch()
    schedule = finetuning.Schedule(**options)
    entries, weights = photo_entries([manifest]), pretrained.backbone(backbone)
    collection = finetuning.load_for_finetuning(entries, schedule, progress)
    _say_loaded(collection)
    data, scores = finetuning.finetune(
        collection,
        weights,
        name or out.stem,
        schedule,
        lambda epoch, loss: say(f"Epoch {epoch} of {schedule.epochs}: loss {loss:.3f}"),
    )
    _finish(out, data, scores, output_format)
    _warn(evaluation.doubts(collection))


@click.command("import")
@click.argument("weights", type=_existing_file)
@_out
@_name
def import_weights(weights: Path, out: Path, name: str | None) -> None:
    """Convert the published 21-taxon weights of Nolte et al. Needs trapnet[torch].

    WEIGHTS is the .pt file in static/models of github.com/KNolte19/MosquitoWingClassifier. It is opened
    with an allow-list, so it cannot run code.
    """
    from trapnet.core.wings import published

    out.write_bytes(published.import_published(weights, name or out.stem))
    say(f"Wrote {out}. It knows females only. Check it on wings of your own with `trapnet wings evaluate`.")


@click.command()
@_manifest
@click.option("--model", type=_existing_file, help="A wing model to score.  [default: cross-validate]")
@click.option(
    "--report", type=_new_file, callback=in_a_folder, help="Write an HTML report with plots to this file."
)
@click.option("--folds", type=click.IntRange(2, 20), default=5, show_default=True)
@_backbone
@_seed
@format_option
def evaluate(
    manifest: Path,
    model: Path | None,
    report: Path | None,
    folds: int,
    backbone: Path | None,
    seed: int,
    output_format: str,
) -> None:
    """Score a wing model, or cross-validate `wings train`.

    Without --model, specimens, devices and whole taxa are held out in turn. JSON output holds every figure.
    The report adds mean heat maps, and a UMAP by taxon and by device.
    """
    from trapnet.core.wings import evaluation

    if model:
        result = evaluation.evaluate_model(load_model(model), photo_entries([manifest]), progress)
        _say_loaded(result.collection)
    else:
        result = evaluation.cross_validate(
            _learner(manifest, backbone, seed), folds=folds, seed=seed, progress=progress
        )
    if output_format == "json":
        click.echo(json.dumps(result.as_json(), ensure_ascii=False))
    else:
        print_rows(_measures(result), ["measure", "value", "low", "high", "photos"], output_format)
    say(result.method)
    _warn(result.warnings)
    if report:
        from trapnet.core.wings import evaluation_report

        evaluation_report.report(result).write(report)
        say(f"Wrote {report}." + ("" if evaluation_report.has_umap() else f" {evaluation_report.NO_UMAP}"))


def _learner(manifest: Path, backbone: Path | None, seed: int) -> "Learner":
    from trapnet.core.wings import pretrained, training

    entries, weights = photo_entries([manifest]), pretrained.backbone(backbone)
    collection = training.load_references(entries, progress)
    _say_loaded(collection)
    return training.Learner(collection, weights, seed=seed, progress=progress)


def _say_loaded(collection: "Collection[Any]") -> None:
    for path, reason in collection.skipped[:_MAX_LISTED_SKIPS]:
        say(f"Skipped {path}: {reason}")
    skipped = f"; skipped {len(collection.skipped):,}" if collection.skipped else ""
    say(f"Read {len(collection.entries):,} wings of {len(set(collection.taxa))} taxa{skipped}.")


def _finish(out: Path, data: bytes, scores: "Scores", output_format: str) -> None:
    out.write_bytes(data)
    rows = [
        {
            "taxon": each.name,
            "photos": each.count,
            "recall": _short(each.recall),
            "precision": _short(each.precision),
        }
        for each in scores.per_class
    ]
    print_rows(rows, list(rows[0]), output_format)
    say(f"Held-out balanced accuracy: {scores.balanced_accuracy}. Macro F1: {scores.macro_f1}.")
    say(f"Wrote {out}.")


def _measures(result: "Evaluation") -> Iterator[dict[str, Any]]:
    estimates = []
    if scores := result.scores:
        estimates += [
            ("balanced accuracy", scores.balanced_accuracy, scores),
            ("macro F1", scores.macro_f1, scores),
        ]
    for title, found in (("device", result.by_device), ("unseen device", result.unseen_device)):
        estimates += [
            (f"balanced accuracy, {title} {key}", each.balanced_accuracy, each) for key, each in found.items()
        ]
    for measure, estimate, scored in estimates:
        yield {
            "measure": measure,
            **{key: _short(each) for key, each in vars(estimate).items()},
            "photos": scored.count,
        }
    for title, declined in (("learned", result.known), ("other", result.unfamiliar)):
        if declined.count:
            values = {"value": _short(declined.share), "low": None, "high": None}
            yield {"measure": f"unknown, of {title} taxa", **values, "photos": declined.count}


def _short(share: float | None) -> float | None:
    return None if share is None else round(share, 3)


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")
