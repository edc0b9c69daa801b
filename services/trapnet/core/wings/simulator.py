"""Simulated microscope photos of the wings of made-up taxa, for tests, benchmarks and the demo.

A score on them shows that the code works, and nothing about real insects.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trapnet.core.wings.photo import Pixels


@dataclass(frozen=True)
class _Pattern:
    """Places run from 0 at the base to 1 at the tip, and from 0 at the leading edge to 1 at the trailing."""

    breadth: float
    cross_veins: tuple[float, ...]
    #: Along, across, and the half-length and half-breadth of each patch of pigment.
    patches: tuple[tuple[float, float, float, float], ...] = ()
    scales: int = 0


_PATTERNS = {
    "Fictus clarus": _Pattern(0.36, (0.45, 0.6, 0.7)),
    "Fictus fasciatus": _Pattern(0.37, (0.5, 0.55, 0.7), ((0.42, 0.5, 0.035, 0.6), (0.72, 0.5, 0.035, 0.6))),
    "Fictus punctatus": _Pattern(
        0.34, (0.4, 0.62, 0.6), ((0.35, 0.3, 0.03, 0.1), (0.58, 0.65, 0.03, 0.1), (0.8, 0.35, 0.03, 0.1))
    ),
    "Fictus squamosus": _Pattern(0.27, (0.6, 0.58, 0.55), scales=900),
    "Fictus apicalis": _Pattern(0.35, (0.35, 0.5, 0.75), ((0.92, 0.4, 0.1, 0.5),)),
    "Fictus costalis": _Pattern(0.31, (0.65, 0.4, 0.5), ((0.6, 0.05, 0.35, 0.22),)),
}
TAXA = tuple(_PATTERNS)
#: The colour of each made-up device's background. On the dark field a wing shines.
DEVICES = {"bright field": (226, 229, 232), "teal lamp": (45, 195, 205), "dark field": (14, 15, 18)}

_CANVAS = (400, 800)
_LENGTH_PX = 720
_PIGMENT = np.array([0.9, 1.4, 2.2], np.float32)


def simulate_photo(
    taxon: str = TAXA[0],
    seed: int = 0,
    *,
    device: str = "bright field",
    size: tuple[int, int] = (800, 600),
    degrees: float | None = None,
    mirrored: bool | None = None,
    span: float = 0.78,
) -> Pixels:
    """An RGB photo of `size` (width, height), with dust, noise and uneven light.

    `seed` picks the specimen. It lies any way round, unless `degrees` and `mirrored` say how; at 0 and
    False its base is to the left and its leading edge up. It is about `span` times as long as the
    photo's shorter side.
    """
    random = np.random.default_rng([seed, TAXA.index(taxon)])
    density = _wing(_PATTERNS[taxon], random)
    width, height = size
    angle, flip = random.uniform(0, 360), random.random() < 0.5
    if flip if mirrored is None else mirrored:
        density = density[::-1]
    zoom = random.uniform(0.9, 1.1) * span * min(size) / _LENGTH_PX
    place = cv2.getRotationMatrix2D(
        (_CANVAS[1] / 2, _CANVAS[0] / 2), angle if degrees is None else degrees, zoom
    )
    place[:, 2] += (np.array(size) - _CANVAS[::-1]) / 2 + random.uniform(-0.04, 0.04, 2) * min(size)
    density = cv2.warpAffine(cv2.GaussianBlur(density, (0, 0), max(0.7, 0.5 / zoom)), place, size)
    for x, y in random.random((10, 2)) * size:
        cv2.circle(density, (int(x), int(y)), 1 + int(random.uniform(0, 0.004) * width), (0.4,), cv2.FILLED)

    x, y = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    light = (1 - 0.09 * (x * x + y * y) + random.uniform(-0.05, 0.05) * x)[..., None]
    passed = np.exp(-density[..., None] * _PIGMENT)
    background = np.array(DEVICES[device], np.float32)
    rgb = light * (
        background + 220 * (1 - passed[..., ::-1]) if device == "dark field" else background * passed
    )
    rgb += 1.5 * random.standard_normal((height, width, 1), np.float32)
    photo: Pixels = np.clip(rgb, 0, 255).astype(np.uint8)
    return photo


def simulate_jpeg(taxon: str = TAXA[0], seed: int = 0, **options: Any) -> bytes:
    """`simulate_photo` as a camera would save it."""
    return cv2.imencode(".jpg", simulate_photo(taxon, seed, **options)[..., ::-1])[1].tobytes()


def write_collection(
    folder: Path, *, taxa: Sequence[str] = TAXA[:4], specimens: int = 8, seed: int = 0
) -> Path:
    """Write a photo of each of `specimens` of each taxon, on two devices in turn. Returns the manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "taxon", "group", "device", "simulated"])
        for taxon in taxa:
            for number in range(seed * specimens, (seed + 1) * specimens):
                specimen, device = f"{taxon.replace(' ', '-').lower()}-{number}", list(DEVICES)[number % 2]
                (folder / f"{specimen}.jpg").write_bytes(simulate_jpeg(taxon, number, device=device))
                rows.writerow([f"{specimen}.jpg", taxon, specimen, device, "true"])
    return manifest


