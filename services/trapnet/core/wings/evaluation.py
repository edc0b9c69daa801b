"""Scores a wing model, or the training recipe, and looks for reasons to doubt the score."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.learning.scores import Scores, score
from trapnet.core.learning.splits import assign_folds, group_codes
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.surveillance.taxa import UNKNOWN
from trapnet.core.wings.collection import Collection, Progress, load_collection, no_progress
from trapnet.core.wings.identify import assess
from trapnet.core.wings.judge import OTHER, Array, Verdicts
from trapnet.core.wings.model import HEAT_SHAPE, WingModel, heat_map
from trapnet.core.wings.prepare import Wing, prepared
from trapnet.core.wings.published import named
from trapnet.core.wings.training import Learner

#: Cramér's V from which taxon and device count as confounded.
_CONFOUNDED = 0.5
_MAX_UNSEEN_DEVICES = 8


@dataclass(frozen=True)
class Result:
    """One photo's answer, from a model that did not train on it. `picture` and `heat` are at quarter size."""

    taxon: str
    best_taxon: str
    confidence: float
    embedding: Array
    picture: Array
    heat: Array


@dataclass(frozen=True)
class Declined:
    """How many of `count` wings came back unknown."""

    count: int
    unknown: int

    @property
    def share(self) -> float | None:
        return self.unknown / self.count if self.count else None


@dataclass(frozen=True)
class Evaluation:
    """`scores` are of `best_taxon`, on the photos in `scored`, whose taxa the model knew.

    `known` and `unfamiliar` count declined wings of taxa that the model had, and had not, learned.
    """

    method: str
    collection: Collection[Any]
    results: list[Result]
    scored: Array
    scores: Scores | None
    known: Declined
    unfamiliar: Declined
    by_device: dict[str, Scores]
    warnings: list[str]
    unseen_device: dict[str, Scores] = field(default_factory=dict)

    @property
    def answered_accuracy(self) -> float | None:
        taxa = self.collection.taxa
        right = [
            self.results[at].taxon == taxa[at] for at in self.scored if self.results[at].taxon != UNKNOWN
        ]
        return float(np.mean(right)) if right else None

    def as_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "simulated": self.collection.simulated,
            **(self.scores.as_json() if self.scores else {}),
            "answered_accuracy": self.answered_accuracy,
            "known": {**asdict(self.known), "share": self.known.share},
            "unfamiliar": {**asdict(self.unfamiliar), "share": self.unfamiliar.share},
            "by_device": {device: each.as_json() for device, each in self.by_device.items()},
            "unseen_device": {device: each.as_json() for device, each in self.unseen_device.items()},
            "taxon_device_association": association(self.collection.taxa, self.collection.devices),
            "warnings": self.warnings,
            "skipped": [{"path": path, "reason": reason} for path, reason in self.collection.skipped],
        }


def evaluate_model(
    model: WingModel, entries: Sequence[Entry], progress: Progress = no_progress
) -> Evaluation:
    """Identify labelled photos as the service would."""

    def identify(wing: Wing) -> Result:
        reading, verdicts = assess(wing, model)
        return _result(verdicts, 0, reading.embedding, wing, reading.heat)

    collection = load_collection(named(entries), identify, progress)
    known = np.isin(collection.taxa, model.info.classes)
    evaluation = _summary(
        f"The model {model.info.name} on these photos.", collection, collection.items, known
    )
    familiar = model.judge.familiar
    kept = zip(model.references, familiar.reference_classes if familiar else (), strict=True)
    trained_on = {(reference.name, model.info.classes[at]) for reference, at in kept}
    if seen := sum((entry.path.name, entry.taxon) in trained_on for entry in collection.entries):
        evaluation.warnings.append(
            f"{seen} photos have the name and taxon of one that the model trained on. If they are the same "
            "photos, these scores mean nothing; leave --model out to cross-validate."
        )
    if strange := sorted(set(collection.taxa[~known].tolist())):
        evaluation.warnings.append(
            f"The model has no class for {', '.join(strange[:10])}{' and more' * (len(strange) > 10)}. "
            "Their wings count only towards how often unfamiliar wings come back unknown."
        )
    # A model with the class "other" is meant to decline rare taxa, and has learned some of them.
    strangers = ~known | (collection.taxa == OTHER)
    return replace(
        evaluation, unfamiliar=_declined(collection.items[at].taxon for at in np.flatnonzero(strangers))
    )


