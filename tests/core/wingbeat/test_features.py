import librosa
import numpy as np
import pytest
import scipy.signal
import soxr
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.core.wingbeat.recordings import as_long_recordings
from trapnet.core.wingbeat.features import MEASURES, extract
from trapnet.core.wingbeat.frame import RATE_HZ, at_analysis_rate
from trapnet.core.wingbeat.quality import NOT_AN_INSECT
from trapnet.core.wingbeat.screening import faults
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.spectrum import spectra
from trapnet.core.wingbeat.waveforms import Waveforms

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def flights():
    return simulate_flights(300, np.random.default_rng(0), snr_db=(20, 20))


def test_the_papers_features_agree_with_scipy_and_librosa(flights):
    samples = flights.samples[:20] + np.linspace(0, 900, 1_024).astype(np.int16)
    features = extract(Waveforms.of(samples, RATE_HZ))
    frames = (samples - samples.mean(axis=1, keepdims=True)) / 32_768
    psd = scipy.signal.welch(frames, RATE_HZ, nperseg=512)[1]
    mel = librosa.feature.melspectrogram(
        y=frames, sr=RATE_HZ, n_fft=512, hop_length=64, n_mels=16, center=False
    )
    mel_db = librosa.power_to_db(mel, top_db=None)
    np.testing.assert_allclose(features["psd_db"], 10 * np.log10(psd), atol=0.01)
    for name, expected in (("spectrogram", mel_db), ("mfcc", librosa.feature.mfcc(S=mel_db, n_mfcc=16))):
        np.testing.assert_allclose(features[name], expected.swapaxes(1, 2).reshape(20, 144), atol=0.01)


@given(st.floats(1e-5, 16), st.floats(100, 4_500), st.sampled_from([np.sin, scipy.signal.square]))
def test_spectra_fit_their_sixteen_bits_from_the_faintest_signal_to_the_loudest(amplitude, hz, wave):
    samples = (amplitude * wave(2 * np.pi * hz / RATE_HZ * np.arange(1_024))).astype(np.float32)
    exact = spectra(at_analysis_rate(samples[None], RATE_HZ))
    features = extract(Waveforms.of([samples], RATE_HZ))
    for name in ("psd_db", "spectrogram"):
        np.testing.assert_allclose(features[name], getattr(exact, name), atol=0.0021)


def test_the_whole_psd_is_welchs_over_all_of_a_recording():
    samples = np.random.default_rng(0).normal(0, 0.1, 5_000).astype(np.float32)
    expected = scipy.signal.welch(samples - samples.mean(), RATE_HZ, nperseg=512, detrend=False)[1]
    found = extract(Waveforms.of([samples], RATE_HZ))["whole_psd_db"][0]
    np.testing.assert_allclose(found[1:], 10 * np.log10(expected[1:192]), atol=0.01)


def test_features_are_small_and_typed(flights):
    features = extract(flights.waveforms)
    assert {name: values.dtype for name, values in features.items() if values.dtype != np.float32} == {
        "quality": np.uint8
    }
    assert sum(values.nbytes for values in features.values()) <= 3_072 * 300
    assert {len(values) for values in extract(Waveforms.of([], RATE_HZ)).values()} == {0}


def test_a_flight_does_not_depend_on_its_batch_mates(flights):
    long = as_long_recordings(flights.samples[:3], np.random.default_rng(0))
    others = Waveforms.of([*long, flights.samples[0, 200:900].astype(np.float32) / 32_768], 8_000)
    batch = Waveforms.join([others, flights.waveforms])
    together = extract(batch)
    for row in [0, 2, 3, 4, 19, 255, 256, 303]:
        for name, values in extract(batch.take(np.array([row]))).items():
            np.testing.assert_array_equal(values[0], together[name][row], name)


@pytest.mark.parametrize("rate_hz", [4_000, 8_000, 44_100, 250_000])
def test_any_rate_gives_the_same_flight(flights, rate_hz):
    resampled = [soxr.resample(samples, RATE_HZ, rate_hz) for samples in flights.samples[:30]]
    features, native = extract(Waveforms.of(resampled, rate_hz)), extract(flights.waveforms)
    np.testing.assert_allclose(features["f0_hz"], flights.f0_hz[:30], rtol=0.01)
    np.testing.assert_allclose(features["f0_power_db"], native["f0_power_db"][:30], atol=0.5)
    np.testing.assert_allclose(features["snr_db"], native["snr_db"][:30], atol=5)


def test_a_long_recording_gives_its_flight_and_the_control_does_not(flights):
    waveforms = Waveforms.of(as_long_recordings(flights.samples[:30], np.random.default_rng(0)), 8_000)
    np.testing.assert_allclose(extract(waveforms)["f0_hz"], flights.f0_hz[:30], rtol=0.01)
    assert np.isnan(extract(waveforms, quietest=True)["f0_hz"]).all()


def test_duration_and_signal_to_noise_are_the_simulated_ones(flights):
    features = extract(flights.waveforms)
    assert np.quantile(np.abs(features["duration_s"] / flights.duration_s - 1), 0.95) < 0.15
    assert np.quantile(np.abs(features["snr_db"] - 20), 0.95) < 2
    short, long = (
        features["f0_uncertainty_hz"][rows] for rows in np.split(np.argsort(flights.duration_s), 2)
    )
    assert 4 < np.median(long) < np.median(short) < 30


@pytest.mark.parametrize("sign", [1, -1], ids=["backscatter", "shadow"])
@pytest.mark.parametrize("ratio", [0.5, 2])
def test_body_and_harmonic_ratios(sign, ratio):
    clock_s = np.arange(4_000) / RATE_HZ
    phase = 2 * np.pi * 430 * clock_s
    beat = np.cos(phase) + 0.5 * np.cos(2 * phase) + 0.25 * np.cos(3 * phase)
    beat -= beat.min()
    transit = np.exp(-0.5 * ((clock_s - 0.2) / 0.03) ** 2) * (ratio * beat.mean() + beat)
    features = extract(Waveforms.of([(0.3 + sign * 0.05 * transit).astype(np.float32)], RATE_HZ))
    assert features["body_wing_ratio"][0] == pytest.approx(ratio, rel=0.15)
    assert features["harmonic2_ratio"][0] == pytest.approx(0.5, rel=0.05)
    assert features["harmonic3_ratio"][0] == pytest.approx(0.25, rel=0.05)
    assert features["quality"][0] == 0


@given(
    st.one_of(
        arrays(np.int16, st.integers(40, 3_000)),
        arrays(np.float32, st.integers(40, 3_000), elements=st.floats(-16, 16, width=32)),
    ),
    st.sampled_from([4_000, 8_000, RATE_HZ, 9_604, 48_000, 250_000]),
)
def test_whatever_passes_screening_has_features(samples, rate_hz):
    waveforms = Waveforms.of([samples], rate_hz)
    assume(not faults(waveforms))
    features = extract(waveforms)
    insect = not features["quality"][0] & NOT_AN_INSECT.value
    for name, values in features.items():
        assert np.isfinite(values).all() == (insect or name not in (*MEASURES, "harmonics_db")), name
