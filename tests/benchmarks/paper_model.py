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
from trapnet.core.wingbeat.graph import Graph, Tree
from trapnet.core.wingbeat.model import ModelInfo
from trapnet.core.wingbeat.simulator import simulate_flights

GENERA = ("Aedes", "Culex")
SEXES = ("female", "male")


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
    return PaperModel(network, trees, _model_file(network, trees))


def _model_file(network, trees):
    graph = Graph()
    op = graph.op
    scaler, dense = network
    scaled = op("Div", op("Sub", graph.input("spectrogram", 144), scaler.mean_), scaler.scale_)
    of_genus = op("Gather", graph.network(scaled, dense), [0, 0, 1, 1], axis=1)
    of_sex = [_boosted(graph, graph.input("mfcc", 144), trees[genus]) for genus in GENERA]
    info = ModelInfo(
        name="trap-paper",
        classes=tuple((genus, sex) for genus in GENERA for sex in SEXES),
        note="Trained on simulated flights, for benchmarks only.",
        simulated=True,
        # As in the paper, the likelier genus and sex are always named.
        certainty=Certainty(genus=0.5, sex=0.5),
    )
    return graph.file({"probabilities": op("Mul", of_genus, op("Concat", *of_sex, axis=1))}, info)


def _boosted(graph, source, booster):
    trees = [
        Tree(
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["left"],
            nodes["right"],
            nodes["value"][:, None],
        )
        for nodes in (predictor.nodes for (predictor,) in booster._predictors)
    ]
    logit = graph.op("Add", graph.trees(source, trees), booster._baseline_prediction)
    return graph.op("Sigmoid", graph.op("Mul", logit, [-1.0, 1.0]))
