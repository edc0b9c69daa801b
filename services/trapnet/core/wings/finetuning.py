"""The paper's recipe: fine-tunes all of EfficientNet-B0, holding one fold out. Needs the torch extra."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.learning.scores import Scores, score
from trapnet.core.learning.splits import assign_folds
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.surveillance.taxa import UNKNOWN
from trapnet.core.wings import pretrained, published, views
from trapnet.core.wings.collection import Collection, Progress, in_parallel, load_collection, no_progress
from trapnet.core.wings.efficientnet import Weights
from trapnet.core.wings.judge import OTHER, Array, Familiar, Judge, Trial, choose_references, quantised
from trapnet.core.wings.model import ModelInfo, WingModel, headline, model_file, reference_wing
from trapnet.core.wings.prepare import Wing, prepared

_LEARNING_RATE, _LABEL_SMOOTHING, _WARM_UP_SHARE = 5e-4, 0.1, 6 / 32
#: The stem and four of the seven stages.
_FIRST_HALF = 5


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's. `folds` is ignored for a manifest that has a `fold` column."""

    epochs: int = 32
    batch_size: int = 32
    #: Leave the first half of the layers as they are, as the paper does for its smaller collections.
    freeze_half: bool = False
    min_photos: int = 80
    folds: int = 6
    fold: int = 0
    seed: int = 0


def load_for_finetuning(
    entries: Sequence[Entry], schedule: Schedule, progress: Progress = no_progress
) -> Collection[Wing]:
    """Cut out the photos, with rare taxa renamed "other" and a `fold` for each."""
    entries = plan(entries, schedule)
    # The paper's preparation never reads `clarity`, which would nearly double a large collection's memory.
    return load_collection(entries, lambda wing: replace(wing, clarity=wing.rgb), progress)


def plan(entries: Sequence[Entry], schedule: Schedule) -> list[Entry]:
    """The entries to use, each with its class as its taxon and its fold in `extra`."""
    entries = published.named(entries)
    if any(entry.extra.get("fold") for entry in entries):
        # The paper's index marks the photos that it left out with -1.
        folds = [_fold(entry) for entry in entries]
        _refuse_straddling(entries, folds)
    else:
        taxa, groups = [entry.taxon for entry in entries], [entry.group for entry in entries]
        folds = assign_folds(taxa, groups, folds=schedule.folds, seed=schedule.seed).tolist()
    if schedule.fold not in folds:
        raise BadInput(f"no photo is in fold {schedule.fold}; choose --fold from {sorted(set(folds) - {-1})}")
    counts = Counter(entry.taxon for entry in entries if entry.taxon not in ("", UNKNOWN))
    rare = {taxon for taxon, count in counts.items() if count < schedule.min_photos}
    if len({OTHER if taxon in rare else taxon for taxon in counts}) < 2 and counts:
        raise BadInput(
            f"fewer than two classes are left once taxa with under {schedule.min_photos} photos become 'other'; "
            "lower --min-photos, or use `trapnet wings train`, which suits small collections"
        )
    return [
        replace(
            entry,
            taxon=OTHER if entry.taxon in rare else entry.taxon,
            extra={**entry.extra, "fold": str(fold)},
        )
        for entry, fold in zip(entries, folds, strict=True)
        if fold >= 0
    ]


