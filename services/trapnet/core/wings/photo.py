"""Decodes a photo from its bytes, whatever its name, within limits that are checked first."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from trapnet.core.errors import BadInput

Pixels = NDArray[np.uint8]

PHOTO_SUFFIXES = (".bmp", ".heic", ".heif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
#: Room for an uncompressed 16-bit colour TIFF from a 20 MP microscope camera.
MAX_PHOTO_BYTES = 128 * 2**20
MAX_PIXELS = 65_000_000
MIN_SIDE_PX = 48

_MEDIA_TYPES = {
    "JPEG": "image/jpeg",
    "PNG": "image/png",
    "TIFF": "image/tiff",
    "WEBP": "image/webp",
    "BMP": "image/bmp",
    "HEIF": "image/heic",
}

pi_heif.register_heif_opener()
# Our own limit is lower than the one at which Pillow warns, and gives a reason.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Photo:
    """`rgb` is upright, 8-bit and opaque, and `reduction` times smaller each way than the file's picture."""

    rgb: Pixels
    media_type: str
    reduction: float


def read_photo(path: Path) -> bytes:
    """The bytes of a file, unless there are too many."""
    try:
        _check_bytes(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"the file cannot be read ({error.strerror}); check its path") from None


def decode(data: bytes, *, long_side_px: int = 720) -> Photo:
    """Decode, shrinking by a whole factor that leaves at least `long_side_px` on the longer side."""
    _check_bytes(len(data))
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=list(_MEDIA_TYPES))
        # Many cameras write JPEG with a second picture inside, which Pillow calls MPO.
        media_type = _MEDIA_TYPES.get(image.format or "", "image/jpeg")
        width, height = image.size
        _check_pixels(width, height)
        factor = max(1, max(width, height) // long_side_px)
        image.draft(None, (max(1, width // factor), max(1, height // factor)))
        ImageOps.exif_transpose(image, in_place=True)
        rgb = _opaque_rgb(image, data, max(1, max(image.size) // long_side_px))
    except BadInput:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadInput(
            f"the photo has far more than the {MAX_PIXELS // 10**6} megapixels allowed; crop or shrink it"
        ) from None
    except UnidentifiedImageError:
        raise BadInput(
            "the file is damaged, or is not a JPEG, PNG, TIFF, HEIC, WebP or BMP photo; export it again"
        ) from None
    except Exception as error:  # Each format's decoder has errors of its own.
        raise BadInput(f"the photo is damaged ({str(error).strip()[:80]}); export or copy it again") from None
    return Photo(rgb, media_type, max(width, height) / max(rgb.shape))


def encode_png(pixels: Pixels) -> bytes:
    """A grey or RGB picture as PNG."""
    ordered = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    return cv2.imencode(".png", ordered)[1].tobytes()


def _check_bytes(size: int) -> None:
    if not size:
        raise BadInput("the file is empty; export or copy the photo again")
    if size > MAX_PHOTO_BYTES:
        raise BadInput(
            f"the file holds {size / 2**20:.0f} MB and the limit is {MAX_PHOTO_BYTES // 2**20} MB; "
            "crop it or save it compressed"
        )


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(
            f"the photo has {width} × {height} pixels, more than the {MAX_PIXELS // 10**6} megapixels "
            "allowed; crop or shrink it"
        )
    if min(width, height) < MIN_SIDE_PX:
        raise BadInput(f"the photo has only {width} × {height} pixels; send the original, not a thumbnail")


def _opaque_rgb(image: Image.Image, data: bytes, factor: int) -> Pixels:
    if image.mode.startswith(("I", "F")):
        return _from_deep(np.asarray(image), factor)
    if not image.has_transparency_data:
        rgb = np.asarray((image if image.mode == "RGB" else image.convert("RGB")).reduce(factor))
        if rgb.max() < 64 and image.format in ("TIFF", "PNG"):
            # Pillow keeps the top 8 of 16 colour bits, of which a 10- or 12-bit camera fills few or none.
            deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
            if deep is not None and deep.dtype == np.uint16:
                return _from_deep(deep, factor)[..., ::-1].copy()
        return rgb
    rgba = (image if image.mode == "RGBA" else image.convert("RGBA")).reduce(factor)
    # A wing that is already cut out goes on white, as in transmitted light.
    return np.asarray(Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB"))


def _from_deep(pixels: NDArray[np.generic], factor: int) -> Pixels:
    """Scale by the brightest value, since the file does not say how many of its bits the camera filled."""
    values = pixels if pixels.dtype == np.uint16 else np.nan_to_num(pixels.astype(np.float32), copy=False)
    size = (max(1, pixels.shape[1] // factor), max(1, pixels.shape[0] // factor))
    small = cv2.resize(values, size, interpolation=cv2.INTER_AREA).astype(np.float32)  # type: ignore[arg-type]
    brightest = max(float(np.quantile(small[::3, ::3], 0.999)), 1e-6)
    scaled: Pixels = np.clip(small * (250 / brightest) + 0.5, 0, 255).astype(np.uint8)
    return scaled if scaled.ndim == 3 else np.dstack([scaled] * 3)
