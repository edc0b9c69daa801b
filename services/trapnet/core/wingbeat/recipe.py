"""Our best recipe: extra trees and a dense network on the spectrum and measures, calibrated on held-out groups."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from trapnet.core.errors import TrapnetError
from trapnet.core.learning.splits import Indices, classes_in_one_group, group_splits
from trapnet.core.wingbeat.corpus import Classes, Corpus, allowed_classes
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.graph import Graph, Tree
from trapnet.core.wingbeat.inputs import F0_COLUMN, SPECTRUM_COLUMNS, Inputs, Warming, add_inputs
from trapnet.core.wingbeat.model import Model, ModelInfo

CALIBRATION_FOLDS = 3

#: Each flight is drawn this often with fresh distortions, within the limits on the total.
_DRAWS_PER_FLIGHT, _MIN_DRAWS, _MAX_DRAWS, _MAX_FOLD_DRAWS = 6, 1_200, 300_000, 60_000
#: Augmentation. A shift of 3% is what one degree does to a wingbeat.
_SHIFT_SD, _GAIN_SD_DB = 0.03, 1.0
#: Added to each learner's probabilities before they are multiplied, so that neither has a veto.
_DOUBT = 0.01
#: The powers to which the forest's and the network's probabilities are raised, until data says otherwise.
_USUAL_POWERS = np.array([0.7, 0.35])
#: On real recordings, flights held out from within their own run ask for powers twice too high.
_OWN_RUN_FLATTERY = np.log(2)
#: A fundamental this far from all that training saw is unfamiliar, in natural logarithms.
_F0_REACH = 0.1


class Trained(NamedTuple):
    """A fitted recipe, and its predictions for flights that were held out while it was calibrated."""

    classes: Classes
    #: Builds the model file, and checks it against the fitted estimators.
    export: Callable[[ModelInfo], bytes]
    held_out: Floats
    #: Classes that come from one group, whose held-out flights were therefore too easy.
    one_group: list[str]


@dataclass(frozen=True)
class _Learners:
    scaler: StandardScaler
    forest: ExtraTreesClassifier
    network: MLPClassifier

    def opinions(self, inputs: Floats) -> Floats:
        """(flights, classes, 2): each learner's log-probabilities."""
        both = [self.forest.predict_proba(inputs), self.network.predict_proba(self.scaler.transform(inputs))]
        return np.asarray(np.log(np.stack(both, axis=2) + _DOUBT), np.float32)


def fit(
    corpus: Corpus, classes: Classes, *, seed: int = 0, advance: Callable[[int], None] = lambda _: None
) -> Trained:
    """Fit flights that all hold a wingbeat. `advance` is called once for each fold, and once more."""
    rng = np.random.default_rng(seed)
    allowed = allowed_classes(classes, corpus.taxon, corpus.sex)
    warming = Warming.fit(corpus)
    inputs = Inputs(corpus, warming)
    usable = np.flatnonzero(allowed.any(axis=1))
    certain = np.flatnonzero(allowed.sum(axis=1) == 1)
    target = _resolve(inputs, allowed, certain, rng)

    names = np.array([f"{taxon} {sex}".strip() for taxon, sex in classes])
    one_group = classes_in_one_group(names[target[usable]], corpus.group[usable])
    groups = np.where(np.isin(names[target], one_group), "", corpus.group)
    # With and without the temperature, since a missing one deserves less confidence.
    opinions = np.full((2, len(corpus), len(classes), 2), np.nan, np.float32)
    strangeness = np.zeros(len(corpus), np.float32)
    folds, fits = [], []
    for train, test in group_splits(target[usable], groups[usable], folds=CALIBRATION_FOLDS, seed=seed):
        train, test = usable[train], usable[test]
        # Groups that mix classes can take a whole class out of a fold.
        if len(np.unique(target[train])) == len(classes):
            folds.append(test)
            fits.append(_prepared_fit(inputs, train, target, _MAX_FOLD_DRAWS, rng))
        strangeness[test] = _distance(inputs.of(test), _prototypes(inputs.of(train), seed))
    fits.append(_prepared_fit(inputs, usable, target, _MAX_DRAWS, rng))
    *of_folds, learners = _fit_together(fits, advance)
    for test, own in zip(folds, of_folds, strict=True):
        opinions[0, test] = own.opinions(inputs.of(test))
        opinions[1, test] = own.opinions(inputs.of(test, temperature=False))
    scored = certain[~np.isnan(opinions[0, certain, 0, 0])]
    powers = [_calibrate(each[scored], target[scored], cautious=bool(one_group)) for each in opinions]

    seen = inputs.of(usable)
    familiar = _Familiar(
        _prototypes(seen, seed),
        1.15 * float(np.quantile(strangeness[usable], 0.99)) + 1e-3,
        np.concatenate([_spread(seen[target[usable] == one, F0_COLUMN]) for one in range(len(classes))]),
    )
    sample = rng.permutation(usable)[:500]

    def export(info: ModelInfo) -> bytes:
        data = _model_file(learners, powers, familiar, inputs, info)
        some = corpus.take(sample)
        for blind in (False, True):
            temperature_c = some.temperature_c + np.float32(np.nan if blind else 0)
            logits = learners.opinions(inputs.of(sample, temperature=not blind)) @ np.stack(powers, axis=1)
            missing = (np.isnan(temperature_c) & (warming is not None))[:, None]
            expected = softmax(np.where(missing, logits[..., 1], logits[..., 0]), axis=1)
            error = np.abs(Model(data).answer(some.features, temperature_c).probabilities - expected).max()
            if not error < 0.02:
                raise TrapnetError(
                    f"the ONNX export differs from the fitted model by {error:.3f}; please report this"
                )
        return data

    return Trained(classes, export, softmax(opinions[0] @ powers[0], axis=1).astype(np.float32), one_group)