def finetune(
    collection: Collection[Wing],
    backbone: Weights,
    name: str,
    schedule: Schedule,
    on_epoch: Callable[[int, float], None] = lambda _epoch, _loss: None,
) -> tuple[bytes, Scores]:
    """The model file and its scores on the held-out fold. `on_epoch` is told each epoch and its loss."""
    taxa, wings = collection.taxa, collection.items
    held_out = np.array([_fold(entry) == schedule.fold for entry in collection.entries])
    names, classes = np.unique(taxa[~held_out], return_inverse=True)
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out & np.isin(taxa, names))
    if len(names) < 2 or not len(test):
        raise BadInput(
            f"holding out fold {schedule.fold} leaves too little to learn or to score; add specimens"
        )
    trained = _train([wings[at] for at in train], classes, backbone, schedule, on_epoch)
    network = published.as_onnx(trained, mean=pretrained.MEAN, sd=pretrained.SD)

    info = ModelInfo(name, tuple(names.tolist()), simulated=collection.simulated)
    bare = WingModel(model_file(network, info, Judge(info.classes, None)))

    def read(photos: Array) -> tuple[Array, Array]:
        readings = list(in_parallel(bare.read, (wings[at] for at in photos)))
        return np.array([each.scores for each in readings]), np.array([each.embedding for each in readings])

    kept = choose_references(classes)
    scores, embeddings = read(train[kept])
    centres = np.array(
        [scores[classes[kept] == each].mean(axis=0, dtype=float) for each in range(len(names))]
    )
    metric = np.eye(len(names)) - 1 / len(names)
    familiar = Familiar(centres, metric, quantised(embeddings), classes[kept])
    scores, embeddings = read(test)
    trial = Trial(scores, np.searchsorted(names, taxa[test]), familiar.compare(scores, embeddings)[0])
    judge = Judge(info.classes, familiar).calibrated([trial])
    verdicts = judge(scores, embeddings)
    result = score(
        taxa[test], verdicts.best_taxon, collection.groups[test], verdicts.confidence, seed=schedule.seed
    )
    note = (
        f"EfficientNet-B0 fine-tuned on {len(train):,} photos for {schedule.epochs} epochs. "
        f"Scores are on fold {schedule.fold}, which also calibrated its confidence."
    )
    references = [reference_wing(collection.entries[at].path.name, prepared(wings[at])) for at in train[kept]]
    return model_file(network, replace(info, scores=headline(result), note=note), judge, references), result


def _train(
    wings: Sequence[Wing],
    classes: Array,
    backbone: Weights,
    schedule: Schedule,
    on_epoch: Callable[[int, float], None],
) -> Any:
    import torch

    torch.manual_seed(schedule.seed)
    random = np.random.default_rng(schedule.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = published.paper_network(int(classes.max()) + 1)
    network.load_state_dict(
        network.state_dict() | {key: torch.tensor(value) for key, value in backbone.items()}
    )
    network.to(device, memory_format=torch.channels_last).train()
    if schedule.freeze_half:
        network.features[:_FIRST_HALF].requires_grad_(False).eval()
    steps = math.ceil(len(wings) / schedule.batch_size)
    optimiser = torch.optim.AdamW(network.parameters(), lr=_LEARNING_RATE)
    rate = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step / (steps * schedule.epochs)))
    chances = 1 / np.bincount(classes)[classes]
    for epoch in range(schedule.epochs):
        total = 0.0
        for batch in random.choice(len(wings), (steps, schedule.batch_size), p=chances / chances.sum()):
            pictures = np.array(
                [views.random_published_view(wings[at].rgb, wings[at].mask, random) for at in batch]
            )
            inputs = torch.from_numpy((pictures[:, None] - pretrained.MEAN) / pretrained.SD)
            logits = network(inputs.to(device, memory_format=torch.channels_last))
            targets = torch.from_numpy(classes[batch]).to(device)
            loss = torch.nn.functional.cross_entropy(logits, targets, label_smoothing=_LABEL_SMOOTHING)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            rate.step()
            total += loss.item()
        on_epoch(epoch + 1, total / steps)
    return network.eval()


def _rate(done: float) -> float:
    """A linear warm-up from a tenth, then a cosine down to nothing."""
    if done < _WARM_UP_SHARE:
        return 0.1 + 0.9 * done / _WARM_UP_SHARE
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))


def _fold(entry: Entry) -> int:
    text = entry.extra.get("fold", "")
    try:
        return int(text)
    except ValueError:
        raise BadInput(
            f"the fold of {entry.path} is {text[:20]!r}; give a whole number, or -1 to leave it out"
        ) from None


def _refuse_straddling(entries: Sequence[Entry], folds: Sequence[int]) -> None:
    seen: dict[str, int] = {}
    for entry, fold in zip(entries, folds, strict=True):
        if entry.group and fold >= 0 and seen.setdefault(entry.group, fold) != fold:
            raise BadInput(
                f"the specimen {entry.group} lies in folds {seen[entry.group]} and {fold}, which would flatter "
                "the score; put it in one, or drop the fold column"
            )
