import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from trapnet.client.recordings import file_items
from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.audio import read_audio
from trapnet.v1.ingest_pb2 import RECORDING_KIND_CONTINUOUS

TONE = (8_000 * np.sin(np.arange(4_000) / 3)).astype(np.int16)


def encoded(samples=TONE, rate_hz=8_000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, format=format, subtype=subtype)
    return file.getvalue()


@pytest.mark.parametrize("format", ["WAV", "FLAC", "AIFF", "W64", "RF64"])
def test_sixteen_bit_samples_come_back_exactly(format):
    recording = read_audio(encoded(format=format))
    assert (recording.samples.dtype, recording.sample_rate_hz) == (np.int16, 8_000)
    np.testing.assert_array_equal(recording.samples, TONE)


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_wider_samples_come_back_as_floats(subtype):
    samples = read_audio(encoded(TONE / 32_768, subtype=subtype)).samples
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples, TONE / 32_768, atol=1e-6)


def test_the_channel_that_varies_most_is_kept():
    stereo = np.stack([np.full_like(TONE, 30_000), TONE], axis=1)
    np.testing.assert_array_equal(read_audio(encoded(stereo)).samples, TONE)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (encoded(TONE[:0]), "empty"),
        (b"path,taxon\n" * 20, "not audio"),
        (encoded(rate_hz=3_000), "sample rate"),
        (encoded(rate_hz=384_000), "sample rate"),
        *((encoded(format=format)[:-700], "truncated") for format in ["WAV", "FLAC", "AIFF", "W64", "RF64"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(data, cause, tmp_path):
    (tmp_path / "bad.wav").write_bytes(data)
    for source in (data, tmp_path / "bad.wav"):
        with pytest.raises(BadInput, match=cause):
            read_audio(source)


def test_a_file_written_to_a_pipe_is_not_truncated():
    data = bytearray(encoded())
    data[4:8] = data[40:44] = b"\xff\xff\xff\xff"
    np.testing.assert_array_equal(read_audio(bytes(data)).samples, TONE)


def test_the_limit_counts_every_channel():
    assert len(read_audio(encoded(), max_samples=4_000).samples) == 4_000
    with pytest.raises(BadInput, match="over the limit"):
        read_audio(encoded(np.stack([TONE, TONE], axis=1)), max_samples=4_000)


def test_a_missing_file_is_the_systems_own_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_audio(tmp_path / "gone.wav")


@pytest.mark.parametrize(("count", "continuous"), [(16_000, False), (16_001, True)])
def test_over_two_seconds_is_continuous(count, continuous, tmp_path):
    (tmp_path / "a.wav").write_bytes(encoded(np.resize(TONE, count)))
    (item,) = file_items(tmp_path / "a.wav", "2025-06-02T12:00:00Z")
    assert (item.recording.kind == RECORDING_KIND_CONTINUOUS) is continuous


@given(st.dictionaries(st.integers(0, 60), st.integers(0, 255), max_size=4), st.integers(0, 8_100))
def test_a_damaged_header_is_read_or_refused(changes, length):
    data = bytearray(encoded())
    for at, value in changes.items():
        data[at] = value
    try:
        recording = read_audio(bytes(data[:length]), max_samples=10**6)
    except BadInput:
        return
    assert recording.samples.ndim == 1
    assert len(recording.samples)
