import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.waveforms import Waveforms


def f0_of(*insects):
    """The fundamental found in a frame that holds insects, each (f0_hz, amplitudes of its harmonics)."""
    clock_s = np.arange(1_024) / RATE_HZ
    signal = np.random.default_rng(0).normal(0, 0.03, 1_024)
    for f0_hz, amplitudes in insects:
        for number, amplitude in enumerate(amplitudes, 1):
            signal += np.hanning(1_024) * amplitude * np.sin(2 * np.pi * number * f0_hz * clock_s + number)
    return extract(Waveforms.of([(signal / 10).astype(np.float32)], RATE_HZ))["f0_hz"][0]


@pytest.mark.parametrize("high_pass_hz", [0, 300])
def test_short_noisy_flights(high_pass_hz):
    rng = np.random.default_rng(7)
    true_hz = rng.uniform(200, 1_000, 5_000)
    flights = simulate_flights(5_000, rng, f0_hz=true_hz, snr_db=(10, 10), high_pass_hz=high_pass_hz)
    features = extract(flights.waveforms)
    error = np.nan_to_num(np.abs(features["f0_hz"] / true_hz - 1), nan=1)
    assert (features["harmonic2_ratio"] > 1).mean() > 0.3
    assert (error < 0.02).mean() >= 0.99
    assert np.median(error) < 0.005


@given(
    st.floats(130, 1_100),
    st.sampled_from(
        [(1,), (1, 0.5, 0.2), (0.2, 1), (0.1, 1, 0.3, 0.4), (0, 1, 0.6, 0.3), (1, 0, 0.4), (0.2, 0.4, 1, 0.5)]
    ),
)
def test_any_mix_of_harmonics(f0_hz, amplitudes):
    assert f0_of((f0_hz, amplitudes)) == pytest.approx(f0_hz, rel=0.005)


def test_two_insects_in_harmony_are_not_one_slow_insect():
    harmonics = (1, 0.6, 0.3, 0.2)
    assert round(f0_of((400, harmonics), (600, harmonics))) in (400, 600)


def test_real_mosquitoes_beat_at_mosquito_frequencies(reference_data):
    paths = sorted((reference_data / "wingbeats").rglob("*.wav"))
    f0_hz = extract(Waveforms.of([read_audio(path).samples for path in paths], 8_000))["f0_hz"]
    assert ((f0_hz > 300) & (f0_hz < 900)).mean() >= 0.98