def _resolve(
    inputs: Inputs, allowed: NDArray[np.bool_], certain: Indices, rng: np.random.Generator
) -> Indices:
    """A class for each flight. One with a partial label gets the likeliest class that the label allows."""
    target: Indices = allowed.argmax(axis=1)
    if len(partial := np.flatnonzero(allowed.sum(axis=1) > 1)):
        drawn = _balanced_draw(certain, target, min(max(2 * len(certain), _MIN_DRAWS), _MAX_FOLD_DRAWS), rng)
        forest = _forest(len(drawn), rng).fit(inputs.of(drawn), target[drawn])
        target[partial] = ((forest.predict_proba(inputs.of(partial)) + 1e-6) * allowed[partial]).argmax(
            axis=1
        )
    return target


def _balanced_draw(rows: Indices, target: Indices, total: int, rng: np.random.Generator) -> Indices:
    """As many of each class, so that how many were collected says nothing of how many are flying."""
    present = np.unique(target[rows])
    each = max(total // len(present), 20)
    return np.concatenate([np.resize(rng.permutation(rows[target[rows] == one]), each) for one in present])


def _forest(draws: int, rng: np.random.Generator) -> ExtraTreesClassifier:
    # The limits keep the model file near 10 MB, and its training to a minute, however large the corpus.
    large = (
        {"max_leaf_nodes": 1_000, "bootstrap": True, "max_samples": min(draws, 40_000)}
        if draws > 6_000
        else {}
    )
    return ExtraTreesClassifier(100, min_samples_leaf=3, random_state=int(rng.integers(2**31)), **large)


def _prepared_fit(
    inputs: Inputs, rows: Indices, target: Indices, most: int, rng: np.random.Generator
) -> Callable[[], _Learners]:
    """All that is random is drawn now, so the result does not depend on when the fit runs."""
    drawn = _balanced_draw(rows, target, min(max(_DRAWS_PER_FLIGHT * len(rows), _MIN_DRAWS), most), rng)
    shift, gain_db = rng.normal(0, _SHIFT_SD, len(drawn)), rng.normal(0, _GAIN_SD_DB, len(drawn))
    forest = _forest(len(drawn), rng)
    network = MLPClassifier(
        (256, 128) if len(rows) > 5_000 else (64,),
        alpha=float(np.clip(200 / len(rows), 1e-3, 1)),
        max_iter=int(np.clip(400_000 // len(drawn), 12, 40)),
        random_state=int(rng.integers(2**31)),
    )

    def fit() -> _Learners:
        examples = inputs.of(drawn, shift=shift, gain_db=gain_db)
        forest.fit(examples, target[drawn])
        scaler = StandardScaler().fit(examples)
        network.fit(scaler.transform(examples, copy=False), target[drawn])
        return _Learners(scaler, forest, network)

    return fit


def _fit_together(fits: list[Callable[[], _Learners]], advance: Callable[[int], None]) -> list[_Learners]:
    """A core for each fit does far more than all the cores on each small product. The last is the longest."""
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        running = [pool.submit(fit) for fit in reversed(fits)]
        for _ in as_completed(running):
            advance(1)
    return [each.result() for each in reversed(running)]


def _calibrate(opinions: Floats, target: Indices, *, cautious: bool) -> NDArray[np.float64]:
    """The powers that make held-out probabilities truest, with every class weighing the same."""
    if not len(target):
        return _USUAL_POWERS
    weights = 1 / np.bincount(target)[target]
    rows = np.arange(len(target))

    def loss(change: NDArray[np.float64]) -> float:
        log_p = log_softmax(opinions @ (_USUAL_POWERS * np.exp(change)), axis=1)[rows, target]
        # Few flights can say how sure to be, but hardly which learner is the better.
        prior = (0.5 * change.mean() ** 2 + 30 * np.ptp(change) ** 2) / len(target)
        return float(prior - np.average(log_p, weights=weights))

    change = minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-3, 1.5)] * 2).x
    if cautious:
        change = np.minimum(change, 1) - _OWN_RUN_FLATTERY
    return np.asarray(_USUAL_POWERS * np.exp(change))


