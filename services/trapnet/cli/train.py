"""`trapnet train`, `evaluate` and `compare`: wingbeat models from labelled recordings."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.classify import load_model
from trapnet.cli.output import format_option, in_a_folder, print_rows, progress, say

if TYPE_CHECKING:
    from trapnet.core.learning.scores import Scores
    from trapnet.core.surveillance.manifest import Entry
    from trapnet.core.wingbeat.corpus import Corpus
    from trapnet.core.wingbeat.scoring import Verdict
    from trapnet.core.wingbeat.training import Recipe

_MAX_LISTED_FAULTS = 20


_output: dict[str, Any] = {
    "type": click.Path(dir_okay=False, writable=True, path_type=Path),
    "callback": in_a_folder,
}
_manifest_argument = click.argument("manifest", type=click.Path(exists=True, path_type=Path))
_recipe_option = click.option(
    "--recipe",
    type=click.Choice(["best", "bayes"]),
    default="best",
    show_default=True,
    help="bayes is the lidar paper's classifier, on the fundamental alone.",
)


@click.command()
@_manifest_argument
@click.option("--out", required=True, help="The model file to write.", **_output)
@click.option("--name", help="The model's name.  [default: the name of --out]")
@_recipe_option
@click.option("--simulated", is_flag=True, help="Mark the model as trained on simulated flights.")
@format_option
def train(
    manifest: Path, out: Path, name: str | None, recipe: "Recipe", simulated: bool, output_format: str
) -> None:
    """Train a wingbeat model.

    MANIFEST is a CSV with path and taxon, and if known sex, group and temperature_c; or a folder of class
    folders. Prints each class's scores on groups that were held out.
    """
    from trapnet.core.surveillance.taxa import OTHER_INSECT, is_mosquito
    from trapnet.core.wingbeat import bayes, training

    corpus = _load(manifest, training.FEATURES)
    with progress("Training", training.STEPS) as advance:
        model, verdict = training.train(
            corpus, name or out.stem, method=recipe, simulated=simulated, advance=advance
        )
    out.write_bytes(model.data)

    scores = verdict.taxon_and_sex if verdict.taxon_and_sex and all(corpus.sex) else verdict.taxon
    rows = _class_rows(scores)
    if recipe == "bayes":
        table = bayes.fit(corpus.take(corpus.insects), corpus.classes())
        if table.climate:
            say("Frequencies are brought to 18 °C.")
        accuracy = {
            row["class"]: row["precision"]
            for scores in (verdict.taxon_and_sex, verdict.taxon)
            if scores
            for row in _class_rows(scores)
        }
        rows = [
            {
                "taxon": bell.taxon,
                "sex": bell.sex,
                "flights": count,
                "mean_hz": round(bell.mean_hz, 1),
                "standard_error_hz": round(error_hz, 1),
                "sd_hz": round(bell.sd_hz, 1),
                "class_accuracy": accuracy.get(f"{bell.taxon} {bell.sex}".strip()),
            }
            for bell, count, error_hz in zip(table.bells, table.counts, table.standard_errors_hz, strict=True)
        ]
    print_rows(rows, list(rows[0]), output_format)
    for title, each in (("taxon", verdict.taxon), ("sex", verdict.sex), ("both", verdict.taxon_and_sex)):
        if each:
            say(f"Held-out balanced accuracy, {title}: {each.balanced_accuracy}")
    _say_ranks(verdict)
    known = {taxon for taxon, _ in model.info.classes}
    if others := sorted(set(corpus.taxon.tolist()) - known):
        say(f"Not classes of their own, being too few or too coarse: {', '.join(others)}.")
    if insects := sorted(taxon for taxon in known - {OTHER_INSECT} if not is_mosquito(taxon)):
        say(f"Not names of mosquitoes, so counted as other insects: {', '.join(insects)}.")
    if recipe == "best" and not model.needs_temperature:
        say("Most recordings had no temperature, so the model ignores it.")
    for warning in verdict.warnings:
        say(f"Warning: {warning}")
    say(f"Wrote {out}.")


@click.command()
@_manifest_argument
@click.option("--model", "model_name", metavar="FILE", help="A model file to score, or `starter`.")
@_recipe_option
@click.option("--report", help="Write an HTML report with plots to this file.", **_output)
@format_option
def evaluate(
    manifest: Path, model_name: str | None, recipe: "Recipe", report: Path | None, output_format: str
) -> None:
    """Score a wingbeat model, or cross-validate the recipe.

    Without --model, the recipe is trained on each fold, with whole groups held out. JSON output holds
    everything: confusion, calibration, coverage and the controls.
    """
    from trapnet.core.wingbeat import evaluation, training

    if model_name:
        model = load_model(None if model_name == "starter" else Path(model_name))
        result = evaluation.evaluate_model(model, _load(manifest, model.inputs, quiet=True))
    else:
        corpus = _load(manifest, training.FEATURES, quiet=True)
        with progress("Cross-validating", evaluation.STEPS // (1 if corpus.quiet else 2)) as advance:
            result = evaluation.evaluate_recipe(corpus, recipe, advance)
    if output_format == "json":
        click.echo(json.dumps(result.as_json(), ensure_ascii=False))
    else:
        rows = [
            {
                "score": name,
                "balanced_accuracy": round(scores.balanced_accuracy.value, 3),
                "low": round(scores.balanced_accuracy.low, 3),
                "high": round(scores.balanced_accuracy.high, 3),
                "flights": scores.count,
            }
            for name, scores in result.lines()
        ]
        print_rows(rows, list(rows[0]), output_format)
    say(f"{result.method} Chance is {result.chance:.1%}.")
    _say_ranks(result.verdict)
    for warning in result.warnings:
        say(f"Warning: {warning}")
    if report:
        result.report().write(report)
        say(f"Wrote {report}.")


@click.command()
@_manifest_argument
@click.option("--by-group", is_flag=True, help="Hold out whole groups. The paper splits flights at random.")
@format_option
def compare(manifest: Path, by_group: bool, output_format: str) -> None:
    """Run the trap paper's study: six feature sets by five learners.

    Scores genus, then sex within each genus, on balanced classes split 75/25 and tuned in four folds. The
    table format prints the paper's tables; CSV and JSON give a row for each cell.
    """
    from trapnet.core.wingbeat import study

    corpus = _load(manifest, study.FEATURES)
    tasks = study.tasks(corpus, by_group=by_group)
    results = []
    with progress("Comparing", len(tasks) * len(study.FEATURE_SETS) * len(study.LEARNERS)) as advance:
        for task in tasks:
            for result in study.run(corpus, task):
                results.append(result)
                advance(1)

    def rows(chosen: list[study.Result]) -> Iterator[dict[str, Any]]:
        for result in chosen:
            yield {name: round(v, 3) if isinstance(v, float) else v for name, v in result._asdict().items()}

    if output_format == "table":
        for task in tasks:
            click.echo(f"{task.name}: test accuracy (%) on {len(task.test):,} flights")
            table = {feature: {"feature": feature} for feature in study.FEATURE_SETS}
            for result in results:
                if result.task == task.name:
                    table[result.feature][result.learner] = f"{100 * result.test_accuracy:.1f}"
            print_rows(table.values(), ["feature", *study.LEARNERS], output_format)
            click.echo()
        click.echo("The best of each task, by validation accuracy")
    print_rows(
        rows(study.best(results) if output_format == "table" else results),
        study.Result._fields,
        output_format,
    )
    if not by_group and any(corpus.group):
        say("Warning: a random split puts one run on both sides, and flatters these scores. Try --by-group.")


def _load(manifest: Path, keep: Collection[str], *, quiet: bool = False) -> "Corpus":
    from trapnet.core.surveillance.manifest import read_entries
    from trapnet.core.wingbeat.audio import AUDIO_SUFFIXES
    from trapnet.core.wingbeat.corpus import labelled, load

    listed = read_entries([manifest], AUDIO_SUFFIXES)
    entries = labelled(listed)
    skipped = 0

    def skip(entry: "Entry", reason: str) -> None:
        nonlocal skipped
        skipped += 1
        if skipped <= _MAX_LISTED_FAULTS:
            say(f"Skipped {entry.path}: {reason}")

    def counted() -> Iterator["Entry"]:
        for entry in entries:
            yield entry
            advance(1)

    with progress("Reading", len(entries)) as advance:
        corpus = load(counted(), skip, keep=keep, quiet=quiet)
    aside = {
        "with no wingbeat": int((~corpus.insects).sum()),
        "files skipped": skipped,
        "files with no taxon": len(listed) - len(entries),
    }
    say(
        "; ".join([f"Read {len(corpus):,} flights", *(f"{n:,} {why}" for why, n in aside.items() if n)]) + "."
    )
    return corpus


def _class_rows(scores: "Scores") -> list[dict[str, Any]]:
    return [
        {
            "class": each.name,
            "flights": each.count,
            "recall": each.recall and round(each.recall, 3),
            "precision": each.precision and round(each.precision, 3),
        }
        for each in scores.per_class
        if each.count
    ]


def _say_ranks(verdict: "Verdict") -> None:
    shares = (
        f"{each.rank} {each.share:.0%}" + ("" if each.right is None else f" ({each.right:.0%} right)")
        for each in verdict.ranks
    )
    say(f"Answers stop at: {', '.join(shares)}.")
