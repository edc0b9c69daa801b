from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.core.wings.simulated import pixel_bomb, saved
from trapnet.core.errors import BadInput
from trapnet.core.wings import photo
from trapnet.core.wings.photo import decode, read_photo
from trapnet.core.wings.simulator import simulate_photo

RGB = simulate_photo(size=(240, 180))
IMAGE = Image.fromarray(RGB)


def likeness(found, expected=RGB):
    return np.corrcoef(found.mean(axis=2).ravel(), expected.mean(axis=2).ravel())[0, 1]


@pytest.mark.parametrize(
    ("mode", "kind", "media_type"),
    [
        ("RGB", "JPEG", "image/jpeg"),
        ("CMYK", "JPEG", "image/jpeg"),
        ("L", "JPEG", "image/jpeg"),
        ("P", "PNG", "image/png"),
        ("RGBA", "PNG", "image/png"),
        ("LA", "PNG", "image/png"),
        ("RGB", "TIFF", "image/tiff"),
        ("F", "TIFF", "image/tiff"),
        ("RGB", "WEBP", "image/webp"),
        ("RGB", "BMP", "image/bmp"),
    ],
)
def test_formats(mode, kind, media_type):
    found = decode(saved(IMAGE.convert(mode, palette=Image.Palette.ADAPTIVE), kind))
    assert found.media_type == media_type
    assert likeness(found.rgb) > 0.97


def test_heic():
    # The file holds `RGB`; our HEIC library only decodes.
    found = decode(Path(__file__).with_name("simulated-wing.heic").read_bytes())
    assert found.media_type == "image/heic"
    assert likeness(found.rgb) > 0.95


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("colour", [True, False])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_sixteen_bit_files_however_many_bits_the_camera_filled(bits, colour, suffix):
    deep = RGB.astype(np.uint16) << (bits - 8)
    found = decode(cv2.imencode(suffix, deep[..., ::-1] if colour else deep[..., 1])[1].tobytes()).rgb
    assert likeness(found) > 0.99
    assert found.max() > 200


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert likeness(decode(saved(IMAGE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)).rgb) > 0.97


def test_what_is_transparent_turns_white():
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:10] = 0
    assert (decode(saved(rgba)).rgb[:10] == 255).all()


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_large_photo_is_shrunk_as_it_is_read(kind):
    found = decode(saved(IMAGE.resize((3000, 2000)), kind))
    assert (found.rgb.shape, found.reduction) == ((500, 750, 3), 4)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "not a JPEG"),
        (saved(IMAGE, "JPEG")[:2000], "damaged"),
        (saved(IMAGE.resize((40, 30))), "thumbnail"),
        (pixel_bomb(9_000), "9000 × 9000 pixels"),
        (pixel_bomb(11_000), "megapixels"),
        (pixel_bomb(), "megapixels"),
    ],
    ids=["empty", "pdf", "cut short", "tiny", "81 MP", "121 MP", "900 MP"],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_get_a_reason(data, reason):
    with pytest.raises(BadInput, match=reason):
        decode(data)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(photo.MAX_PHOTO_BYTES + 1)
    with pytest.raises(BadInput, match="limit is 128 MB"):
        read_photo(tmp_path / "huge.tif")


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP"]), st.integers(0, 300), st.binary(min_size=1, max_size=4)
)
def test_damage_gives_a_picture_or_a_reason(kind, at, junk):
    data = saved(IMAGE.reduce(3), kind)
    try:
        found = decode(data[:at] + junk + data[at + len(junk) :])
    except BadInput:
        return
    assert (found.rgb.dtype, found.rgb.shape[2]) == (np.uint8, 3)
