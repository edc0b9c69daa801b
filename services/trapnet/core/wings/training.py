"""Trains a wing model in minutes on a CPU: a frozen network, and a discriminant on what it sees where."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import cv2
import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.learning.onnx_file import open_session
from trapnet.core.learning.scores import Scores, score
from trapnet.core.learning.splits import classes_in_one_group, group_splits
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.wings import alignment, efficientnet, pretrained, views
from trapnet.core.wings.collection import Collection, Progress, in_parallel, load_collection, no_progress
from trapnet.core.wings.discriminant import fit_discriminant
from trapnet.core.wings.efficientnet import Weights
from trapnet.core.wings.graph import Graph
from trapnet.core.wings.judge import Array, Familiar, Judge, Trial, Verdicts, choose_references, quantised
from trapnet.core.wings.model import INPUT, ModelInfo, headline, model_file, reference_wing
from trapnet.core.wings.prepare import HEIGHT, WIDTH, Wing, prepared

#: The discriminant's time grows with the cube of its rows, so larger collections get fewer views each.
MAX_PHOTOS = 6_000
MAX_TAXA = 300

_MAX_VIEWS, _VIEW_BUDGET = 9, 4_500
#: The middle stages, which see veins and scales, and how many pixels a cell of each spans.
_STAGES = {2: 8, 3: 16, 4: 16, 5: 32}
_GRID, _EMBEDDING_GRID = (8, 16), (2, 4)
_CELLS = _GRID[0] * _GRID[1]
_POOLING_PX = 10


@dataclass(frozen=True)
class Fitted:
    """A discriminant on some `rows` of features. `references` are the photos that its judge compares with."""

    rows: Array
    weights: Array
    bias: Array
    judge: Judge
    references: Array


def load_references(entries: Sequence[Entry], progress: Progress = no_progress) -> Collection[Wing]:
    """Cut out a collection, after refusing one that is too large to train on in this way."""
    if len(entries) > MAX_PHOTOS:
        raise BadInput(
            f"there are {len(entries):,} photos and the limit is {MAX_PHOTOS:,}; "
            "list fewer, or use `trapnet wings finetune`, which suits large collections"
        )
    if len({entry.taxon for entry in entries}) > MAX_TAXA:
        raise BadInput(f"there are more than {MAX_TAXA} taxa; check that the taxon column holds taxa")
    return load_collection(entries, lambda wing: wing, progress)


class Learner:
    """Runs the network over a collection once. Models on any part of it then take a second or so each."""

    def __init__(
        self,
        collection: Collection[Wing],
        backbone: Weights,
        *,
        seed: int = 0,
        progress: Progress = no_progress,
    ) -> None:
        self.collection, self.taxa, self.groups = collection, collection.taxa, collection.groups
        self.untestable = classes_in_one_group(self.taxa, self.groups)
        if len(set(self.taxa)) - len(self.untestable) < 2:
            raise BadInput(
                "a model needs two taxa or more that each have two specimens or more (ten each is a good start); "
                "add photos, and check the taxon and group columns"
            )
        self._backbone, self._seed = backbone, seed
        wings = collection.items
        self._views = int(np.clip(_VIEW_BUDGET // len(wings), 1, _MAX_VIEWS))
        sample = np.random.default_rng(seed).permutation(len(wings))[: alignment.TEMPLATE_WINGS]
        self._template = alignment.learn_template([views.transmitted(wings[index]) for index in sample])
        self.poses: list[alignment.Pose] = []
        self._features = self._extract(progress)

        # Every channel counts alike within its stage, and so does every stage.
        plain = self._features[:: self._views]
        self._mean = plain.mean(axis=0, dtype=np.float32)
        variance = np.array([(plain[:, cell] - self._mean[cell]).var(axis=0) for cell in range(_CELLS)]).mean(
            axis=0
        )
        widths = np.repeat(self._channels, self._channels)
        self._scale = (1 / np.sqrt((variance + 1e-6) * widths * _CELLS * len(_STAGES))).astype(np.float32)
        self._gram = np.zeros((len(self._features),) * 2, np.float32)
        for cells in np.split(np.arange(_CELLS), _GRID[1]):
            block = self._standard(slice(None), slice(cells[0], cells[-1] + 1)).reshape(len(self._gram), -1)
            self._gram += block @ block.T
        self.embeddings = np.array(
            [(_coarse_pooling() @ self.features(at)).ravel() for at in range(len(wings))]
        )

    def fit(self, train: Array) -> Fitted:
        """A model that is not yet calibrated."""
        names, classes = np.unique(self.taxa[train], return_inverse=True)
        rows = (train[:, None] * self._views + np.arange(self._views)).ravel()
        gram = self._gram[np.ix_(rows, rows)].astype(float)
        found = fit_discriminant(gram, np.repeat(classes, self._views), len(train))
        kept = choose_references(classes)
        familiar = Familiar(
            found.centres, found.metric, quantised(self.embeddings[train[kept]]), classes[kept]
        )
        return Fitted(rows, found.weights, found.bias, Judge(tuple(names.tolist()), familiar), train[kept])

    def scores(self, fitted: Fitted, test: Array) -> Array:
        result: Array = self._gram[np.ix_(test * self._views, fitted.rows)] @ fitted.weights + fitted.bias
        return result

    def verdicts(self, fitted: Fitted, test: Array) -> Verdicts:
        return fitted.judge(self.scores(fitted, test), self.embeddings[test])

    def fit_calibrated(self, train: Array) -> tuple[Fitted, Scores | None]:
        """A model calibrated by cross-validation within `train`, and its scores there."""
        fitted, folds = self.fit(train), list(self._folds(train))
        if not folds:
            return fitted, None
        trials = [
            Trial(
                self.scores(inner, test),
                np.searchsorted(inner.judge.classes, self.taxa[test]),
                self.verdicts(inner, test).strangeness,
            )
            for inner, test in folds
        ]
        judge = fitted.judge.calibrated(trials)
        held_out = [
            Judge(inner.judge.classes, None, judge.slope)(trial.scores, self.embeddings[test])
            for (inner, test), trial in zip(folds, trials, strict=True)
        ]
        tested = np.concatenate([test for _, test in folds])
        best = np.concatenate([each.best_taxon for each in held_out])
        confidence = np.concatenate([each.confidence for each in held_out])
        scores = score(self.taxa[tested], best, self.groups[tested], confidence, seed=self._seed)
        return replace(fitted, judge=judge), scores

    def features(self, photo: int) -> Array:
        """Cells × channels, averaged over the views that identification uses."""
        return self._standard(photo * self._views, slice(None))

    def directions(self, fitted: Fitted) -> Array:
        """Cells × channels × classes: what each feature adds to each score."""
        weights = fitted.weights.astype(np.float32)
        return np.stack([self._standard(fitted.rows, cell).T @ weights for cell in range(_CELLS)])

    def model_file(self, fitted: Fitted, info: ModelInfo) -> bytes:
        graph = Graph()
        op = graph.op
        features = op("Mul", op("Sub", self._pooled(graph), self._mean), self._scale)
        evidence = op("MatMul", op("Transpose", features, perm=[1, 0, 2]), self.directions(fitted))
        evidence = op("Transpose", op("Add", evidence, fitted.bias / _CELLS), perm=[1, 2, 0])
        outputs = {
            "evidence": op("Reshape", evidence, [0, 0, *_GRID]),
            "embedding": op("Flatten", op("MatMul", _coarse_pooling(), features)),
        }
        entries, wings = self.collection.entries, self.collection.items
        references = [reference_wing(entries[at].path.name, prepared(wings[at])) for at in fitted.references]
        return model_file(
            graph.model(INPUT, outputs), info, fitted.judge, references, template=self._template
        )

    def evidence(self, directions: Array, fitted: Fitted, photo: int) -> Array:
        """Classes × rows × columns, as the model file would give it."""
        by_cell = (self.features(photo)[:, None] @ directions)[:, 0] + fitted.bias / _CELLS
        result: Array = by_cell.T.reshape(-1, *_GRID)
        return result

    def _folds(self, photos: Array) -> Iterator[tuple[Fitted, Array]]:
        taxa, groups = self.taxa[photos], self.groups[photos]
        if len(classes_in_one_group(taxa, groups)) == len(set(taxa)):
            return
        for train, test in group_splits(taxa, groups, seed=self._seed):
            known = test[np.isin(taxa[test], taxa[train])]
            if len(known) and len(set(taxa[train])) > 1:
                yield self.fit(photos[train]), photos[known]

    def _standard(self, rows: Array | slice | int, cells: slice | int) -> Array:
        result: Array = (self._features[rows, cells] - self._mean[cells]) * self._scale
        return result

    @property
    def _channels(self) -> list[int]:
        return [len(self._backbone[f"features.{stage + 1}.0.block.3.1.bias"]) for stage in _STAGES]

    def _pooled(self, graph: Graph) -> str:
        """Views × cells × channels."""
        op = graph.op
        pictures = op("Div", op("Sub", "views", pretrained.MEAN), pretrained.SD)
        maps = list(islice(efficientnet.stages(graph, pictures, self._backbone), max(_STAGES) + 1))
        pooled = []
        for stage, cell_px in _STAGES.items():
            down = _pooling(HEIGHT // cell_px, _GRID[0], _POOLING_PX / cell_px)
            across = _pooling(WIDTH // cell_px, _GRID[1], _POOLING_PX / cell_px)
            pooled.append(op("MatMul", down, op("MatMul", maps[stage], across.T)))
        return op("Transpose", op("Reshape", op("Concat", *pooled, axis=1), [0, 0, -1]), perm=[0, 2, 1])

    def _extract(self, progress: Progress) -> Array:
        """For each photo in turn, a row for its fixed views together and one for each random view."""
        graph = Graph()
        session = open_session(graph.model(INPUT, {"features": self._pooled(graph)}).SerializeToString())

        def run(picture: Array) -> Array:
            result: Array = session.run(None, {"views": picture[None, None]})[0][0]
            return result

        def extract(index: int) -> tuple[alignment.Pose, list[Array]]:
            wing, random = self.collection.items[index], np.random.default_rng([self._seed, index])
            picture = views.transmitted(wing)
            pose = alignment.find_pose(picture, self._template)
            fixed = np.mean([run(view) for view in views.aligned_views(picture, pose)], axis=0)
            return pose, [
                fixed,
                *(run(views.random_aligned_view(wing, pose, random)) for _ in range(self._views - 1)),
            ]

        count = len(self.collection.items)
        features = np.empty((count, self._views, _CELLS, sum(self._channels)), np.float16)
        with progress("Measuring wings", count) as advance:
            for index, (pose, rows) in enumerate(in_parallel(extract, range(count))):
                self.poses.append(pose)
                features[index] = rows
                advance(1)
        return features.reshape(-1, *features.shape[2:])


def train(learner: Learner, name: str) -> tuple[bytes, Scores]:
    """The model file for the learner's whole collection, and its cross-validated scores."""
    fitted, scores = learner.fit_calibrated(np.arange(len(learner.taxa)))
    if scores is None:
        raise BadInput("no specimen can be held out to calibrate the model; add specimens of each taxon")
    note = (
        f"Trained on {len(learner.taxa):,} reference photos with a frozen EfficientNet-B0. "
        "Scores are cross-validated by specimen."
    )
    info = ModelInfo(name, fitted.judge.classes, headline(scores), note, learner.collection.simulated)
    return learner.model_file(fitted, info), scores


def _pooling(cells: int, pooled: int, blur_cells: float) -> Array:
    """The matrix that blurs a row of `cells` and resamples it to `pooled`."""
    blur = np.exp(-0.5 * (np.subtract.outer(np.arange(cells), np.arange(cells)) / blur_cells) ** 2)
    blur /= blur.sum(axis=1, keepdims=True)
    return cv2.resize(blur.astype(np.float32), (cells, pooled), interpolation=cv2.INTER_AREA)


def _coarse_pooling() -> Array:
    return np.kron(
        *(_pooling(cells, pooled, 0.5) for cells, pooled in zip(_GRID, _EMBEDDING_GRID, strict=True))
    )
