"""Input past a stated limit is refused, by a process that may not grow by more than a fixed amount."""

import gzip
import io
import json
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import soundfile

from tests.core.runtime.samples import accepted
from tests.core.wings.simulated import pixel_bomb
from tests.faults.test_fuzz import ARCHIVE_META, GEOJSON, ZONE, workbook_members, zipped
from trapnet.core.errors import BadInput
from trapnet.core.surveillance.collection_files import read_collections
from trapnet.core.surveillance.table import read_table
from trapnet.core.surveillance.zones import read_zones
from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wings.photo import decode, read_photo
from trapnet.v1.ingest_pb2 import Item

ROOM_BYTES = 900 * 2**20
ROOM_CPU_S = 60


def refusals(folder):
    """The refusal of each input, by the words that it must hold."""
    with (huge := Path(folder) / "huge").open("wb") as file:
        file.truncate(50 * 2**30)
    soundfile.write(flac := io.BytesIO(), np.zeros(17_000_000, np.int16), 8_000, format="FLAC")
    sheet, members = "xl/worksheets/sheet1.xml", workbook_members()
    far_cell = members[sheet].replace(
        b"</sheetData>", b'<row r="1000000"><c r="XFD1000000"><v>1</v></c></row></sheetData>'
    )
    entities = b"".join(b'<!ENTITY e%d "%b">' % (n + 1, b"&e%d;" % n * 10) for n in range(9))
    laughs = (
        b'<!DOCTYPE archive [<!ENTITY e0 "ha">' + entities + b"]>" + ARCHIVE_META.replace(b"o.txt", b"&e9;")
    )
    inputs = {
        "huge is over 256 MB": lambda: read_table(huge, ["path"]),
        "file is over 256 MB": lambda: read_table(gzip.compress(bytes(2**24)) * 2_000, ["path"]),
        "more than 1000 columns": lambda: read_table(b"path" + b",x" * 10**6, ["path"]),
        "cells": lambda: read_collections(zipped(members | {sheet: far_cell}), ZONE),
        "archive": lambda: read_collections(zipped({"meta.xml": laughs}), ZONE),
        "JSON": lambda: read_zones(b"[" * 10**6, "name"),
        "10,000": lambda: read_zones(
            json.dumps(GEOJSON | {"features": GEOJSON["features"] * 10_001}).encode(), "name"
        ),
        "16,000,000": lambda: read_audio(flac.getvalue(), max_samples=16_000_000),
        "10,000 items": lambda: accepted([Item()] * 100_000),
        "megapixels": lambda: decode(pixel_bomb()),
        "128 MB": lambda: read_photo(huge),
    }
    me = psutil.Process()
    resource.setrlimit(resource.RLIMIT_AS, (me.memory_info().vms + ROOM_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(sum(me.cpu_times()[:2])) + ROOM_CPU_S,) * 2)
    found = dict.fromkeys(inputs, "it was accepted")
    for words, read in inputs.items():
        try:
            read()
        except BadInput as error:
            found[words] = str(error)
    return found


def test_input_past_each_limit_is_refused_in_bounded_memory(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = pool.submit(refusals, tmp_path).result()
    assert {words: refusal for words, refusal in found.items() if words not in refusal} == {}
