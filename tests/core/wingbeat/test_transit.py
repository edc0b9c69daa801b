import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.audio import Recording, read_audio
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.screening import faults
from trapnet.core.wingbeat.simulator import simulate_flights, simulate_signal
from trapnet.core.wingbeat.transit import OVERLAP_S, PIECE_BYTES, cut_flights, pieces

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def holds(transits, peak_s):
    """(true transits, cuts): which cut holds which peak."""
    stop_s = transits.start_s + transits.waveforms.sample_count / transits.waveforms.sample_rate_hz
    return (peak_s[:, None] >= transits.start_s) & (peak_s[:, None] < stop_s)


@pytest.fixture(scope="module")
def signal():
    return simulate_signal(20, np.random.default_rng(1), transits=25, sample_rate_hz=11_025)


@pytest.mark.parametrize("hum_db", [None, 20])
def test_transits_are_found_once_and_nothing_else_is(hum_db):
    signal = simulate_signal(660, np.random.default_rng(0), transits=300, sample_rate_hz=8_000, hum_db=hum_db)
    transits = cut_flights(signal.recording)
    found = holds(transits, signal.peak_s)
    assert found.any(axis=1).mean() >= 0.98
    assert (found.sum(axis=0) == 1).all()
    true, cut = np.nonzero(found)
    features = extract(transits.waveforms)
    assert (np.abs(features["f0_hz"][cut] / signal.f0_hz[true] - 1) < 0.02).mean() >= 0.99
    assert np.median(features["duration_s"][cut] / signal.duration_s[true]) == pytest.approx(1, abs=0.15)
    assert (features["quality"] == 0).mean() >= 0.98


@pytest.mark.parametrize("background", ["noise", "a fan", "a lamp switched on and off"])
def test_bursts_of_noise_are_not_transits(background):
    rng = np.random.default_rng(0)
    clock_s = np.arange(120 * 8_000) / 8_000
    samples = rng.normal(0, 10, len(clock_s))
    if background == "a fan":
        samples += 60 * np.sin(2 * np.pi * 437 * clock_s) + 30 * np.sin(2 * np.pi * 874 * clock_s)
    elif background != "noise":
        samples += 300 * np.sin(2 * np.pi * 50 * clock_s) ** 8 * (clock_s % 20 < 7)
    for start in rng.integers(0, len(samples) - 1_500, 100):
        length = rng.integers(5, 1_500)
        samples[start : start + length] += rng.normal(0, rng.uniform(20, 300), length) * np.hanning(length)
    assert not len(cut_flights(Recording(samples.astype(np.int16), 8_000)).start_s)


def test_cuts_are_unchanged_slices_that_pass_screening(signal):
    transits = cut_flights(signal.recording)
    starts = np.rint(transits.start_s * 11_025).astype(int)
    slices = [
        signal.recording.samples[a : a + n]
        for a, n in zip(starts, transits.waveforms.sample_count, strict=True)
    ]
    assert len(slices) == 25
    assert transits.waveforms.data.tobytes() == np.concatenate(slices).tobytes()
    assert not faults(transits.waveforms)


@settings(max_examples=10)
@given(st.sets(st.integers(0, 24), min_size=1, max_size=3), st.integers(-150, 150))
def test_uploads_that_divide_at_a_transit_count_it_once(signal, divided, offset):
    samples, overlap = signal.recording.samples, round(OVERLAP_S * 11_025)
    edges = [0, *sorted(round(signal.peak_s[index] * 11_025) + offset for index in divided), len(samples)]
    counts = np.zeros(25, int)
    for own_from, own_to in pairwise(edges):
        start = max(own_from - overlap, 0)
        upload = Recording(samples[start : own_to + overlap], 11_025)
        transits = cut_flights(
            upload, own_from_s=(own_from - start) / 11_025, own_to_s=(own_to - start) / 11_025
        )
        counts += holds(transits, signal.peak_s - start / 11_025).sum(axis=1)
    assert (counts == 1).all()


def test_a_long_file_is_cut_in_flat_memory_as_if_it_were_whole(tmp_path):
    recording = simulate_signal(30, np.random.default_rng(2), transits=20, sample_rate_hz=44_100).recording
    whole = Recording(np.tile(recording.samples, 12), 44_100)
    soundfile.write(tmp_path / "long.wav", whole.samples, 44_100)
    start_s = []
    tracemalloc.start()
    for piece in pieces(tmp_path / "long.wav"):
        assert piece.recording.samples.nbytes <= PIECE_BYTES
        transits = cut_flights(piece.recording, own_from_s=piece.own_from_s, own_to_s=piece.own_to_s)
        start_s += (piece.start_s + transits.start_s).tolist()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < whole.samples.nbytes / 2
    np.testing.assert_allclose(start_s, cut_flights(whole).start_s, atol=1e-9)


@pytest.mark.parametrize("length", [0, 1, 199, 200, 1_000, 40_000])
@pytest.mark.parametrize("kind", [np.int16, np.float32])
def test_short_or_silent_signals_have_no_transits(length, kind):
    samples = np.zeros(length, kind)
    samples[length // 2 :: 30_000] = 1
    assert not len(cut_flights(Recording(samples, 8_000)).waveforms)


def test_a_signal_with_nan_is_refused():
    with pytest.raises(BadInput, match="NaN"):
        cut_flights(Recording(np.r_[np.zeros(30_000), np.nan].astype(np.float32), 8_000))


def test_real_transits_are_found_and_real_hum_has_none(reference_data):
    found = {
        path.stem: len(cut_flights(read_audio(path)).start_s)
        for path in (reference_data / "continuous").iterdir()
    }
    assert [count for name, count in found.items() if name.startswith("2025-04-15")] == [0, 0, 0]
    assert found["2025-04-12T104815+0800"] >= 4


@pytest.mark.parametrize(("gap_s", "second_hz", "count"), [(0.12, 510, 1), (0.12, 650, 2), (0.5, 510, 2)])
def test_an_insect_that_weaves_back_into_the_beam_is_counted_once(gap_s, second_hz, count):
    rng = np.random.default_rng(0)
    first, second = simulate_flights(
        2, rng, f0_hz=[500, second_hz], duration_s=(0.1, 0.1), snr_db=(60, 60)
    ).samples
    samples = np.r_[np.zeros(20_000), first, np.zeros(round(gap_s * 9_603)), second, np.zeros(20_000)]
    recording = Recording((samples + rng.normal(0, 30, len(samples))).astype(np.int16), 9_603)
    between_s = 21_100 / 9_603
    halves = cut_flights(recording, own_to_s=between_s), cut_flights(recording, own_from_s=between_s)
    assert len(cut_flights(recording).start_s) == sum(len(half.start_s) for half in halves) == count