def cross_validate(
    learner: Learner, *, folds: int = 5, seed: int = 0, progress: Progress = no_progress
) -> Evaluation:
    """Train and calibrate anew with each fold of specimens held out, then each device, then some taxa."""
    collection, taxa = learner.collection, learner.taxa
    fold_of = assign_folds(taxa, learner.groups, folds=folds, seed=seed)
    count = fold_of.max() + 1
    results: dict[int, Result] = {}
    known = np.zeros(len(taxa), bool)
    strangers: list[str] = []
    shuffled = np.random.default_rng(seed).permutation(np.unique(taxa))
    with progress("Cross-validating", 2 * count) as advance:
        for fold in range(count):
            train, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            if len(set(taxa[train])) < 2:
                raise BadInput("some fold leaves a single taxon to train on; add specimens, or raise --folds")
            fitted, _ = learner.fit_calibrated(train)
            verdicts, directions = learner.verdicts(fitted, test), learner.directions(fitted)
            known[test] = np.isin(taxa[test], taxa[train])
            for row, at in enumerate(test.tolist()):
                best = int(verdicts.probabilities[row].argmax())
                heat = heat_map(learner.evidence(directions, fitted, at), best, learner.poses[at])
                results[at] = _result(verdicts, row, learner.embeddings[at], collection.items[at], heat)
            advance(1)
            left_out = np.isin(taxa, shuffled[fold::count])
            if left_out.any() and len(set(taxa[~left_out])) > 1:
                fitted, _ = learner.fit_calibrated(np.flatnonzero(~left_out))
                strangers += learner.verdicts(fitted, np.flatnonzero(left_out)).taxon.tolist()
            advance(1)
    method = f"Cross-validated in {count} folds by specimen."
    evaluation = _summary(method, collection, [results[at] for at in range(len(taxa))], known)
    evaluation.warnings.extend(untestable_warning(learner))
    return replace(evaluation, unfamiliar=_declined(strangers), unseen_device=_unseen_devices(learner))


def doubts(collection: Collection[Any]) -> list[str]:
    """What about a collection would make any model on it look better than it is."""
    taxa, devices = collection.taxa, collection.devices
    warnings = []
    if collection.simulated:
        warnings.append("These wings are simulated. Their scores show only that the code works.")
    if not any(collection.groups):
        warnings.append(
            "No photo has a group, so each counts as its own specimen. If some specimens have several photos, "
            "the scores are too high; add a group column."
        )
    strength = association(taxa, devices)
    if strength is not None and strength >= _CONFOUNDED:
        alone = sum(len(set(devices[taxa == taxon])) == 1 for taxon in set(taxa))
        warnings.append(
            f"Taxon and device are confounded (Cramér's V {strength:.2f}; {alone} of {len(set(taxa))} taxa were "
            "photographed on one device only). A model can learn the camera instead of the wing; "
            "photograph every taxon on every device."
        )
    return warnings


def untestable_warning(learner: Learner) -> list[str]:
    names = ", ".join(learner.untestable)
    return (
        [f"These taxa have one specimen each, so they are learned but not scored: {names}."] if names else []
    )


def association(taxa: Array, devices: Array) -> float | None:
    """Cramér's V with Bergsma's correction: 0 when the device tells nothing of the taxon, 1 when it tells all."""
    given = devices != ""
    rows, columns = (np.unique(each[given], return_inverse=True)[1] for each in (taxa, devices))
    table = np.zeros((len(set(rows)), len(set(columns))))
    count = int(given.sum())
    if min(table.shape) < 2 or count <= max(table.shape):
        return None
    np.add.at(table, (rows, columns), 1)
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    free = np.array(table.shape) - 1
    corrected = max(0, phi_squared - free.prod() / (count - 1))
    return min(1.0, float(np.sqrt(corrected / (free - free**2 / (count - 1)).min())))


def _summary(method: str, collection: Collection[Any], results: list[Result], known: Array) -> Evaluation:
    taxa, groups, devices = collection.taxa, collection.groups, collection.devices
    best, confidence = (
        np.array([each.best_taxon for each in results]),
        np.array([each.confidence for each in results]),
    )

    def scores(chosen: Array) -> Scores:
        return score(taxa[chosen], best[chosen], groups[chosen], confidence[chosen])

    used = sorted(set(devices[known].tolist()) - {""})
    return Evaluation(
        method,
        collection,
        results,
        scored=np.flatnonzero(known),
        scores=scores(known) if known.any() else None,
        known=_declined(results[at].taxon for at in np.flatnonzero(known & (taxa != OTHER))),
        unfamiliar=Declined(0, 0),
        by_device={device: scores(known & (devices == device)) for device in used if len(used) > 1},
        warnings=doubts(collection),
    )


def _unseen_devices(learner: Learner) -> dict[str, Scores]:
    """Test on all of one device's photos of the taxa that other devices saw too, and train on the others'.

    Specimens that the tested device saw stay out of training. A taxon left with none cannot be scored.
    """
    taxa, devices, specimens = learner.taxa, learner.collection.devices, group_codes(learner.groups)
    names, counts = np.unique(devices[devices != ""], return_counts=True)
    found = {}
    for device in sorted(names[np.argsort(-counts, kind="stable")[:_MAX_UNSEEN_DEVICES]].tolist()):
        here = devices == device
        train = ~here & (devices != "") & np.isin(taxa, taxa[here]) & ~np.isin(specimens, specimens[here])
        test = np.flatnonzero(here & np.isin(taxa, taxa[train]))
        if len(set(taxa[train])) > 1:
            best = learner.verdicts(learner.fit(np.flatnonzero(train)), test).best_taxon
            found[device] = score(taxa[test], best, learner.groups[test])
    return found


def _result(verdicts: Verdicts, row: int, embedding: Array, wing: Wing, heat: Array) -> Result:
    picture = cv2.resize(prepared(wing), HEAT_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    answer = str(verdicts.taxon[row]), str(verdicts.best_taxon[row]), float(verdicts.confidence[row])
    return Result(*answer, embedding, picture, heat)


def _declined(answers: Iterable[str]) -> Declined:
    taxa = list(answers)
    return Declined(len(taxa), taxa.count(UNKNOWN))
