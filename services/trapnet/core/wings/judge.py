"""Turns a network's scores into probabilities, and decides when a wing is too unfamiliar to name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trapnet.core.surveillance.taxa import UNKNOWN

Array = NDArray[Any]

#: The class that gathers rare taxa. It names nothing, so it is answered as unknown.
OTHER = "other"
#: The share of known taxa's wings that is given up to catch unfamiliar ones.
DECLINED_SHARE = 0.08
MIN_CONFIDENCE = 0.5
MAX_REFERENCES = 2_000

_LIKENESS_WEIGHT = 1.5


@dataclass(frozen=True)
class Verdicts:
    """A row for each wing. `similarity` has a column for each reference wing."""

    probabilities: Array
    best_taxon: Array
    taxon: Array
    strangeness: Array
    similarity: Array

    @property
    def confidence(self) -> Array:
        result: Array = self.probabilities.max(axis=1)
        return result


@dataclass(frozen=True)
class Familiar:
    """What the training wings were like.

    `centres` holds each class's typical scores, and `metric` takes a difference of scores to a space in
    which every direction counts alike. `embeddings` are those of the reference wings, as 8-bit integers.
    """

    centres: Array
    metric: Array
    embeddings: Array
    reference_classes: Array

    def compare(self, scores: Array, embeddings: Array) -> tuple[Array, Array]:
        """Each wing's strangeness, and its cosine similarity to each reference.

        A wing is strange when its scores are unlike those of its best class, which tells sister taxa
        apart, or when it looks like none of that class's references, which catches everything else.
        """
        best = scores.argmax(axis=1)
        distance = np.linalg.norm((scores - self.centres[best]) @ self.metric, axis=1)
        references = self.embeddings.astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", references, references))
        similarity = _unit(embeddings) @ references.T / np.maximum(lengths, 1e-9)
        nearest = np.where(self.reference_classes == best[:, None], similarity, -1).max(axis=1)
        return np.log(distance + 1e-3) + _LIKENESS_WEIGHT * np.log(1.02 - nearest), similarity


@dataclass(frozen=True)
class Judge:
    """Probabilities are softmax(slope × scores), or sigmoid(slope × scores + offset) given an offset."""

    classes: tuple[str, ...]
    familiar: Familiar | None
    slope: float = 1.0
    offset: float | None = None
    max_strangeness: float | None = None

    def __call__(self, scores: Array, embeddings: Array) -> Verdicts:
        logits = self.slope * scores.astype(float)
        if self.offset is None:
            probabilities = np.exp(_log_softmax(logits))
        else:
            probabilities = np.exp(-np.logaddexp(0, -logits - self.offset))
        best = np.array(self.classes)[scores.argmax(axis=1)]
        declined = (probabilities.max(axis=1) < MIN_CONFIDENCE) | (best == OTHER)
        strangeness, similarity = np.zeros(len(scores)), np.zeros((len(scores), 0))
        if self.familiar is not None:
            strangeness, similarity = self.familiar.compare(scores, embeddings)
        if self.max_strangeness is not None:
            declined |= strangeness > self.max_strangeness
        return Verdicts(probabilities, best, np.where(declined, UNKNOWN, best), strangeness, similarity)

    def calibrated(self, trials: Sequence["Trial"]) -> Self:
        """With the slope and the limit of strangeness that suit wings held out of training."""
        slopes = np.geomspace(0.1, 300, 140)
        count = sum(len(trial.truth) for trial in trials)
        # Platt's soft targets: a few wings that were all named rightly do not prove certainty.
        doubt = 1 / (count + 2)
        likelihood = np.zeros(len(slopes))
        for trial in trials:
            for index, slope in enumerate(slopes):
                logs = _log_softmax(slope * trial.scores.astype(float))
                right = logs[np.arange(len(logs)), trial.truth]
                likelihood[index] += (1 - doubt) * right.sum() + doubt * np.sort(logs)[:, -2].sum()
        strangeness = np.concatenate([trial.strangeness for trial in trials])
        limit = np.quantile(strangeness, 1 - DECLINED_SHARE, method="higher")
        return replace(self, slope=float(slopes[likelihood.argmax()]), max_strangeness=float(limit))


@dataclass(frozen=True)
class Trial:
    """Held-out wings: their scores, the column of each one's true class, and their strangeness."""

    scores: Array
    truth: Array
    strangeness: Array


def choose_references(classes: Array) -> Array:
    """The indices of the wings to keep as references: all, or as many of each class as there is room for."""
    order = np.random.default_rng(0).permutation(len(classes))
    rank = np.empty(len(classes), int)
    for each in np.unique(classes):
        members = order[classes[order] == each]
        rank[members] = np.arange(len(members))
    return np.sort(np.argsort(rank, kind="stable")[:MAX_REFERENCES])


def quantised(embeddings: Array) -> Array:
    largest = np.abs(embeddings).max(axis=1, keepdims=True) + 1e-9
    result: Array = np.rint(127 * embeddings / largest).astype(np.int8)
    return result


def _unit(rows: Array) -> Array:
    result: Array = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
    return result


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result
