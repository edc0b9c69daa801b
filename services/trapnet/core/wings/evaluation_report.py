"""An evaluation of wings as one HTML page."""

import importlib.util
import warnings
from typing import Any

import matplotlib
import numpy as np

from trapnet.core.learning.report import Report, percent
from trapnet.core.learning.scores import Scores
from trapnet.core.wings.evaluation import Evaluation
from trapnet.core.wings.identify import heat_picture
from trapnet.core.wings.judge import Array

NO_UMAP = "The map shows principal components. For a UMAP: pip install 'trapnet[umap]'"

_MIN_MAPPED, _MAX_MAPPED = 10, 4_000
_MAX_LEGEND = 60
_MAX_LISTED = 200
_HEAT_COLUMNS = 5


def has_umap() -> bool:
    return importlib.util.find_spec("umap") is not None


def report(evaluation: Evaluation) -> Report:
    page = Report("Wing model evaluation")
    page.note(evaluation.method)
    for warning in evaluation.warnings:
        page.warning(warning)
    if evaluation.scores:
        page.heading("Scores")
        page.note("These score the best taxon for every wing, whether or not the model would decline.")
        page.scores(evaluation.scores)

    page.heading("Unknown wings")
    kinds = {
        "Taxa that the model learned": evaluation.known,
        "Taxa left out of its training": evaluation.unfamiliar,
    }
    page.table(
        ["Wings of", "Count", "Came back unknown"],
        [(kind, each.count, percent(each.share)) for kind, each in kinds.items() if each.count],
    )
    if evaluation.answered_accuracy is not None:
        page.note(
            f"Of the learned taxa's wings that got a name, {evaluation.answered_accuracy:.1%} got the right one."
        )

    if evaluation.by_device:
        page.heading("Devices")
        _devices(page, "Photographed on", evaluation.by_device)
    if evaluation.unseen_device:
        page.note("Trained on the other devices alone, for the taxa that both saw, with no shared specimen:")
        _devices(page, "Unseen device", evaluation.unseen_device)

    if len(evaluation.scored):
        page.heading("Where the model looks")
        _heat_maps(page, evaluation)
    if len(evaluation.results) >= _MIN_MAPPED:
        page.heading("Which wings look alike")
        _likeness(page, evaluation)
    _photos(page, evaluation)
    return page


def _devices(page: Report, title: str, scores: dict[str, Scores]) -> None:
    page.table(
        [title, "Photos", "Taxa", "Balanced accuracy", "Macro F1"],
        [
            (
                device,
                each.count,
                sum(bool(one.count) for one in each.per_class),
                each.balanced_accuracy,
                each.macro_f1,
            )
            for device, each in scores.items()
        ],
    )


def _heat_maps(page: Report, evaluation: Evaluation) -> None:
    taxa = evaluation.collection.taxa[evaluation.scored]
    names = np.unique(taxa)
    rows = -(-len(names) // _HEAT_COLUMNS)
    caption = (
        "Each taxon's mean wing, and the mean evidence for the answers that its wings got. Yellow is most."
    )
    with page.plot(caption, size_in=(10, 1.25 * rows)) as figure:
        for index, name in enumerate(names):
            results = [evaluation.results[at] for at in evaluation.scored[taxa == name]]
            heat = np.mean([each.heat for each in results], axis=0)
            axes = figure.add_subplot(rows, _HEAT_COLUMNS, index + 1)
            axes.imshow(
                heat_picture(np.mean([each.picture for each in results], axis=0), heat / (heat.max() + 1e-9))
            )
            axes.set_title(name[:32], fontsize=8)
            axes.set_axis_off()


def _likeness(page: Report, evaluation: Evaluation) -> None:
    shown = np.sort(np.random.default_rng(0).permutation(len(evaluation.results))[:_MAX_MAPPED])
    x, y = _flattened(np.array([evaluation.results[at].embedding for at in shown])).T
    kind = "UMAP" if has_umap() else "Principal components"
    if not has_umap():
        page.note(NO_UMAP)
    collection = evaluation.collection
    for what, labels in (("taxon", collection.taxa[shown]), ("device", collection.devices[shown])):
        if not any(labels):
            continue
        advice = " Clusters by device mean that the camera shows through." if what == "device" else ""
        with page.plot(f"{kind} of the network's features, by {what}.{advice}", size_in=(10, 5.5)) as figure:
            axes = figure.subplots()
            names = np.unique(labels)
            colours = matplotlib.colormaps["tab10"]
            marks: list[Any] = [
                axes.scatter(
                    x[labels == name],
                    y[labels == name],
                    s=16,
                    color=colours(at % 10),
                    marker="o^sxD+"[at // 10 % 6],
                )
                for at, name in enumerate(names)
            ]
            axes.set(xticks=[], yticks=[])
            if len(names) <= _MAX_LEGEND:
                texts = [name[:40] or "not given" for name in names]
                figure.legend(marks, texts, loc="outside right upper", ncols=1 + len(names) // 31, fontsize=8)


def _flattened(embeddings: Array) -> Array:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    reduced: Array = PCA(min(50, len(embeddings) - 1), random_state=0).fit_transform(normalize(embeddings))
    if not has_umap():
        return reduced[:, :2]
    from umap import UMAP

    neighbours = min(15, len(reduced) - 1)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        points: Array = UMAP(neighbours, min_dist=0.5, init="pca", random_state=0, n_jobs=1).fit_transform(
            reduced
        )
    return points


def _photos(page: Report, evaluation: Evaluation) -> None:
    entries, results = evaluation.collection.entries, evaluation.results
    wrong = [at for at in evaluation.scored if results[at].best_taxon != entries[at].taxon]
    wrong.sort(key=lambda at: -results[at].confidence)
    if wrong:
        page.heading("Mistakes")
        page.note("The most confident come first. Check their labels: some may be the collection's mistakes.")
        page.table(
            ["Photo", "Labelled", "Best taxon", "Confidence", "Declined"],
            [
                (
                    entries[at].path.name,
                    entries[at].taxon,
                    results[at].best_taxon,
                    percent(results[at].confidence),
                    "" if results[at].taxon == results[at].best_taxon else "yes",
                )
                for at in wrong[:_MAX_LISTED]
            ],
        )
    if skipped := evaluation.collection.skipped:
        page.heading(f"Photos left out: {len(skipped):,}")
        page.table(["Photo", "Reason"], skipped[:_MAX_LISTED])
