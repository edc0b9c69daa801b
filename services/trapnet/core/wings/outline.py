"""Finds the wing in a photo: the densest connected network of edges.

Edges look the same on a light, dark, coloured or unevenly lit background, so no background is assumed.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.wings.photo import Pixels

#: The search runs on a copy whose longer side has this many pixels.
_SEARCH_PX = 560
#: Gradients are in grey levels per pixel. Fainter ones than these are rounding and JPEG blocks.
_FAINTEST_EDGE, _FAINTEST_VEIN = 0.9, 2.5
#: How far an edge spreads beyond the thing that makes it.
_HALO_PX = 1.5
_MAX_LINE_ENDS = 150
_MIN_ELONGATION, _MAX_ELONGATION = 1.3, 9.0

_NO_WING = "no wing was found"
_ADVICE = "photograph one wing, flat and in focus, on a plain background"


@dataclass(frozen=True)
class Outline:
    """`points` are the wing's margin as (x, y) in the photo's pixels."""

    points: NDArray[np.float32]
    warnings: tuple[str, ...]


def find_outline(rgb: Pixels) -> Outline:
    """Raises BadInput when nothing in the photo is shaped and veined like a wing."""
    height, width = rgb.shape[:2]
    scale = min(1, _SEARCH_PX / max(height, width))
    size = np.maximum(np.rint([width * scale, height * scale]), 8).astype(int)
    small = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA)
    networks = _networks(*_edges(small))
    if not networks:
        raise BadInput(f"{_NO_WING}: the photo is blank or far out of focus; {_ADVICE}")
    shapes = [(network, _margin(network)) for network in networks]
    faults = [_fault(*shape) for shape in shapes]
    wings = [margin for (_, margin), fault in zip(shapes, faults, strict=True) if not fault]
    if not wings:
        raise BadInput(f"{_NO_WING}: {faults[0]}; {_ADVICE}")
    margin, warnings = wings[0], []
    if any(cv2.contourArea(other) > 0.5 * cv2.contourArea(margin) for other in wings[1:]):
        warnings.append("more than one wing")
    if _share_at_frame(margin, small.shape) > 0.06:
        warnings.append("cut off by the frame")
    points = (margin + 0.5) * ([width, height] / size) - 0.5
    return Outline(points.astype(np.float32), tuple(warnings))


def _edges(small: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Faint edges, such as the margin of a clear membrane, and strong ones, such as veins."""
    smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 0.9)
    across, down = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    gradient = np.sqrt(cv2.transform(across * across + down * down, np.full((1, 3), 1 / 3)))
    sample = gradient[::2, ::2].ravel()
    # Blank corners, as on a turned photo, have no noise and must not hide that of the rest.
    grainy = sample[sample > 0.02]
    noise = max(np.quantile(sample, 0.3), min(np.quantile(grainy, 0.3), 0.35) if len(grainy) else 0)
    # Each edge is judged against the strongest nearby, so that a scale bar cannot drown a pale wing.
    nearby = cv2.dilate(gradient, np.ones((41, 41), np.uint8))
    faint = gradient > np.maximum(max(4.5 * noise, _FAINTEST_EDGE), 0.04 * nearby)
    return faint, gradient > max(8 * noise, _FAINTEST_VEIN)


