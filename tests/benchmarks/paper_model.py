"""The trap paper's best model, trained on simulated flights."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.benchmarks.baselines.paper import PaperModel
from trapnet.core.wingbeat.answers import Certainty
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.graph import Graph, Tree
from trapnet.core.wingbeat.model import Model, ModelInfo
from trapnet.core.wingbeat.simulator import simulate_flights

GENERA = ("Aedes", "Culex")
CLASSES = tuple((genus, sex) for genus in GENERA for sex in ("female", "male"))
_MFCC = 144


def train(rng, count=4_000):
    """A dense network on the spectrogram for genus, then boosted trees on MFCC for sex within each genus."""
    flights = simulate_flights(count, rng, weights=[1, 1, 1, 1, 2, 2])
    features = extract(flights.waveforms)
    genera = np.char.partition(flights.taxon, " ")[:, 0]
    seed = int(rng.integers(2**31))
    network = make_pipeline(StandardScaler(), MLPClassifier((128, 64), max_iter=60, random_state=seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(features["spectrogram"], genera)
    trees = {
        genus: HistGradientBoostingClassifier(random_state=seed).fit(
            features["mfcc"][genera == genus], flights.sex[genera == genus]
        )
        for genus in GENERA
    }
    model = PaperModel(network, trees, _model_file(network, trees))
    best = Model(model.onnx).answer(features, flights.temperature_c).best
    same = [CLASSES[best[row]] == model.classify(flights.samples[row], RATE_HZ)[:2] for row in range(100)]
    assert np.mean(same) > 0.95, "both sides must run the same model"
    return model


def _model_file(network, trees):
    graph = Graph()
    op = graph.op
    scaler, dense = network
    scaled = op("Div", op("Sub", graph.input("spectrogram", 144), scaler.mean_), scaler.scale_)
    of_genus = graph.network(scaled, dense)
    inputs = op("Concat", graph.input("mfcc", _MFCC), op("Gather", of_genus, [1], axis=1), axis=1)
    either = [_by_genus(*pair) for pair in zip(*(_boosted(trees[genus]) for genus in GENERA), strict=True)]
    of_sex = op("Sigmoid", op("Mul", graph.trees(inputs, either), [-1.0, 1.0, -1.0, 1.0]))
    info = ModelInfo(
        name="trap-paper",
        classes=CLASSES,
        note="Trained on simulated flights, for benchmarks only.",
        simulated=True,
        # As in the paper, the likelier genus and sex are always named.
        certainty=Certainty(genus=0.5, sex=0.5),
    )
    return graph.file(
        {"probabilities": op("Mul", op("Gather", of_genus, [0, 0, 1, 1], axis=1), of_sex)}, info
    )


def _boosted(booster):
    """Its trees, each with a share of its starting value."""
    start = booster._baseline_prediction / len(booster._predictors)
    return [
        Tree(
            each["feature_idx"],
            each["num_threshold"],
            each["left"],
            each["right"],
            each["value"][:, None] + start,
        )
        for each in (predictor.nodes for (predictor,) in booster._predictors)
    ]


def _by_genus(first, second):
    """One tree whose root chooses, so that a flight meets only its own genus's trees, as it does in the script."""
    starts = (1, 1 + len(first.left))
    parts = [Tree([_MFCC], [0.5], starts[:1], starts[1:], [[0.0]])]
    for tree, start in zip((first, second), starts, strict=True):
        left, right = (np.where(side > 0, side + start, 0) for side in (tree.left, tree.right))
        parts.append(tree._replace(left=left, right=right))
    return Tree(*map(np.concatenate, zip(*parts, strict=True)))
