"""The lidar paper's Gaussian Bayes classifier on the fundamental, and the starter model built from its table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trapnet.core.surveillance.taxa import OTHER_INSECT, genus_of
from trapnet.core.wingbeat.answers import Certainty
from trapnet.core.wingbeat.fundamental import MAX_F0_HZ, MIN_F0_HZ
from trapnet.core.wingbeat.graph import Graph
from trapnet.core.wingbeat.model import ModelInfo
from trapnet.core.wingbeat.published import LIDAR_TABLE, Bell, warming

#: The share of flights that are expected to fit no class.
_OTHER_PRIOR = 0.02


@dataclass(frozen=True)
class Climate:
    """What a model knows of temperature."""

    #: Where the rise of frequency with temperature has been seen to hold.
    known_c: tuple[float, float]
    #: The mean and SD that stand in for a missing reading.
    usual_c: float
    usual_sd_c: float


def bayes_file(bells: Sequence[Bell], priors: Sequence[float], climate: Climate, info: ModelInfo) -> bytes:
    """A model file. Each of `bells` counts towards its class in `info`, or else towards its genus."""
    graph = Graph()
    op = graph.op
    reading, f0_hz = graph.input("temperature_c"), graph.input("f0_hz")
    missing = op("IsNaN", reading)
    temperature = op("Where", missing, climate.usual_c, reading)
    f0_hz = op("Where", op("IsNaN", f0_hz), MIN_F0_HZ, f0_hz)

    # The mean is linear in temperature, so doubt about the temperature, or about the slope beyond the known
    # range, adds to the variance.
    slope = warming(1.0) - warming(0.0)
    factor = op("Add", op("Mul", temperature, slope), warming(0.0))
    beyond_c = op("Abs", op("Sub", temperature, op("Clip", temperature, *climate.known_c)))
    doubt = op("Mul", op("Where", missing, climate.usual_sd_c, op("Mul", beyond_c, 0.5)), slope)
    means_hz, sds_hz = np.array([(bell.mean_hz, bell.sd_hz) for bell in bells], float).T
    variance = op(
        "Add", op("Pow", op("Mul", factor, sds_hz), 2.0), op("Pow", op("Mul", doubt, means_hz), 2.0)
    )
    distance = op("Div", op("Pow", op("Sub", f0_hz, op("Mul", factor, means_hz)), 2.0), variance)
    log_priors = np.log(np.array(priors) / sum(priors) * (1 - _OTHER_PRIOR) / np.sqrt(2 * np.pi))
    fits = op("Add", op("Mul", op("Add", distance, op("Log", variance)), -0.5), log_priors)

    # Other insects are spread evenly over the octaves.
    other = op("Sub", np.log(_OTHER_PRIOR / np.log(MAX_F0_HZ / MIN_F0_HZ)), op("Log", f0_hz))
    shares = op("Softmax", op("Concat", fits, other, axis=1), axis=1)
    owners = [
        (bell.taxon if (bell.taxon, bell.sex) in info.classes else genus_of(bell.taxon), bell.sex)
        for bell in bells
    ] + [(OTHER_INSECT, "")]
    membership = np.array([[owner == one for one in info.classes] for owner in owners], float)
    return graph.file({"probabilities": op("MatMul", shares, membership)}, info)


def build_starter(*, widening: float = 1.5, genus_certainty: float = 0.9) -> bytes:
    """The starter model, from the published table."""
    bells = [bell._replace(sd_hz=bell.sd_hz * widening) for bell in LIDAR_TABLE]
    # Each genus is as likely as the other, though the table has two Aedes.
    priors = [1.0 if bell.taxon == "Culex" else 0.5 for bell in bells]
    info = ModelInfo(
        name="starter",
        classes=(
            *((genus, sex) for genus in ("Aedes", "Culex") for sex in ("female", "male")),
            (OTHER_INSECT, ""),
        ),
        note="The starter model goes by wingbeat frequency and temperature alone. It names no species and knows "
        "no Anopheles, which it will call Aedes or Culex. Train a model on local recordings before acting on a genus.",
        certainty=Certainty(genus=genus_certainty),
    )
    return bayes_file(bells, priors, Climate((18.0, 35.0), 25.0, 4.0), info)
