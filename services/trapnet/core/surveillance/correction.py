"""Counts corrected for classifier error. A declined call is an outcome like any other."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from trapnet.core.surveillance.estimates import Interval, Numbers
from trapnet.core.surveillance.taxonomy import Target

#: A taxon and a sex.
Label = tuple[str, str]

UNKNOWN_ERROR = "the classifier's error is not known; review a random sample to measure it"
TOO_LARGE_ERROR = "the classifier's error is too large to correct"

#: Fewer flights of a class than this say too little of how it is called.
MIN_CLASS_FLIGHTS = 20
#: Correcting may add this much variance for each flight. Two classes reach it at about 38% error.
_MAX_VARIANCE = 4.0


@dataclass(frozen=True)
class Confusion:
    """How often flights of each true class met each outcome."""

    #: `reviews` or `model`.
    source: str
    #: A row for each class and a column for each outcome.
    tallies: Numbers
    #: The flights of each class, with those whose outcome is never seen in the counts.
    flights: Numbers
    #: 1 for each class that belongs to the target.
    inside: Numbers
    #: The column of a label, if it has one.
    outcome: Callable[[Label], int | None]

    @classmethod
    def of_reviews(cls, reviews: Mapping[tuple[Label, Label], int], target: Target) -> "Confusion | None":
        """From a random sample's tallies by the person's label, then the machine's."""

        def outcome(label: Label) -> int:
            return 0 if target.has(*label) else 1 if target.may_have(*label) else 2

        tallies = np.zeros((2, 3))
        for (truth, called), count in reviews.items():
            # A person who could not tell either says nothing of the error.
            if not target.may_have(*truth):
                tallies[int(not target.has(*truth)), outcome(called)] += count
        if tallies.sum(axis=1).min() < MIN_CLASS_FLIGHTS:
            return None
        return cls("reviews", tallies, tallies.sum(axis=1), np.array([1.0, 0.0]), outcome)

    @classmethod
    def of_model(cls, answers: Mapping[str, Mapping[str, int]], target: Target) -> "Confusion | None":
        """From a model's held-out answers by true taxon. They name no sex, so sex is taken as it was called."""
        known = {
            truth: Counter(said) for truth, said in answers.items() if sum(said.values()) >= MIN_CLASS_FLIGHTS
        }
        inside = np.array([target.has_taxon(truth) for truth in known], float)
        coarser = any(target.may_have(truth, target.sex) for truth in known)
        if coarser or not inside.any():
            return None
        unseen = ("none", "unknown") if target.sex else ("none",)
        names = sorted({name for said in known.values() for name in said} - set(unseen))
        columns: dict[Hashable, int] = {name: column for column, name in enumerate(names)}
        return cls(
            "model",
            np.array([[said[name] for name in names] for said in known.values()], float),
            np.array([said.total() for said in known.values()], float),
            inside,
            lambda label: columns.get(label[0]) if target.sex in ("", label[1]) else None,
        )


def correct(
    confusion: Confusion, called: Numbers, unreviewed: Numbers | None = None
) -> tuple[Numbers, Numbers] | None:
    """How many of the unreviewed flights belong to the target, and its variance. None if it cannot be told.

    `called` holds the machine's outcomes for all flights, reviewed too, with a row for each result. They
    give the mix of classes, by weighted least squares; the mix then says what each unreviewed call is worth.
    The variance holds the chance in these calls and in the measured error rates.
    """
    rates = confusion.tallies / confusion.flights[:, None]
    smoothed = (confusion.tallies + 0.5) / (confusion.flights[:, None] + 0.5 * (rates.shape[1] + 1))
    scale = smoothed.mean(axis=0) ** -0.5
    unmix = scale[:, None] * np.linalg.pinv(rates * scale, rcond=0.02)
    weights = unmix @ confusion.inside
    noise = smoothed @ weights**2 - (smoothed @ weights) ** 2
    if np.abs(rates @ weights - confusion.inside).max() > 0.05 or noise.max() > _MAX_VARIANCE:
        return None
    mix = (called @ unmix).clip(0)
    variance = (mix * (1 + mix / confusion.flights)) @ noise
    if unreviewed is None or (unreviewed == called).all():
        return called @ weights, variance
    expected = mix @ rates
    worth = np.divide((mix * confusion.inside) @ rates, expected, np.zeros_like(expected), where=expected > 0)
    untouched = (unreviewed == called).all(axis=1)
    estimate = np.where(untouched, called @ weights, (unreviewed * worth).sum(axis=1))
    return estimate, variance * unreviewed.any(axis=1)


def corrected_interval(certain: Numbers, estimate: Numbers, variance: Numbers) -> Interval:
    """`certain` are the flights that people have placed in the target, below which the count cannot be."""
    reach = 1.96 * np.sqrt(variance)
    return Interval(
        *(certain + part for part in (estimate.clip(0), (estimate - reach).clip(0), estimate.clip(0) + reach))
    )
