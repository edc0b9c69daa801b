"""The lidar paper's Gaussian Bayes classifier on the fundamental, and the starter model from its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapnet.core.surveillance.taxa import OTHER_INSECT
from trapnet.core.wingbeat.answers import Certainty
from trapnet.core.wingbeat.corpus import Classes, Corpus, allowed_classes
from trapnet.core.wingbeat.fundamental import MAX_F0_HZ, MIN_F0_HZ
from trapnet.core.wingbeat.graph import Graph
from trapnet.core.wingbeat.model import ModelInfo
from trapnet.core.wingbeat.published import LIDAR_TABLE, REFERENCE_C, Bell, warming

FEATURES = ("f0_hz", "f0_uncertainty_hz")

#: The share of flights that are expected to fit no class.
_OTHER_PRIOR = 0.02
#: The starter's calibration. Other colonies spread wider than the published ones, and a few flights of each
#: genus lie squarely among the other's. Both were chosen on half of 6,000 Aedes and Culex females.
_WIDENING, _MIX_UP = 1.2, 0.04
#: Measured on the other half.
_STARTER_SCORES = {
    "data": "3,000 female Aedes aegypti and Culex quinquefasciatus at 24 and 34 °C, with the temperature given",
    "classes": ["Aedes", "Culex", OTHER_INSECT],
    "confusion": [[1188, 318, 17], [224, 1226, 27], [0, 0, 0]],
    "answers": {
        "Aedes": {"Aedes": 581, "Culex": 100, "mosquito": 824, OTHER_INSECT: 17, "unknown": 1},
        "Culex": {"Aedes": 17, "Culex": 688, "mosquito": 738, OTHER_INSECT: 23, "unknown": 11},
    },
}


@dataclass(frozen=True)
class Climate:
    """What a model knows of temperature."""

    #: Where the rise of frequency with temperature has been seen to hold.
    known_c: tuple[float, float]
    #: The mean and SD that stand in for a missing reading.
    usual_c: float
    usual_sd_c: float


class Table(NamedTuple):
    """The paper's first table, fitted to a corpus. With a climate, frequencies are brought to 18 °C."""

    bells: list[Bell]
    counts: list[int]
    climate: Climate | None

    @property
    def classes(self) -> Classes:
        return tuple(dict.fromkeys([*((bell.taxon, bell.sex) for bell in self.bells), (OTHER_INSECT, "")]))

    @property
    def standard_errors_hz(self) -> list[float]:
        return [bell.sd_hz / count**0.5 for bell, count in zip(self.bells, self.counts, strict=True)]

    def export(self, info: ModelInfo) -> bytes:
        """The model file, with equal priors."""
        owners = [(bell.taxon, bell.sex) for bell in self.bells] + [(OTHER_INSECT, "")]
        membership = np.array([[owner == one for one in info.classes] for owner in owners], float)
        return _model_file(self.bells, np.ones(len(self.bells)), membership, self.climate, info)


def fit(corpus: Corpus, classes: Classes) -> Table:
    """Inverse-variance weighted means and their SDs, from the flights whose labels name one class."""
    allowed = allowed_classes(classes, corpus.taxon, corpus.sex)
    # Only quiet frames have no fundamental. Giving them all the same one leaves nothing to learn from them.
    f0_hz = np.nan_to_num(corpus.features["f0_hz"].astype(float), nan=MIN_F0_HZ)
    weights = np.nan_to_num(corpus.features["f0_uncertainty_hz"].astype(float), nan=MIN_F0_HZ) ** -2
    readings = corpus.temperature_c[~np.isnan(corpus.temperature_c)].astype(float)
    climate = None
    if len(readings) >= len(corpus) / 2:
        climate = Climate((readings.min(), readings.max()), readings.mean(), max(readings.std(), 2.0))
        f0_hz /= warming(np.nan_to_num(corpus.temperature_c.astype(float), nan=climate.usual_c))

    bells, counts = [], []
    for (taxon, sex), members in zip(
        classes, (allowed & (allowed.sum(axis=1, keepdims=True) == 1)).T, strict=True
    ):
        mean_hz = float(np.average(f0_hz[members], weights=weights[members]))
        sd_hz = float(np.sqrt(np.sum((f0_hz[members] - mean_hz) ** 2) / (members.sum() - 1)))
        bells.append(Bell(taxon, sex, mean_hz, max(sd_hz, 1.0)))
        counts.append(int(members.sum()))
    return Table(bells, counts, climate)