def _wing(pattern: _Pattern, random: np.random.Generator) -> NDArray[Any]:
    """The wing's optical density."""
    breadth = pattern.breadth * random.normal(1, 0.03) * _LENGTH_PX

    def at(along: Any, across: Any) -> Any:
        along = np.clip(along, 0, 1)
        swell = 0.07 * (along < 0.5) * (1 - 2 * along) + 1.02 * np.sin(np.pi * along**1.15).clip(0) ** 0.6
        y = 0.4 * _CANVAS[0] + breadth * (swell * (across - 0.3) + 0.08 * along)
        return np.rint(np.stack(np.broadcast_arrays(40 + _LENGTH_PX * along, y), axis=-1)).astype(np.int32)

    along = np.linspace(0, 1, 200)
    margin = np.concatenate([at(along, 0), at(along[::-1], 1)])
    inside = cv2.fillPoly(np.zeros(_CANVAS, np.float32), [margin], (1,))
    pigment = np.zeros(_CANVAS, np.float32)
    for x, y, half_length, half_breadth in pattern.patches:
        axes = (int(half_length * _LENGTH_PX * random.normal(1, 0.1)), int(half_breadth * breadth))
        cv2.ellipse(pigment, at(x + random.normal(0, 0.01), y).tolist(), axes, 0, 0, 360, (0.5,), cv2.FILLED)
    veins = cv2.polylines(np.zeros(_CANVAS, np.float32), [margin], True, (0.3,), 2)
    cv2.polylines(veins, [at(along, 0.01)], False, (0.9,), 7)
    ends = np.array([(0.7, 0), (0.92, 0), (1, 0.4), (0.92, 1), (0.72, 1), (0.48, 1)])
    ends[:, 0] += random.normal(0, 0.008, len(ends))
    root, tips = at(0.02, 0.3), at(*ends.T)
    for index, tip in enumerate(tips):
        cv2.line(veins, root.tolist(), tip.tolist(), (0.7,), 5 if index < 2 else 3)
    for index, place in enumerate(pattern.cross_veins, 1):
        share = place + random.normal(0, 0.01)
        start, end = (
            np.rint(root + share * (tip - root)).astype(int).tolist() for tip in tips[index : index + 2]
        )
        cv2.line(veins, start, end, (0.7,), 3)
    for _ in range(pattern.scales):
        start = np.rint(root + random.uniform(0.1, 1) * (random.choice(tips) - root)).astype(int)
        cv2.line(veins, start.tolist(), (start + np.array([9, random.integers(-7, 8)])).tolist(), (0.6,), 2)
    density: NDArray[Any] = (
        inside * (0.04 + cv2.GaussianBlur(pigment, (0, 0), 4) + veins) * random.uniform(0.8, 1.2)
    )
    return density
