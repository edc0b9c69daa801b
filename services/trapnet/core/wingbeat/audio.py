"""Recordings from audio files."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.screening import rate_fault
from trapnet.core.wingbeat.waveforms import Samples

AUDIO_SUFFIXES = (".wav", ".wave", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".ogg", ".mp3")

#: A file up to this long is one flight. A longer one is a continuous signal.
MAX_TRIGGERED_S = 2.0

_NARROW_SUBTYPES = ("PCM_16", "PCM_S8", "PCM_U8")
# libsndfile reads a cut-off file without complaint, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
# Recorders that write to a pipe cannot know the length, and put a number near 2³¹ or 2³² in its place.
_OPEN_ENDED_BYTES = 0x7FFF0000


@dataclass(frozen=True)
class Recording:
    """One channel, as it was stored: int16 for 8-bit and 16-bit files, otherwise float32."""

    samples: Samples
    sample_rate_hz: int

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate_hz


def read_audio(source: Path | bytes, *, max_samples: int | None = None) -> Recording:
    """Read a whole file. Of several channels, the one that varies most is kept.

    `max_samples` counts every channel, and is checked before anything is decoded.
    """
    with open_audio(source) as file:
        if max_samples is not None and file.frames * file.channels > max_samples:
            raise BadInput(
                f"the recording holds {file.frames * file.channels:,} samples, over the limit of "
                f"{max_samples:,}; send it in shorter pieces"
            )
        return read_span(file, file.frames)


@contextmanager
def open_audio(source: Path | bytes) -> Iterator[soundfile.SoundFile]:
    """Open a file whose header is sound. Failures to decode it, then or later, become `BadInput`."""
    try:
        with soundfile.SoundFile(io.BytesIO(source) if isinstance(source, bytes) else bytes(source)) as file:
            if (short := _SHORT_CHUNK.search(file.extra_info)) and (
                int(short[2]) < int(short[1]) < _OPEN_ENDED_BYTES
            ):
                raise BadInput(
                    f"the file is truncated: its header promises {int(short[1]):,} bytes and "
                    f"{int(short[2]):,} are there; copy it again"
                )
            if not file.frames:
                raise BadInput("the recording is empty: it has a header and no samples")
            if fault := rate_fault(file.samplerate):
                raise BadInput(fault)
            yield file
    except soundfile.LibsndfileError as error:
        # Reading the first byte also raises the system's own error for a missing or forbidden file.
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as raw:
            if not raw.read(1):
                raise BadInput("the file is empty") from error
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise BadInput(f"not audio, or damaged or truncated ({cause}); give a WAV or FLAC file") from error


def sample_type(file: soundfile.SoundFile) -> np.dtype[np.int16 | np.float32]:
    return np.dtype(np.int16 if file.subtype in _NARROW_SUBTYPES else np.float32)


def read_span(file: soundfile.SoundFile, count: int) -> Recording:
    """The next `count` samples of an open file."""
    channels = file.read(count, sample_type(file).name, always_2d=True)
    # An MP3 file's length is an estimate.
    if len(channels) < count and file.format != "MP3":
        raise BadInput("the file is truncated: it ends before its header says; copy it again")
    with np.errstate(all="ignore"):
        strongest = channels.var(axis=0).argmax() if file.channels > 1 else 0
    return Recording(np.ascontiguousarray(channels[:, strongest]), file.samplerate)