def build_starter() -> bytes:
    """The starter model, from the published table. `starter.onnx` holds the result."""
    classes = tuple((genus, sex) for genus in ("Aedes", "Culex") for sex in ("female", "male"))
    bells = [bell._replace(sd_hz=bell.sd_hz * _WIDENING) for bell in LIDAR_TABLE]
    membership = np.zeros((len(bells) + 1, len(classes) + 1))
    membership[-1, -1] = 1
    for row, bell in enumerate(bells):
        for column, (genus, sex) in enumerate(classes):
            membership[row, column] = (sex == bell.sex) * (
                1 - _MIX_UP if bell.taxon.startswith(genus) else _MIX_UP
            )
    # Each genus is as likely as the other, though the table has two Aedes.
    priors = np.array([1.0 if bell.taxon == "Culex" else 0.5 for bell in bells])
    info = ModelInfo(
        name="starter",
        classes=(*classes, (OTHER_INSECT, "")),
        scores=_STARTER_SCORES,
        note="The starter model goes by wingbeat frequency and temperature alone. It names no species and "
        "knows no Anopheles, which it may call Aedes or Culex.",
        # As in the paper, a mosquito always gets its likelier sex.
        certainty=Certainty(sex=0.5),
    )
    return _model_file(bells, priors, membership, Climate((REFERENCE_C, 35.0), 25.0, 4.0), info)


def _model_file(
    bells: Sequence[Bell],
    priors: NDArray[np.float64],
    membership: NDArray[np.float64],
    climate: Climate | None,
    info: ModelInfo,
) -> bytes:
    """`membership` shares out each of `bells`, and last the insects that fit none, among the classes."""
    graph = Graph()
    op = graph.op
    f0_hz = graph.input("f0_hz")
    f0_hz = op("Where", op("IsNaN", f0_hz), MIN_F0_HZ, f0_hz)
    means_hz: Any = np.array([bell.mean_hz for bell in bells], float)
    variances: Any = np.array([bell.sd_hz for bell in bells], float) ** 2
    if climate:
        reading = graph.input("temperature_c")
        missing = op("IsNaN", reading)
        temperature = op("Where", missing, climate.usual_c, reading)
        slope = warming(1.0) - warming(0.0)
        factor = op("Add", op("Mul", temperature, slope), warming(0.0))
        # The mean is linear in temperature, so doubt about the temperature adds to the variance. So does
        # doubt about the slope beyond the known range, where it may be half as steep again or half as flat.
        beyond_c = op("Abs", op("Sub", temperature, op("Clip", temperature, *climate.known_c)))
        doubt_hz = op(
            "Mul", op("Where", missing, climate.usual_sd_c, op("Mul", beyond_c, 0.5)), slope * means_hz
        )
        variances = op("Add", op("Mul", op("Mul", factor, factor), variances), op("Mul", doubt_hz, doubt_hz))
        means_hz = op("Mul", factor, means_hz)
    gap_hz = op("Sub", f0_hz, means_hz)
    misfit = op("Add", op("Div", op("Mul", gap_hz, gap_hz), variances), op("Log", variances))
    fits = op(
        "Add",
        op("Mul", misfit, -0.5),
        np.log(priors / priors.sum() * (1 - _OTHER_PRIOR) / np.sqrt(2 * np.pi)),
    )
    # Other insects are spread evenly over the octaves.
    other = op("Sub", np.log(_OTHER_PRIOR / np.log(MAX_F0_HZ / MIN_F0_HZ)), op("Log", f0_hz))
    shares = op("Softmax", op("Concat", fits, other, axis=1), axis=1)
    return graph.file({"probabilities": op("MatMul", shares, membership)}, info)
