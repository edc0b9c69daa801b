"""One small simulated collection and its model, made once for all the tests that need them."""

import io
import struct
import tempfile
import zlib
from functools import cache
from pathlib import Path

from PIL import Image

from trapnet.core.surveillance.manifest import read_entries
from trapnet.core.wings import pretrained, simulator, training

LEARNED, UNSEEN = simulator.TAXA[:4], simulator.TAXA[4:]


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="wings-")


@cache
def manifest():
    return simulator.write_collection(Path(_folder().name), taxa=LEARNED, specimens=6)


@cache
def learner():
    return training.Learner(training.load_references(read_entries([manifest()], ())), pretrained.backbone())


@cache
def model_file():
    return training.train(learner(), "simulated")[0]


def saved(image, kind="PNG", **options):
    """The bytes of a Pillow image or an array."""
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, kind, **options)
    return file.getvalue()


def pixel_bomb(side=30_000):
    """A small PNG that declares a huge picture."""
    data = bytearray(saved(Image.new("1", (64, 64))))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)
