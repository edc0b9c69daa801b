"""What the trained recipe sees of a flight. One ONNX graph computes it, in training and in the model file."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trapnet.core.learning.onnx_file import open_session
from trapnet.core.learning.splits import Indices
from trapnet.core.wingbeat.corpus import Corpus
from trapnet.core.wingbeat.features import WHOLE_BINS
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.fundamental import HARMONICS
from trapnet.core.wingbeat.graph import Graph

#: Measures that enter as logarithms, after adding this. The fundamental comes first.
_LOGGED = {
    "f0_hz": 0.0,
    "f0_uncertainty_hz": 0.0,
    "duration_s": 0.0,
    "body_wing_ratio": 1.0,
    "harmonic2_ratio": 0.0,
    "harmonic3_ratio": 0.0,
}
_LEVELS = {"whole_psd_db": WHOLE_BINS, "harmonics_db": HARMONICS}
#: The features that the recipe needs. Place and time are never among them.
FEATURES = (*_LEVELS, *_LOGGED, "snr_db")
SPECTRUM_COLUMNS = slice(0, WHOLE_BINS)
F0_COLUMN = WHOLE_BINS + HARMONICS

#: Published slopes near 25 °C, in natural logarithms a degree.
_USUAL_SLOPE, _SLOPE_SD = 0.025, 0.008
_ROWS_AT_ONCE = 4_096


@dataclass(frozen=True)
class Warming:
    """How the corpus's wingbeats rise with temperature.

    Temperature only rescales frequencies to the corpus's usual temperature. Given to the learners directly, it
    would tell them the season or the recording run.
    """

    usual_c: float
    slope: float

    @classmethod
    def fit(cls, corpus: Corpus) -> Self | None:
        """None when most flights have no temperature."""
        known = ~np.isnan(corpus.temperature_c + corpus.features["f0_hz"])
        if known.mean() < 0.5:
            return None
        label = np.unique(corpus.label[known], return_inverse=True)[1]
        degrees, log_f0 = corpus.temperature_c[known].astype(float), np.log(corpus.features["f0_hz"][known])
        x, y = (v - (np.bincount(label, v) / np.bincount(label))[label] for v in (degrees, log_f0))
        # The slope within classes, drawn towards the published one when temperatures hardly vary.
        pull = 10 * (y.var() + 1e-6) / _SLOPE_SD**2
        slope = (x @ y + pull * _USUAL_SLOPE) / (x @ x + pull)
        return cls(float(degrees.mean()), float(np.clip(slope, 0, 0.05)))

    def add_shift(self, graph: Graph) -> tuple[str, str]:
        """Add to `graph` the logarithm of each flight's speed-up, and whether its temperature is missing."""
        reading = graph.input("temperature_c")
        missing = graph.op("IsNaN", reading)
        shift = graph.op("Mul", graph.op("Sub", reading, self.usual_c), self.slope)
        return graph.op("Where", missing, 0.0, shift), missing


def add_inputs(graph: Graph, shift: str, usual: ArrayLike) -> str:
    """Add to `graph` the learners' inputs, with frequencies divided by exp(`shift`) and `usual` for NaN."""
    op = graph.op
    position = op("Min", op("Mul", op("Exp", shift), np.arange(WHOLE_BINS, dtype=float)), WHOLE_BINS - 1.001)
    floor = op("Floor", position)
    index = op("Cast", floor, to=7)
    psd = graph.input("whole_psd_db", WHOLE_BINS)
    below, above = (op("GatherElements", psd, at, axis=1) for at in (index, op("Add", index, 1)))
    spectrum = op("Add", below, op("Mul", op("Sub", above, below), op("Sub", position, floor)))
    log_f0, *others = (op("Log", op("Add", graph.input(name), plus)) for name, plus in _LOGGED.items())
    parts = [spectrum, graph.input("harmonics_db", HARMONICS), op("Sub", log_f0, shift), *others]
    columns = op("Concat", *parts, graph.input("snr_db"), axis=1)
    return op("Where", op("IsNaN", columns), usual, columns)


class Inputs:
    """The learners' inputs for the flights of a corpus."""

    def __init__(self, corpus: Corpus, warming: Warming | None) -> None:
        self._corpus = corpus
        self.warming = warming
        self._compile(np.nan)
        sample = self.of(np.arange(0, len(corpus), len(corpus) // 2_000 + 1))
        self.usual: Floats = np.nanmedian(np.where(np.isnan(sample).all(axis=0), 0, sample), axis=0)
        self._compile(self.usual)

    def of(
        self, rows: Indices, *, temperature: bool = True, shift: ArrayLike = 0.0, gain_db: ArrayLike = 0.0
    ) -> Floats:
        """A row for each of `rows`, optionally without its temperature, or slowed by `shift` and amplified."""
        shifts, gains = (np.full(len(rows), values, np.float32) for values in (shift, gain_db))
        parts = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            feeds = {name: self._corpus.features[name][rows[span]] for name in FEATURES}
            feeds |= {name: feeds[name] + gains[span, None] for name in _LEVELS}
            if self.warming:
                readings = self._corpus.temperature_c[rows[span]]
                feeds["temperature_c"] = readings if temperature else np.full_like(readings, np.nan)
            parts.append(self._session.run(None, {**feeds, "shift": shifts[span]})[0])
        return np.concatenate(parts)

    def _compile(self, usual: ArrayLike) -> None:
        graph = Graph()
        shift = graph.input("shift")
        if self.warming:
            shift = graph.op("Add", shift, self.warming.add_shift(graph)[0])
        self._session = open_session(
            graph.proto({"inputs": add_inputs(graph, shift, usual)}).SerializeToString()
        )
