"""The published preparation of a wing photo, alone."""

import io
import time

import cv2
import numpy as np
import skimage
from PIL import Image

from trapnet.core.wings.outline import find_outline


def baseline_seconds(photo_bytes):
    """The time that scikit-image takes to turn, equalise and filter a photo as Nolte et al. do.

    They turn the whole RGBA photo and its mask, crop to the wing, and equalise that at full size. Decoding,
    their background-removal network, measuring the angle and their classifier are not counted.
    """
    rgb = np.asarray(Image.open(io.BytesIO(photo_bytes)).convert("RGB"))
    points = find_outline(rgb).points
    mask = cv2.fillPoly(np.zeros(rgb.shape[:2], np.uint8), [points.astype(np.int32)], 1)
    degrees = 90 - np.degrees(skimage.measure.regionprops(mask)[0].orientation)
    cut_out = np.dstack([rgb, np.full_like(mask, 255)]) * mask[..., None]
    rotate, equalise, median = (
        skimage.transform.rotate,
        skimage.exposure.equalize_adapthist,
        skimage.filters.median,
    )

    start = time.perf_counter()
    level = rotate(cut_out, degrees, mode="edge", preserve_range=True)
    level_mask = rotate(mask > 0, degrees, mode="edge", preserve_range=True)
    rows, columns = (np.flatnonzero(level_mask.any(axis=axis)) for axis in (1, 0))
    grey = level[rows[0] : rows[-1], columns[0] : columns[-1], :3].mean(axis=2) / 255
    median(equalise(grey, clip_limit=0.5, nbins=32), skimage.morphology.disk(2))
    return time.perf_counter() - start
