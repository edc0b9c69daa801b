"""Rates and ratios with 95% intervals that allow for clumped counts.

The inputs hold one entry for each sampling unit (a trap over the period, or a collection), and `row` says
which result it belongs to. A result that cannot be had is NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]

SCORE_EDGES_PCT = (50, 90, 150, 300)

#: A few units say little of their own spread, so it is pooled with this many degrees of freedom of a
#: typical one: a negative binomial with k = 1.
_PRIOR_DEGREES = 2
_PRIOR_CLUMPING = 1.0


class Interval(NamedTuple):
    value: Numbers
    low: Numbers
    high: Numbers


def sums(row: Rows, values: NDArray[np.generic], size: int) -> Numbers:
    return np.bincount(row, values.astype(float, copy=False), size).astype(float, copy=False)


def rates(row: Rows, count: Numbers, effort: Numbers, size: int) -> Interval:
    """Summed counts over summed effort.

    The variance is the ratio estimator's between units, and never under Poisson's. The interval is the
    exact Poisson one for the count that would be as precise, at Student's level.
    """
    from scipy.special import gammaincinv, ndtr, stdtrit

    total, nights, units = (sums(row, values, size) for values in (count, effort, effort > 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = total / nights
        degrees = np.maximum(units - 1, 0)
        spread = sums(row, (count - np.nan_to_num(rate)[row] * effort) ** 2, size)
        typical = total + _PRIOR_CLUMPING * rate**2 * sums(row, effort**2, size)
        variance = (units * spread + _PRIOR_DEGREES * typical) / (degrees + _PRIOR_DEGREES)
        dispersion = np.where(total > 0, np.maximum(variance / total, 1), 1)
        # The gamma's own skew already widens it for few units, so only part of Student's allowance is added.
        tail = np.where(total > 0, ndtr(stdtrit(degrees + 20, 0.025)), 0.025)
        effective = total / dispersion
        low = np.where(total > 0, gammaincinv(effective, tail), 0)
        high = gammaincinv(effective + 1, 1 - tail)
        scale = np.where(nights > 0, dispersion / nights, np.nan)
    return Interval(np.where(nights > 0, rate, np.nan), low * scale, high * scale)


def sex_ratios(row: Rows, males: Numbers, females: Numbers, size: int) -> Interval:
    """Males per female, from Wilson's interval on the share of males, widened by the spread between units."""
    both = males + females
    total, units = sums(row, both, size), sums(row, both > 0, size)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = sums(row, males, size) / total
        spread = sums(row, (males - np.nan_to_num(share)[row] * both) ** 2, size) * units / (units - 1)
        pull = 1.96**2 * np.fmax(np.where(units > 1, spread / (total * share * (1 - share)), 1), 1) / total
        centre = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        shares = (share, (centre - reach).clip(0), centre + reach)
        return Interval(*(np.where(share < 1, each / (1 - each), np.nan) for each in shares))


def anomaly_score(abundance: float, mean: float) -> int:
    """California's score, from 1 to 5. A value on an edge takes the lower score."""
    if not mean:
        return 5 if abundance else 3
    return 1 + sum(round(100 * abundance / mean, 9) > edge for edge in SCORE_EDGES_PCT)


def mulla(treated: Numbers, control: Numbers) -> tuple[float, float, float]:
    """The percent reduction and its interval.

    Each argument has a row for each site: its count and effort before, then its count and effort after.
    Treated before, and control before and after, must have caught something.

    >>> round(mulla(np.array([[100.0, 10, 30, 10]]), np.array([[80.0, 10, 120, 10]]))[0])
    80
    """
    from scipy.special import stdtrit

    changes, variances, degrees = [], [], []
    for sites in (treated, control):
        totals = sites.sum(axis=0)
        # Half an insect stands in for none, so that a clean sweep still has a lower bound.
        totals[2] = totals[2] or 0.5
        changes.append(totals[2] / totals[3] / (totals[0] / totals[1]))
        # A site that is busy both before and after adds nothing to the doubt about the change.
        influence = (sites / totals) @ [-1, 1, 1, -1]
        between = influence.var(ddof=1) * len(sites) if len(sites) > 1 else 2 * _PRIOR_CLUMPING / 7
        variances.append(max(between, 1 / totals[0] + 1 / totals[2]))
        degrees.append(max(len(sites) - 1, _PRIOR_DEGREES))
    variance = sum(variances)
    welch = variance**2 / sum(part**2 / own for part, own in zip(variances, degrees, strict=True))
    ratio, reach = changes[0] / changes[1], np.exp(stdtrit(welch, 0.975) * np.sqrt(variance))
    low = float(100 - 100 * ratio * reach)
    if not treated[:, 2].any():
        return 100.0, low, 100.0
    return float(100 - 100 * ratio), low, float(100 - 100 * ratio / reach)
