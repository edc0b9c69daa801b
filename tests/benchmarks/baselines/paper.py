"""The trap paper's method as a plain script. It imports nothing of trapnet."""

from dataclasses import dataclass

import librosa
import numpy as np
import scipy.signal
import soxr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline

RATE_HZ = 9_603
# Made once, as a careful script would.
_MEL_FILTERS = librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=16)


def strongest_frame(samples, rate_hz):
    """1,024 int16 samples at the paper's rate, around a recording's loudest moment."""
    if (len(samples), rate_hz) == (1_024, RATE_HZ):
        return samples
    samples = soxr.resample(samples, rate_hz, RATE_HZ)
    start = np.clip(np.abs(np.diff(samples)).argmax() - 512, 0, len(samples) - 1_024)
    return samples[start : start + 1_024]


def plain_features(samples):
    """The paper's five features by SciPy and librosa, for one int16 frame or a matrix of them."""
    frames = samples.astype(np.float32) / 32_768
    frames -= frames.mean(axis=-1, keepdims=True)
    frequencies_hz, psd = scipy.signal.welch(frames, RATE_HZ, nperseg=512)
    psd_db = 10 * np.log10(psd + 1e-20)
    band = (frequencies_hz >= 300) & (frequencies_hz <= 900)
    power = np.abs(librosa.stft(frames, n_fft=512, hop_length=64, center=False)) ** 2
    spectrogram = librosa.power_to_db(_MEL_FILTERS @ power, top_db=None)
    mfcc = librosa.feature.mfcc(S=spectrogram, n_mfcc=16)
    flat = (*frames.shape[:-1], 144)
    return {
        "psd_db": psd_db,
        "f0_hz": frequencies_hz[band][psd_db[..., band].argmax(axis=-1)],
        "f0_power_db": psd_db[..., band].max(axis=-1),
        "spectrogram": spectrogram.swapaxes(-1, -2).reshape(flat),
        "mfcc": mfcc.swapaxes(-1, -2).reshape(flat),
    }


@dataclass(frozen=True)
class PaperModel:
    """It can be pickled, to reach the baseline's processes."""

    genus: Pipeline
    sex: dict[str, HistGradientBoostingClassifier]
    #: The same model as one of our model files.
    onnx: bytes

    def classify(self, samples, rate_hz):
        """The genus, sex and fundamental of one flight."""
        features = plain_features(strongest_frame(samples, rate_hz))
        genus = str(self.genus.predict(features["spectrogram"][None])[0])
        return genus, str(self.sex[genus].predict(features["mfcc"][None])[0]), float(features["f0_hz"])