class _Familiar(NamedTuple):
    """What training saw: typical spectra, how far from them is too far, and its fundamentals."""

    prototypes: Floats
    reach_db: float
    log_f0: NDArray[np.floating]


def _shape(inputs: Floats) -> Floats:
    spectrum = inputs[:, SPECTRUM_COLUMNS]
    return np.asarray(spectrum - spectrum.mean(axis=1, keepdims=True))


def _prototypes(inputs: Floats, seed: int) -> Floats:
    clusters = MiniBatchKMeans(
        int(np.clip(len(inputs) // 6, 1, 64)), n_init=1, max_iter=10, random_state=seed
    )
    return np.asarray(clusters.fit(_shape(inputs[:: len(inputs) // 20_000 + 1])).cluster_centers_)


def _distance(inputs: Floats, prototypes: Floats) -> Floats:
    shape = _shape(inputs)
    squares = (shape**2).sum(axis=1) + ((prototypes**2).sum(axis=1) - 2 * shape @ prototypes.T).min(axis=1)
    return np.asarray(np.sqrt(np.abs(squares)))


def _spread(log_f0: Floats) -> NDArray[np.floating]:
    """Fundamentals that stand for a class, leaving out the rare ones that are likelier to be errors."""
    return np.unique(np.quantile(log_f0, np.linspace(0.005, 0.995, 100), method="nearest").round(2))


def _model_file(
    learners: _Learners,
    powers: list[NDArray[np.float64]],
    familiar: _Familiar,
    inputs: Inputs,
    info: ModelInfo,
) -> bytes:
    graph = Graph()
    op = graph.op
    # With no temperature there is no shift: a column of zeros.
    shift = op("Mul", graph.input("quality"), 0.0)
    power: Any = powers[0][None]
    if inputs.warming:
        shift, missing = inputs.warming.add_shift(graph)
        power = op("Where", missing, powers[1], powers[0])
    columns = add_inputs(graph, shift, inputs.usual)

    trees = [estimator.tree_ for estimator in learners.forest.estimators_]
    votes = [
        Tree(t.feature, t.threshold, t.children_left, t.children_right, t.value[:, 0] / len(trees))
        for t in trees
    ]
    scaled = op("Div", op("Sub", columns, learners.scaler.mean_), learners.scaler.scale_)
    logits = [
        op("Mul", op("Log", op("Add", opinion, _DOUBT)), op("Gather", power, [index], axis=1))
        for index, opinion in enumerate(
            [graph.trees(columns, votes), graph.network(scaled, learners.network)]
        )
    ]

    spectrum = op("Slice", columns, [SPECTRUM_COLUMNS.start], [SPECTRUM_COLUMNS.stop], [1])
    shape = op("Sub", spectrum, op("ReduceMean", spectrum, axes=[1]))
    to_each = op("Gemm", shape, -2 * familiar.prototypes.T, (familiar.prototypes**2).sum(axis=1))
    squares = op("Add", op("ReduceSumSquare", shape, axes=[1]), op("ReduceMin", to_each, axes=[1]))
    f0_gaps = op("Abs", op("Sub", op("Gather", columns, [F0_COLUMN], axis=1), np.unique(familiar.log_f0)))
    novelty = op(
        "Max",
        op("Div", op("Sqrt", op("Abs", squares)), familiar.reach_db),
        op("Div", op("ReduceMin", f0_gaps, axes=[1]), _F0_REACH),
    )
    return graph.file({"probabilities": op("Softmax", op("Add", *logits), axis=1), "novelty": novelty}, info)
