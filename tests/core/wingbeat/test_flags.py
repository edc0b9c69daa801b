import numpy as np
import pytest

from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.quality import NOT_AN_INSECT, Quality, describe
from trapnet.core.wingbeat.simulator import simulate_flights, together
from trapnet.core.wingbeat.waveforms import Waveforms

CLOCK_S = np.arange(1_024) / RATE_HZ


def share(samples, flags, rate_hz=RATE_HZ):
    if samples.dtype != np.int16:
        samples = (0.5 * samples / np.abs(samples).max(axis=1, keepdims=True)).astype(np.float32)
    return (extract(Waveforms.of(samples, rate_hz))["quality"] & flags.value > 0).mean()


def knocks(count, rng):
    since_s = np.maximum(CLOCK_S - rng.uniform(0.02, 0.08, (count, 1)), 0)
    ring = np.sin(2 * np.pi * rng.uniform(300, 2_000, (count, 1)) * since_s)
    knock = ring * np.exp(-since_s / rng.uniform(0.0005, 0.003, (count, 1)))
    return knock / np.abs(knock).max(axis=1, keepdims=True)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_two_insects_are_flagged_and_one_is_not(rng):
    first, second = simulate_flights(4_000, rng), simulate_flights(4_000, rng)
    assert share(together(first, second), Quality.TWO_INSECTS) >= 0.9
    assert share(together(first, second), NOT_AN_INSECT) < 0.01
    assert share(first.samples, ~Quality.OK) < 0.002
    assert share(simulate_flights(2_000, rng, snr_db=(10, 10)).samples, Quality.TWO_INSECTS) < 0.02


def test_a_wall_strike_is_flagged_and_keeps_its_fundamental(rng):
    flights = simulate_flights(500, rng)
    struck = flights.samples / np.abs(flights.samples).max(axis=1, keepdims=True) + 5 * knocks(500, rng)
    assert share(struck, Quality.WALL_STRIKE) > 0.85
    f0_hz = extract(Waveforms.of((struck / 10).astype(np.float32), RATE_HZ))["f0_hz"]
    assert (np.abs(f0_hz / flights.f0_hz - 1) < 0.02).mean() > 0.9


@pytest.mark.parametrize("rail", [32_767, 2_047], ids=["full scale", "a 12-bit converter"])
def test_clipping(rail, rng):
    samples = simulate_flights(100, rng).samples
    loud = samples / np.abs(samples).max(axis=1, keepdims=True) * rail
    assert share(np.clip(2.5 * loud, -rail, rail).astype(np.int16), Quality.CLIPPED) > 0.95
    assert share((0.95 * loud).astype(np.int16), Quality.CLIPPED) == 0


@pytest.mark.parametrize("kind", ["white", "rumble", "burst", "clicks", "knock"])
def test_noise_is_no_insect(kind, rng):
    noise = rng.standard_normal((1_000, 1_024))
    samples = {
        "white": noise,
        "rumble": noise.cumsum(axis=1),
        "burst": noise
        * (np.exp(-0.5 * ((CLOCK_S - 0.05) / rng.uniform(0.001, 0.02, (1_000, 1))) ** 2) + 0.01),
        "clicks": (rng.random(noise.shape) < 0.003) + 0.002 * noise,
        "knock": knocks(1_000, rng) + 0.003 * noise,
    }[kind]
    assert share(samples, NOT_AN_INSECT) >= 0.995


@pytest.mark.parametrize("mains_hz", [50, 60])
@pytest.mark.parametrize(
    "multiples", [(1, 2, 3, 4, 5, 6, 7, 8), (1, 3, 5, 7), (2, 4, 6), (6, 8, 10, 12), (6, 12)]
)
def test_mains_hum(mains_hz, multiples, rng):
    lines = (
        np.sin(2 * np.pi * mains_hz * m * CLOCK_S + rng.uniform(0, 7, (50, 1))) / m**0.5 for m in multiples
    )
    assert share(sum(lines) + rng.normal(0, 0.05, (50, 1_024)), Quality.HUM) == 1


def test_a_mosquito_that_hovers_through_the_frame_is_not_hum(rng):
    flights = simulate_flights(200, rng, f0_hz=np.arange(400, 800, 2), duration_s=(1, 2), high_pass_hz=0)
    assert share(flights.samples, NOT_AN_INSECT) == 0


def test_real_hum_is_never_an_insect_however_it_is_cut(reference_data):
    for path in (reference_data / "continuous").glob("2025-04-15*"):
        for length in (4_800, 48_000):
            assert share(read_audio(path).samples.reshape(-1, length), NOT_AN_INSECT, 48_000) == 1


def test_flags_in_words():
    assert describe(0) == "ok"
    assert describe(Quality.TWO_INSECTS | Quality.CLIPPED) == "two_insects+clipped"