def _networks(faint: NDArray[np.bool_], strong: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """The few largest networks of edges, as masks, the most wing-like first."""
    joined = _without_long_lines(cv2.morphologyEx(faint.astype(np.uint8), cv2.MORPH_CLOSE, _disc(2)))
    count, labels = cv2.connectedComponents(joined)
    # Veins crowd together, while the edge of a cover slip or an eyepiece is one lonely line.
    weights = np.bincount(labels[strong], _crowding(joined)[strong] ** 2, minlength=count)
    weights[0] = 0
    best = np.argsort(-weights, kind="stable")[:3]
    return [(labels == label).astype(np.uint8) for label in best if weights[label] > 0.15 * weights.max()]


def _without_long_lines(edges: NDArray[Any]) -> NDArray[Any]:
    """Erase straight lines that run from frame to frame: a cover slip's edge, or that of a turned photo."""
    height, width = edges.shape
    thick = cv2.dilate(edges, _disc(1))
    rim = thick.copy()
    rim[2:-2, 2:-2] = 0
    ends = np.argwhere(rim)
    ends = ends[:: len(ends) // _MAX_LINE_ENDS + 1]
    first, last = (ends[each] for each in np.triu_indices(len(ends), 1))
    long = np.abs(last - first).max(axis=1, initial=0) > 0.25 * min(height, width)
    first, last = first[long], last[long]
    steps = np.linspace(0, 1, 40)[:, None, None]
    rows, columns = np.rint(first + steps * (last - first)).astype(int).transpose(2, 0, 1)
    whole = thick[rows, columns].mean(axis=0) > 0.94
    if not whole.any():
        return edges
    # A line through a tightly cropped wing is crowded all the way.
    whole &= (_crowding(edges)[rows, columns] < 0.45).mean(axis=0) > 0.3
    lines = np.zeros_like(edges)
    cv2.polylines(
        lines, list(np.stack([first[whole], last[whole]], axis=1)[..., ::-1].astype(np.int32)), False, 1, 7
    )
    rest = edges & (lines ^ 1)
    # Where a line crosses the wing, there are edges on both sides of it to mend the cut from.
    result: NDArray[Any] = rest | (edges & cv2.morphologyEx(rest, cv2.MORPH_CLOSE, _disc(9)))
    return result


def _crowding(edges: NDArray[Any]) -> NDArray[Any]:
    return cv2.GaussianBlur(edges.astype(np.float32), (0, 0), 10)


def _share_at_frame(margin: NDArray[Any], shape: tuple[int, ...]) -> float:
    reach = _HALO_PX + 1
    return float(((margin <= reach) | (margin >= np.array(shape[1::-1]) - 1 - reach)).any(axis=1).mean())


def _margin(network: NDArray[Any]) -> NDArray[Any]:
    """Close the gaps between vein ends, then shave off hairs and whatever dust hangs on by a thread."""
    breadth, length = sorted(cv2.minAreaRect(cv2.findNonZero(network))[1])
    gap, thread = 0.16 * length, 0.014 * length
    pad = int(gap) + 2
    left, top, width, height = cv2.boundingRect(network)
    body = np.pad(network[top : top + height, left : left + width], pad)
    body = _shrink(_grow(body, gap), gap) | body
    body = cv2.fillPoly(body, [_largest_contour(body)], 1)
    # Only the base, which lies at one end, may be narrow: a bump on a side is dust.
    blade = _grow(_shrink(body, 0.25 * breadth), 0.25 * breadth)
    if blade.any():
        rows, columns = np.nonzero(blade)
        _, axes = cv2.PCACompute(np.column_stack([columns, rows]).astype(np.float32), np.empty(0))
        along = np.add.outer(np.arange(body.shape[0]) * axes[0, 1], np.arange(body.shape[1]) * axes[0, 0])
        low, high = np.quantile(along[rows, columns], [0.1, 0.9])
        body = np.where((along > low) & (along < high), blade, body)
    shaved = _grow(_shrink(body, thread + _HALO_PX), thread)
    contour = _largest_contour(shaved if shaved.any() else body)
    return np.asarray(contour[:, 0] + [left - pad, top - pad], np.int32)


def _fault(network: NDArray[Any], margin: NDArray[Any]) -> str:
    """Why this is no wing, or nothing if it may be one."""
    breadth, length = sorted(cv2.minAreaRect(margin)[1])
    area = cv2.contourArea(margin)
    if length < max(24, 0.07 * max(network.shape)):
        return "there are only specks, or the wing is a tiny part of the photo"
    if area > 0.93 * network.size:
        return "detail fills the whole frame"
    if not _MIN_ELONGATION * breadth < length < _MAX_ELONGATION * breadth or not (
        0.5 < area / (length * breadth) < 0.94
    ):
        return "the largest object is not shaped like a wing"
    inside = _shrink(np.pad(cv2.fillPoly(np.zeros_like(network), [margin], 1), 1), 0.2 * breadth)[1:-1, 1:-1]
    if not inside.any() or network[inside > 0].mean() < 0.04:
        return "the largest object shows no veins"
    return ""


def _largest_contour(mask: NDArray[Any]) -> NDArray[Any]:
    return max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)


def _disc(radius: int) -> NDArray[Any]:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _shrink(mask: NDArray[Any], radius: float) -> NDArray[Any]:
    # A distance transform costs the same at any radius, unlike erosion.
    return (cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5) > radius).astype(np.uint8)


def _grow(mask: NDArray[Any], radius: float) -> NDArray[Any]:
    return np.asarray(_shrink(mask ^ 1, radius) ^ 1)
