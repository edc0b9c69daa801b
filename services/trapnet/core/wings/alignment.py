"""Lays a wing's veins over those of a collection's mean wing, so that a place means the same on each.

The outline alone cannot do this: a torn base or a folded margin shifts and stretches the whole wing.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trapnet.core.wings.prepare import HEIGHT, WIDTH

Picture = NDArray[Any]
#: A 3 × 3 affine matrix that takes a place in the aligned picture to its place in the wing.
Pose = NDArray[np.float64]

_PAD = 16
TEMPLATE_SHAPE = (HEIGHT // 2 + 2 * _PAD, WIDTH // 2 + 2 * _PAD)
_TO_SKETCH = np.array([[0.5, 0, _PAD - 0.25], [0, 0.5, _PAD - 0.25], [0, 0, 1]])
_HALVE = np.diag([0.5, 0.5, 1])
_FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
#: How much better a flipped wing must correlate with the template to overrule the preparation.
_FLIP_MARGIN = 0.04
#: No flip is tried on a wing that correlates this well as it is.
_SURE_MATCH = 0.82
_MAX_STRETCH = 1.6
_ROUNDS = 3
#: More wings than this make a template no better.
TEMPLATE_WINGS = 200


def learn_template(pictures: Sequence[Picture]) -> Picture:
    """The mean vein pattern, sharpened by aligning the wings to it again and again."""
    sketches = [_sketch(picture) for picture in pictures]
    template = np.mean(sketches, axis=0)
    for _ in range(_ROUNDS):
        poses = [_fit(template, sketch) for sketch in sketches]
        # Without this the template would drift and shrink from round to round.
        drift = np.linalg.inv(np.median([pose for _, pose in poses], axis=0))
        moved = [
            warp(sketch, flip @ pose @ drift) for sketch, (flip, pose) in zip(sketches, poses, strict=True)
        ]
        template = np.mean(moved, axis=0)
    result: Picture = template.astype(np.float16)
    return result


def find_pose(picture: Picture, template: Picture) -> Pose:
    flip, pose = _fit(template.astype(np.float32), _sketch(picture))
    result: Pose = np.linalg.inv(_TO_SKETCH) @ flip @ pose @ _TO_SKETCH
    return result


def warp(picture: Picture, pose: Pose, background: float = 0) -> Picture:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, pose[:2], picture.shape[::-1], flags=flags, borderValue=(background,))


def _sketch(picture: Picture) -> Picture:
    """Thin dark lines at half size, about as strong on a pale wing as on a dark one."""
    ink = np.pad(cv2.resize(1 - picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), _PAD)
    lines = np.maximum(_blur(ink, 0.7) - _blur(ink, 2), 0)
    sketch: Picture = lines / (_blur(lines, 6) + lines.mean() + 1e-6)
    return sketch


def _fit(template: Picture, sketch: Picture) -> tuple[Pose, Pose]:
    """The best flip of the sketch, and the pose of the flipped sketch."""
    coarse_template, coarse = (
        cv2.resize(_blur(each, 2), None, fx=0.5, fy=0.5) for each in (template, sketch)
    )
    matches = [_refine(coarse_template, coarse, np.eye(3))[0]]
    if matches[0] < _SURE_MATCH:
        for down, across in _FLIPS[1:]:
            matches.append(_refine(coarse_template, coarse[::down, ::across], np.eye(3))[0] - _FLIP_MARGIN)
    down, across = _FLIPS[np.argmax(matches)]
    flipped = sketch[::down, ::across]
    pose = _refine(_blur(coarse_template, 1.7), _blur(coarse[::down, ::across], 1.7), np.eye(3))[1]
    pose = _refine(coarse_template, coarse[::down, ::across], pose)[1]
    pose = _refine(_blur(template, 1), _blur(flipped, 1), np.linalg.inv(_HALVE) @ pose @ _HALVE)[1]
    rows, columns = np.array(sketch.shape) - 1
    return np.array([[across, 0, columns * (across < 0)], [0, down, rows * (down < 0)], [0, 0, 1.0]]), pose


def _refine(template: Picture, sketch: Picture, start: Pose) -> tuple[float, Pose]:
    """The correlation and a better pose; or 0 and `start` for a wing too unlike the template to settle."""
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 3e-4)
    with suppress(cv2.error):
        match, pose = cv2.findTransformECC(  # type: ignore[call-overload]  # The stub demands a mask.
            template, sketch.copy(), start[:2].astype(np.float32), cv2.MOTION_AFFINE, stop, None, 1
        )
        if np.abs(np.log(np.linalg.svdvals(pose[:, :2]))).max() < np.log(_MAX_STRETCH):
            return match, np.vstack([pose, [0, 0, 1]])
    return 0, start


def _blur(picture: Picture, sigma_px: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), sigma_px)
