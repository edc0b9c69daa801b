"""How good a classifier is, with intervals that respect groups."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trapnet.core.errors import BadInput
from trapnet.core.learning.splits import group_codes

_RESAMPLES = 1_000
_CALIBRATION_BINS = 10
_COVERAGE_POINTS = 50


@dataclass(frozen=True)
class Estimate:
    """A share in 0-1 and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class ClassScore:
    """Recall is None for a class that is never true, and precision for one that is never predicted."""

    name: str
    count: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class CalibrationBin:
    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class CoveragePoint:
    """Answering only at `threshold` or above covers this share of the items, this accurately."""

    threshold: float
    coverage: float
    accuracy: float


@dataclass(frozen=True)
class Scores:
    """`confusion[i][j]` counts items of `classes[i]` that were called `classes[j]`."""

    count: int
    groups: int
    balanced_accuracy: Estimate
    macro_f1: Estimate
    accuracy: Estimate
    classes: tuple[str, ...]
    per_class: tuple[ClassScore, ...]
    confusion: list[list[int]]
    calibration_error: float | None
    calibration: tuple[CalibrationBin, ...]
    coverage: tuple[CoveragePoint, ...]

    def as_json(self) -> dict[str, Any]:
        """Plain values that `json.dumps` takes, with no NaN."""
        return asdict(self)


def score(
    truth: ArrayLike,
    predicted: ArrayLike,
    groups: ArrayLike,
    confidence: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> Scores:
    """Score predicted class names against true ones.

    Balanced accuracy and macro F1 average over the classes in `truth`. Intervals resample whole groups,
    since items of one group err together; an item whose group is "" stands alone. Calibration and
    coverage need the `confidence` of each prediction.

    >>> score(list("aab"), list("abb"), ["", "", ""]).balanced_accuracy.value
    0.75
    """
    true_names, called_names = np.asarray(truth).astype(str), np.asarray(predicted).astype(str)
    if not len(true_names):
        raise BadInput("There is nothing to score. Give at least one labelled item.")
    classes, both = np.unique(np.concatenate([true_names, called_names]), return_inverse=True)
    true, called = both.reshape(2, -1)
    right = true == called
    codes = group_codes(groups)
    size = len(classes)
    confusion = np.bincount(true * size + called, minlength=size * size).reshape(size, size)

    tallies = np.zeros((codes.max() + 1, 3, size), np.float32)
    np.add.at(tallies[:, 0], (codes, true), right)
    np.add.at(tallies[:, 1], (codes, true), 1)
    np.add.at(tallies[:, 2], (codes, called), 1)
    total = tallies.sum(axis=0, dtype=np.float64)
    values = _summarise(total)
    lows, highs = np.percentile(_resample(tallies, seed), [2.5, 97.5], axis=0)
    # A mean over classes is as sure as this many items would make a plain share.
    counts = total[1, total[1] > 0]
    even_count = len(counts) ** 2 / (1 / counts).sum()
    balanced, f1, accuracy = map(_estimate, values, lows, highs, (even_count, even_count, len(true)))
    bins = () if confidence is None else calibration(confidence, right)
    return Scores(
        count=len(true),
        groups=len(tallies),
        balanced_accuracy=balanced,
        macro_f1=f1,
        accuracy=accuracy,
        classes=tuple(classes.tolist()),
        per_class=tuple(
            ClassScore(name, int(count), hits / count if count else None, hits / calls if calls else None)
            for name, (hits, count, calls) in zip(classes.tolist(), total.T.tolist(), strict=True)
        ),
        confusion=confusion.tolist(),
        calibration_error=calibration_error(bins) if bins else None,
        calibration=bins,
        coverage=() if confidence is None else coverage(confidence, right),
    )


def balanced_accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The mean recall of the classes in `truth`, with no interval: cheap enough for a tuning loop."""
    classes = np.unique(np.asarray(truth), return_inverse=True)[1]
    right = np.asarray(truth) == np.asarray(predicted)
    return float(np.mean(np.bincount(classes, right) / np.bincount(classes)))


def calibration(confidence: ArrayLike, right: ArrayLike) -> tuple[CalibrationBin, ...]:
    """Mean confidence and accuracy in each tenth of the confidence scale that holds any answer."""
    sure, hit = np.asarray(confidence, float), np.asarray(right, bool)
    bins = np.minimum((sure * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return tuple(
        CalibrationBin(float(sure[inside].mean()), float(hit[inside].mean()), int(inside.sum()))
        for inside in (bins == index for index in np.unique(bins))
    )


def calibration_error(bins: Sequence[CalibrationBin]) -> float:
    """The mean gap between confidence and accuracy (the expected calibration error)."""
    gaps = [abs(each.confidence - each.accuracy) for each in bins]
    return float(np.average(gaps, weights=[each.count for each in bins]))


def coverage(confidence: ArrayLike, right: ArrayLike) -> tuple[CoveragePoint, ...]:
    """Accuracy as ever less confident answers are let in, ending with all of them."""
    sure, hit = np.asarray(confidence, float), np.asarray(right, bool)
    thresholds = np.unique(np.quantile(sure, np.arange(_COVERAGE_POINTS) / _COVERAGE_POINTS, method="lower"))
    return tuple(
        CoveragePoint(
            float(threshold), float((sure >= threshold).mean()), float(hit[sure >= threshold].mean())
        )
        for threshold in thresholds[::-1]
    )


def _summarise(total: NDArray[np.floating]) -> tuple[float, float, float]:
    hits, count, calls = total[:, total[1] > 0]
    return (hits / count).mean(), (2 * hits / (count + calls)).mean(), hits.sum() / count.sum()


def _estimate(value: float, low: float, high: float, count: float) -> Estimate:
    """No narrower than Wilson's interval: resampling a few items that are all right would claim certainty."""
    pull = 1.96**2 / count
    centre = (value + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = max(0, min(low, value, centre - reach)), min(1, max(high, value, centre + reach))
    return Estimate(float(value), float(low), float(high))


def _resample(tallies: NDArray[np.float32], seed: int) -> list[tuple[float, float, float]]:
    # Exponential weights (the Bayesian bootstrap) instead of draws, so that no resample loses a rare class.
    random = np.random.default_rng(seed)
    flat = tallies.reshape(len(tallies), -1)
    return [
        _summarise((random.standard_exponential(len(flat), np.float32) @ flat).reshape(3, -1))
        for _ in range(_RESAMPLES)
    ]
