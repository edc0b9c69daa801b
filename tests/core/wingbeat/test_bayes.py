import numpy as np
import pytest

from trapnet.core.wingbeat import bayes
from trapnet.core.wingbeat.corpus import Corpus
from trapnet.core.wingbeat.features import extract, join
from trapnet.core.wingbeat.published import LIDAR_TABLE
from trapnet.core.wingbeat.simulator import simulate_signal
from trapnet.core.wingbeat.training import train
from trapnet.core.wingbeat.transit import cut_flights


def test_raw_backscatter_gives_back_the_papers_table_and_scores():
    rng = np.random.default_rng(0)
    signals = (
        simulate_signal(400, rng, transits=400, sample_rate_hz=8_000, classes=[bell]) for bell in LIDAR_TABLE
    )
    parts = [extract(cut_flights(signal.recording).waveforms) for signal in signals]
    counts = [len(part["quality"]) for part in parts]
    taxon, sex = (np.repeat([bell[column] for bell in LIDAR_TABLE], counts) for column in (0, 1))
    corpus = Corpus(join(parts), taxon, sex, np.full(len(sex), ""), np.full(len(sex), np.nan, np.float32))

    table = bayes.fit(corpus, corpus.classes())
    for bell, error_hz, published in zip(
        table.bells, table.standard_errors_hz, sorted(LIDAR_TABLE), strict=True
    ):
        assert bell[:2] == published[:2]
        assert bell.mean_hz == pytest.approx(published.mean_hz, abs=4 * error_hz)
        assert bell.sd_hz == pytest.approx(published.sd_hz, rel=0.12)
    _, verdict = train(corpus, "lidar", method="bayes")
    assert verdict.sex.accuracy.value == pytest.approx(0.956, abs=0.015)
    assert verdict.taxon_and_sex.accuracy.value == pytest.approx(0.69, abs=0.03)


@pytest.mark.parametrize(("temperature_c", "factor"), [(np.nan, 1), (28, 1.3)])
def test_the_mean_trusts_the_surer_flights_and_is_brought_to_18_degrees(temperature_c, factor):
    features = {
        "f0_hz": np.tile(np.array([400, 400, 400, 400, 500], np.float32), 2) * factor,
        "f0_uncertainty_hz": np.tile(np.array([10, 10, 10, 10, 5], np.float32), 2),
    }
    blank = np.full(10, "")
    corpus = Corpus(features, np.repeat(["Aedes", "Culex"], 5), blank, blank, np.full(10, temperature_c))
    table = bayes.fit(corpus, (("Aedes", ""), ("Culex", "")))
    assert table.bells[0][2:] == pytest.approx((450, 50 * 1.25**0.5))
    assert table.standard_errors_hz[0] == pytest.approx(25)
