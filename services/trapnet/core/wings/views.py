"""The pictures that a network sees: a few fixed views of a wing to identify it, and random ones to learn it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trapnet.core.wings.alignment import Picture, Pose, warp
from trapnet.core.wings.photo import Pixels
from trapnet.core.wings.prepare import HEIGHT, WIDTH, Wing, equalised

#: Wing pigments are yellow to brown, so blue light shows them best. Green is less noisy.
_GREEN_SHARE = 0.2


def transmitted(wing: Wing) -> Picture:
    """The wing in 0-1 on white, with its pigment as dark as it really is. CLAHE would level that away."""
    return _on_white(_grey(wing, _GREEN_SHARE), wing.mask.astype(np.float32))


def aligned_views(picture: Picture, pose: Pose) -> Picture:
    """A darker and a paler copy of a `transmitted` picture in its pose, half a stride of the network apart."""
    views = [
        warp(picture**gamma, pose @ _moved(shift_px=shift), background=1)
        for gamma, shift in ((1.15, (2, 2)), (1 / 1.15, (-2, -2)))
    ]
    pictures: Picture = np.clip(views, 0, 1)
    return pictures


def published_views(prepared: Pixels) -> Picture:
    """Four views of a prepared wing, within the flips, turns and zooms that the paper trains on."""
    picture = prepared / np.float32(255)
    moves = [_moved(degrees=2, zoom=0.95), _moved(degrees=-2, zoom=0.95, mirror=True)]
    pictures: Picture = np.clip([picture, picture[:, ::-1], *(warp(picture, move) for move in moves)], 0, 1)
    return pictures


def random_aligned_view(wing: Wing, pose: Pose, random: np.random.Generator) -> Picture:
    """The wing as another camera, another lamp and a less careful hand might have left it."""
    grey = _grey(wing, random.uniform(0, 0.7)) ** float(np.exp(random.uniform(-0.6, 0.6)))
    grey = _other_camera(1 - (1 - grey) * random.uniform(0.8, 1.1), random)
    for _ in range(random.integers(25)):
        speck = (int(random.integers(WIDTH)), int(random.integers(HEIGHT)))
        cv2.circle(grey, speck, int(random.integers(1, 3)), (random.uniform(0.2, 0.8),), cv2.FILLED)
    mask = wing.mask.astype(np.float32)
    if random.random() < 0.5:
        mask *= _tear(wing.mask, random)
    wobble = np.eye(3)
    wobble[:2, :2] += random.normal(0, 0.012, (2, 2))
    return np.clip(warp(_on_white(grey, mask), pose @ wobble, background=1), 0, 1)


def random_published_view(rgb: Pixels, mask: NDArray[np.bool_], random: np.random.Generator) -> Picture:
    """The paper's augmentation: colour, exposure, focus and noise before CLAHE; flips, zoom and ±4° after."""
    colours = random.dirichlet([2, 2, 2]).astype(np.float32) / 255
    grey = _other_camera((rgb @ colours) ** random.uniform(0.8, 1.2), random, noise=0.03)
    picture = equalised(np.maximum(grey, 0), mask) / np.float32(255)
    move = _moved(
        degrees=random.uniform(-4, 4), zoom=1 / random.uniform(1, 1.1), mirror=random.random() < 0.5
    )
    return np.clip(warp(picture, move), 0, 1)


def _grey(wing: Wing, green_share: float) -> Picture:
    return cv2.transform(wing.clarity.astype(np.float32), np.array([[0, green_share, 1 - green_share]]) / 255)


def _on_white(grey: Picture, mask: Picture) -> Picture:
    picture: Picture = 1 - (1 - grey) * cv2.GaussianBlur(mask, (0, 0), 1.5)
    return picture.clip(0, 1)


def _other_camera(grey: Picture, random: np.random.Generator, noise: float = 0.06) -> Picture:
    grain = cv2.GaussianBlur(random.standard_normal(grey.shape, np.float32), (0, 0), 0.8)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 1.3)
    result: Picture = grey + random.uniform(-1, 1) * detail + random.uniform(0, noise) * grain
    return result


def _tear(mask: NDArray[np.bool_], random: np.random.Generator) -> NDArray[Any]:
    """1 above a straight cut through the trailing edge, and 0 below it."""
    at = int(random.integers(60, 330))
    edge = HEIGHT - mask[::-1, at].argmax() - random.uniform(5, 30)
    line = edge + (at - np.arange(WIDTH)) * (at - WIDTH / 2) / 400
    return np.asarray(np.arange(HEIGHT)[:, None] < line, np.float32)


def _moved(
    *, degrees: float = 0, zoom: float = 1, mirror: bool = False, shift_px: tuple[float, float] = (0, 0)
) -> Pose:
    move = np.vstack(
        [cv2.getRotationMatrix2D(((WIDTH - 1) / 2, (HEIGHT - 1) / 2), degrees, 1 / zoom), [0, 0, 1]]
    )
    move[:2, 2] += shift_px
    result: Pose = move @ np.array([[-1, 0, WIDTH - 1], [0, 1, 0], [0, 0, 1]]) if mirror else move
    return result
