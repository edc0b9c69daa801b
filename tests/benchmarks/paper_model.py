"""The trap paper's best model, trained on simulated flights, and the plain script that is our baseline."""

import warnings
from dataclasses import dataclass

import librosa
import numpy as np
import scipy.signal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from trapnet.core.wingbeat.answers import Certainty
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.graph import Graph, Tree
from trapnet.core.wingbeat.model import ModelInfo
from trapnet.core.wingbeat.simulator import simulate_flights

GENERA = ("Aedes", "Culex")
SEXES = ("female", "male")
# Made once, as a careful script would.
_MEL_FILTERS = librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=16)


def plain_features(samples):
    """The paper's five features by SciPy and librosa, for one int16 frame or a matrix of them."""
    frames = samples.astype(np.float32) / 32_768
    frames -= frames.mean(axis=-1, keepdims=True)
    frequencies_hz, psd = scipy.signal.welch(frames, RATE_HZ, nperseg=512)
    psd_db = 10 * np.log10(psd + 1e-20)
    band = (frequencies_hz >= 300) & (frequencies_hz <= 900)
    power = np.abs(librosa.stft(frames, n_fft=512, hop_length=64, center=False)) ** 2
    spectrogram = librosa.power_to_db(_MEL_FILTERS @ power, top_db=None)
    mfcc = librosa.feature.mfcc(S=spectrogram, n_mfcc=16)
    flat = (*frames.shape[:-1], 144)
    return {
        "psd_db": psd_db,
        "f0_hz": frequencies_hz[band][psd_db[..., band].argmax(axis=-1)],
        "f0_power_db": psd_db[..., band].max(axis=-1),
        "spectrogram": spectrogram.swapaxes(-1, -2).reshape(flat),
        "mfcc": mfcc.swapaxes(-1, -2).reshape(flat),
    }


@dataclass(frozen=True)
class PaperModel:
    """It can be pickled, to reach the baseline's processes."""

    genus: Pipeline
    sex: dict[str, HistGradientBoostingClassifier]
    #: The same model as one of our model files.
    onnx: bytes

    def classify_frame(self, samples):
        """The baseline: (genus, sex, f0_hz) for one frame of 1,024 int16 samples."""
        features = plain_features(samples)
        genus = str(self.genus.predict(features["spectrogram"][None])[0])
        return genus, str(self.sex[genus].predict(features["mfcc"][None])[0]), float(features["f0_hz"])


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
