"""A 6 MP wing photo, from bytes to answer, against the published preparation alone.

Run `python -m tests.benchmarks.wings [SEED]`.
"""

import io
import sys
import time

import cv2
import numpy as np
import skimage
from PIL import Image

from tests.core.wings.simulated import model_file
from trapnet.core.wings import simulator
from trapnet.core.wings.identify import examine
from trapnet.core.wings.model import WingModel
from trapnet.core.wings.outline import find_outline


def six_megapixel_jpeg(seed):
    """A simulated photo of 3000 × 2000 pixels, three quarters of it spanned by the wing. New for each seed."""
    degrees = np.random.default_rng(seed).uniform(-25, 25)
    return simulator.simulate_jpeg(
        simulator.TAXA[seed % 4], seed, size=(3000, 2000), degrees=degrees, span=1.1
    )


def baseline_seconds(photo_bytes, clock=time.perf_counter):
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

    start = clock()
    level = rotate(cut_out, degrees, mode="edge", preserve_range=True)
    level_mask = rotate(mask > 0, degrees, mode="edge", preserve_range=True)
    rows, columns = (np.flatnonzero(level_mask.any(axis=axis)) for axis in (1, 0))
    grey = level[rows[0] : rows[-1], columns[0] : columns[-1], :3].mean(axis=2) / 255
    median(equalise(grey, clip_limit=0.5, nbins=32), skimage.morphology.disk(2))
    return clock() - start


def main(seed):
    model = WingModel(model_file())
    examine(six_megapixel_jpeg(seed), model)
    ours, baseline = [], []
    for photo in map(six_megapixel_jpeg, range(seed + 1, seed + 6)):
        start = time.process_time()
        examine(photo, model)
        ours.append(time.process_time() - start)
        baseline.append(baseline_seconds(photo, time.process_time))
    ours_s, baseline_s = np.median(ours), np.median(baseline)
    print(
        f"CPU-seconds a photo: ours {ours_s:.3f}, baseline {baseline_s:.2f}, ratio {baseline_s / ours_s:.1f}"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
