from datetime import date

import epiweeks
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.surveillance import correction, estimates
from trapnet.core.surveillance.periods import Periods, day_number
from trapnet.core.surveillance.taxonomy import Target, Taxonomy

AEDES = Target(Taxonomy(), ["Aedes"])


def covered(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@given(
    st.dates(date(1950, 1, 1), date(2100, 1, 1)), st.sampled_from(["day", "week", "biweek", "month", "year"])
)
def test_weeks_match_an_independent_calendar_and_periods_tile(day, by):
    for calendar, system in (("iso", "iso"), ("mmwr", "cdc")):
        year, week = Periods("week", calendar).label([day_number(day)])
        assert (year[0], week[0]) == epiweeks.Week.fromdate(day, system).weektuple()
        periods = Periods(by, calendar)
        end = periods.end(start := periods.start([day_number(day)]))
        assert start <= day_number(day) <= end
        assert (periods.start(end), periods.start(end + 1)) == (start, end + 1)


@pytest.mark.parametrize("declined", [0, 0.15])
def test_correction_cuts_the_error_threefold_with_honest_intervals(declined):
    rng = np.random.default_rng(5)
    rates = np.array([[0.9, 0.1, 0], [0.1, 0.9, 0]]) * (1 - declined) + [0, 0, declined]
    outcomes = ("Aedes", "Culex", "mosquito")
    trials = []
    for share in rng.uniform(0.02, 0.5, 1_500):
        answers = {
            name: dict(zip(outcomes, rng.multinomial(2_000, row).tolist(), strict=True))
            for name, row in zip(outcomes, rates, strict=False)
        }
        aedes = rng.binomial(2_000, share)
        called = rng.multinomial(aedes, rates[0]) + rng.multinomial(2_000 - aedes, rates[1])
        result = correction.correct(correction.Confusion.of_model(answers, AEDES), called[None].astype(float))
        trials.append((aedes, called[0], *np.ravel(correction.corrected_interval(0, *result))))
    truth, raw, *parts = np.array(trials).T
    interval = estimates.Interval(*parts)
    gain = np.abs(raw - truth).mean() / np.abs(interval.value - truth).mean()
    print(f"error cut {gain:.1f} times; coverage {covered(interval, truth):.1%}")
    assert gain >= 3
    assert 0.9 <= covered(interval, truth) <= 0.99


def test_an_error_that_is_unknown_or_too_large_is_not_corrected():
    guessing = {"Aedes": {"Aedes": 55, "Culex": 45}, "Culex": {"Aedes": 45, "Culex": 55}}
    assert correction.correct(correction.Confusion.of_model(guessing, AEDES), np.ones((1, 2))) is None
    assert correction.Confusion.of_model(guessing, Target(Taxonomy(), ["Aedes aegypti"])) is None


@pytest.mark.parametrize(("traps", "k"), [(5, 1), (20, 0.5), (20, 3), (200, 0.5)])
def test_abundance_intervals_cover_clumped_counts(traps, k):
    rng = np.random.default_rng(1)
    nights = rng.integers(1, 8, 2_000 * traps).astype(float)
    counts = rng.poisson(4 * nights * rng.gamma(k, 1 / k, len(nights))).astype(float)
    share = covered(estimates.rates(np.arange(2_000).repeat(traps), counts, nights, 2_000), 4)
    print(f"coverage {share:.1%}")
    assert 0.9 <= share <= 0.99


def test_mullas_interval_covers_the_true_effect():
    rng = np.random.default_rng(2)

    def sites(change):
        counts = rng.poisson(rng.gamma(2, 30, (8, 1)) * [1, change] * rng.gamma(8, 1 / 8, (8, 2)))
        return np.insert(counts.astype(float), [1, 2], 14, axis=1)

    trials = np.array([estimates.mulla(sites(0.6), sites(1.5)) for _ in range(500)])
    assert 0.9 <= covered(estimates.Interval(*trials.T), 60) <= 0.99


def test_anomaly_scores_have_californias_edges():
    assert [estimates.anomaly_score(percent, 100) for percent in (50, 51, 90, 150, 151, 300, 301)] == [
        1,
        2,
        2,
        3,
        4,
        4,
        5,
    ]
