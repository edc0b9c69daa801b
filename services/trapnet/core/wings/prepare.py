"""From a photo to one level wing of 192 × 384 pixels, base to the left and leading edge up."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.wings.outline import find_outline
from trapnet.core.wings.photo import Pixels, decode

HEIGHT, WIDTH = 192, 384
OK = "ok"

#: The published CLAHE: 32 bins, tiles of an eighth of each side, and a clip at half of a tile's pixels.
_CLAHE_BINS, _CLAHE_CLIP = 32, 0.5
_RIM_PX = 7
_MEDIAN_DISC = np.argwhere(np.hypot(*np.mgrid[-2:3, -2:3]) <= 2)
_LOW_RESOLUTION_PX, _MIN_LENGTH_PX = 180, 80
#: Below these, the veins are smeared over several pixels of the prepared wing. See `_sharpness`.
_SOFT, _BLURRED = 0.33, 0.2


@dataclass(frozen=True)
class Wing:
    """A wing cut out of its photo. The arrays are 192 × 384.

    `rgb` is as photographed. `clarity` is the share of the light that each colour lets through, with 255
    for bare background, so it depends little on the lamp or the exposure. A pale wing on a dark
    background is turned to its negative there.
    """

    rgb: Pixels
    clarity: Pixels
    mask: NDArray[np.bool_]
    warnings: tuple[str, ...] = ()
    media_type: str = ""

    @property
    def quality(self) -> str:
        return "; ".join(self.warnings) or OK


def cut_out(photo: bytes) -> Wing:
    """Raises BadInput for a file that is no photo, or a photo with no usable wing."""
    decoded = decode(photo)
    outline = find_outline(decoded.rgb)
    points = outline.points
    length = max(cv2.minAreaRect(points)[1])
    if length * decoded.reduction < _MIN_LENGTH_PX:
        raise BadInput(
            f"the wing is only {length * decoded.reduction:.0f} pixels long; "
            f"magnify it to {WIDTH} or more, or send the full-size photo"
        )
    warnings = list(outline.warnings)
    if length * decoded.reduction < _LOW_RESOLUTION_PX:
        warnings.append("low resolution")
    if length < WIDTH and decoded.reduction > 1:
        finer = decode(photo, long_side_px=round(max(decoded.rgb.shape) * WIDTH / length))
        points = ((points + 0.5) * decoded.reduction / finer.reduction - 0.5).astype(np.float32)
        decoded = finer

    rgb, clarity, mask = _levelled(decoded.rgb, points)
    sharpness = _sharpness(clarity, mask)
    if sharpness < _BLURRED:
        raise BadInput("the wing is far out of focus; focus on the veins and take the photo again")
    if sharpness < _SOFT:
        warnings.append("out of focus")
    turn = _canonical_turn(clarity, mask)
    return Wing(
        rgb[turn].copy(), clarity[turn].copy(), mask[turn].copy(), tuple(warnings), decoded.media_type
    )


def prepared(wing: Wing) -> Pixels:
    """The wing as Nolte et al. prepare it: grey, CLAHE, a median of radius 2, and a background of 0."""
    return equalised(_grey(wing.rgb), wing.mask)


def equalised(grey: NDArray[Any], mask: NDArray[np.bool_]) -> Pixels:
    """The last steps of `prepared`, for a grey picture that may have been augmented first."""
    # Their background remover fades the margin, which CLAHE then turns into a dark rim.
    grey = grey * np.clip(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5) / _RIM_PX, 0, 1)
    bins = np.minimum(grey * (_CLAHE_BINS / max(grey.max(), 1e-6)), _CLAHE_BINS - 1).astype(np.uint8)
    # OpenCV counts its clip in mean bin heights, and always has 256 bins.
    clahe = cv2.createCLAHE(_CLAHE_CLIP * 256, (8, 8)).apply(bins * np.uint8(256 // _CLAHE_BINS))
    padded = np.pad(clahe, 2, mode="edge")
    around = np.stack([padded[y : y + HEIGHT, x : x + WIDTH] for y, x in _MEDIAN_DISC])
    # OpenCV's median has a square window only. Bubbling the larger half out leaves the median on top.
    for last in range(len(around) - 1, len(around) // 2 - 1, -1):
        for index in range(last):
            pair = around[index], around[index + 1]
            around[index], around[index + 1] = np.minimum(*pair), np.maximum(*pair)
    result: Pixels = around[len(around) // 2] * mask
    return result


def _levelled(photo: Pixels, points: NDArray[np.float32]) -> tuple[Pixels, Pixels, NDArray[np.bool_]]:
    moments = cv2.moments(points)
    angle = 0.5 * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    level = points @ rotation.T
    low, high = level.min(axis=0), level.max(axis=0)
    scale = (np.array([WIDTH - 3, HEIGHT - 3]) / (high - low)).min()
    centre = np.array([WIDTH - 1, HEIGHT - 1]) / 2
    to_wing = np.column_stack([scale * rotation, centre - scale * (low + high) / 2])

    # Turn at a whole multiple of the final size and then average, or fine veins would alias.
    over = max(1, int(np.ceil(1 / scale - 0.2)))
    large = over * to_wing + [0, 0, (over - 1) / 2]
    size = (WIDTH * over, HEIGHT * over)
    turned = cv2.warpAffine(photo, large, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    rgb = cv2.resize(turned, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.uint8)
    corners = np.rint(16 * (points @ to_wing[:, :2].T + to_wing[:, 2])).astype(np.int32)
    mask = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), [corners], 1, shift=4) > 0
    return rgb, _clarity(rgb, mask), mask


def _clarity(rgb: Pixels, mask: NDArray[np.bool_]) -> Pixels:
    light = _background(rgb, mask)
    values = rgb.astype(np.float32)
    gain = values - light
    darkest, brightest = np.quantile(_grey(gain)[::2, ::2][mask[::2, ::2]], [0.03, 0.97]).tolist()
    if brightest > -1.5 * darkest:
        share = 1 - gain * (0.8 / max(brightest, 1))
    else:
        # A colour that the lamp lacks is all noise, so it borrows from the others.
        lamp = np.maximum(light[HEIGHT // 2, WIDTH // 2], 1)
        trust = np.minimum(lamp / (0.4 * lamp.max()), 1) ** 4
        mixing = np.diag(trust) + np.outer(1 - trust, trust / trust.sum())
        share = cv2.transform((values + 4) / (np.maximum(light, 0) + 4), mixing)
    clarity: Pixels = np.clip(255 * share + 0.5, 0, 255).astype(np.uint8)
    return clarity


def _grey(colours: NDArray[Any]) -> NDArray[Any]:
    return cv2.transform(np.asarray(colours, np.float32), np.full((1, 3), 1 / 3))


def _background(rgb: Pixels, mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """What the photo would show with no wing: a smooth surface fitted to the pixels around it."""
    y, x = np.mgrid[-1:1:48j, -1:1:96j]
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
    near = cv2.resize(distance, (96, 48), interpolation=cv2.INTER_AREA)
    ring = (near > 3) & (near < 40)
    known, values = terms[ring], cv2.resize(rgb, (96, 48), interpolation=cv2.INTER_AREA)[ring].astype(float)
    fit = np.zeros((6, 3))
    fit[0] = np.median(values, axis=0)
    for _ in range(3):
        error = np.abs(values - known @ fit) @ np.full(3, 1 / 3)
        keep = error <= 4 * np.median(error) + 1
        fit = np.linalg.lstsq(known[keep], values[keep])[0]
    return np.asarray(cv2.resize((terms @ fit).astype(np.float32), (WIDTH, HEIGHT)), np.float32)


def _sharpness(clarity: Pixels, mask: NDArray[np.bool_]) -> float:
    """The strength of detail about a pixel wide, relative to detail a few pixels wide."""
    grey = _grey(clarity)
    fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.8, 1.6, 4))
    return float((fine - medium)[mask].std() / ((medium - coarse)[mask].std() + 1e-6))


def _canonical_turn(clarity: Pixels, mask: NDArray[np.bool_]) -> tuple[slice, slice]:
    """The flips that put the base on the left and the leading edge on top.

    Each cue changes sign when the wing is flipped, so the result does not depend on how it lay.
    """
    ink = (255 - np.minimum.reduce(cv2.split(clarity)).astype(np.float32)) * mask
    columns = np.flatnonzero(mask.any(axis=0))
    ink, mask = ink[:, columns], mask[:, columns]
    breadth = mask.sum(axis=0)
    middle = (np.arange(HEIGHT) @ mask) / breadth
    length = len(columns)

    # The base tapers, and the tip is round.
    end = length // 8
    left, right = breadth[:end].sum(), breadth[-end:].sum()
    taper = (right - left) / (right + left)
    height = (np.arange(HEIGHT)[:, None] - middle) / (breadth.max() / 2)
    base_left = _fan(ink, mask) + 0.15 * taper >= 0

    # The leading edge carries the heavy veins, and the blade hangs below the line from base to tip.
    detail = np.abs(ink - cv2.GaussianBlur(ink, (0, 0), 4)) * mask
    heavy = sum((each * height).sum() / (each.sum() + 1e-6) for each in (ink, detail))
    from_base = middle if base_left else middle[::-1]
    sag = (from_base[end : 4 * end].mean() - from_base[: end // 2].mean()) / breadth.max()
    edge_up = sag - heavy >= 0
    return slice(None, None, 1 if edge_up else -1), slice(None, None, 1 if base_left else -1)


def _fan(ink: NDArray[Any], mask: NDArray[np.bool_]) -> float:
    """Positive when the veins spread towards the right, as they do from a base on the left."""
    smooth = cv2.GaussianBlur(ink, (0, 0), 1.3)
    xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((2, 0), (0, 2), (1, 1)))
    ridge = np.maximum(np.hypot((xx - yy) / 2, xy) - (xx + yy) / 2, 0)
    slope = 0.5 * np.arctan2(2 * xy, xx - yy)
    inner = cv2.erode(mask.astype(np.uint8), np.ones((13, 13), np.uint8), borderValue=0)
    weight = ridge**2 * inner * (np.abs(slope) < 0.9)
    rows = np.arange(HEIGHT)[:, None]
    height = rows - (weight * rows).sum(axis=0) / (weight.sum(axis=0) + 1e-6)
    return float((weight * slope * height).sum() / ((weight * np.abs(height)).sum() + 1e-6))
