"""Every parser gets damaged copies of a good input, and must read each or refuse it with a reason.

`make fuzz` tries many more, from a fresh seed.
"""

import io
import json
import os
import random
import zipfile
from contextlib import suppress
from functools import partial
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from PIL import Image

from tests.contract.test_ingest import wav_of
from tests.core.runtime.samples import accepted, detected
from tests.core.wings.simulated import saved
from tests.platforms import flight_items
from trapnet.core.errors import BadInput
from trapnet.core.runtime.dead_letters import Sieve
from trapnet.core.runtime.flights import flight_key
from trapnet.core.runtime.stages import compute_features
from trapnet.core.surveillance.collection_files import read_collections
from trapnet.core.surveillance.file_time import time_in_name
from trapnet.core.surveillance.manifest import read_manifest
from trapnet.core.surveillance.periods import read_day
from trapnet.core.surveillance.spelling import number_reader, time_reader
from trapnet.core.surveillance.taxa import split_label
from trapnet.core.surveillance.zones import read_zones
from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.starter import starter_model
from trapnet.core.wings.photo import decode
from trapnet.core.wings.simulator import simulate_photo
from trapnet.gateway.clock import read_time

ROUNDS = int(os.environ.get("TRAPNET_FUZZ_ROUNDS", 150))
SEED = os.environ.get("TRAPNET_FUZZ_SEED", "0")
ZONE = ZoneInfo("America/Santiago")
AWKWARD = [
    *(b"", b"0", b"-1", b"9" * 30, b"1e999", b"nan", b"inf", b"0000", b"9999"),
    *(b"0001-01-01", b"9999-12-31T23:59-23:59"),
    *(b",", b";", b"\n", b'"', b"\0", b"\xff\xff\xff\x7f", b"null", b"[]", b"{}", b"true", b"/", "²٣\ufeff".encode()),
]  # fmt: skip

PLAIN = b"date,site,method,nights,taxon,sex,count,fraction,latitude,longitude\n"
PLAIN += b"2024-06-13,a,CO2,2,Cx pipiens,F,12,0.5,43.6,3.9\n"
VECTORSURV = (
    b"collection_id,collection_date,site_code,trap_acronym,num_trap,trap_nights,trap_problem_bit,"
    b"species_display_name,sex_type,num_count,lures_id\n"
    b"1,2024-12-16T08:00:00.000Z,s,CO2,2,3,FALSE,Cx pipiens,female,5,1\n"
)
DARWIN_CORE = (
    b"eventID\teventDate\tlocationID\tscientificName\tindividualCount\tsampleSizeValue\tsampleSizeUnit\n"
    b"e\t2023-05-02T08:30/2023-05-03T08:30\ts\tCulex pipiens L., 1758\t3\t24\thours\n"
)
ARCHIVE_META = (
    b'<archive xmlns="http://rs.tdwg.org/dwc/text/"><core rowType="http://rs.tdwg.org/dwc/terms/Occurrence"'
    b' fieldsTerminatedBy="\\t" ignoreHeaderLines="1" encoding="UTF-8">'
    b'<files><location>o.txt</location></files><id index="0"/>'
    + b"".join(
        b'<field index="%d" term="http://rs.tdwg.org/dwc/terms/%b"/>' % (index, term)
        for index, term in enumerate(DARWIN_CORE.split(b"\n")[0].split(b"\t"))
    )
    + b"</core></archive>"
)
SQUARE = {"type": "Polygon", "coordinates": [[[3, 43], [4, 43], [4, 44], [3, 43]]]}
GEOJSON = {
    "type": "FeatureCollection",
    "features": [{"type": "Feature", "properties": {"name": "a"}, "geometry": SQUARE}],
}


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        # Headers and trailers are where the lengths are.
        at = int(len(data) * chance.choice([chance.random(), chance.random() ** 6, 1 - chance.random() ** 6]))
        other = chance.randrange(len(data) + 1)
        piece = chance.choice(
            [chance.choice(AWKWARD), chance.choice(AWKWARD), chance.randbytes(1), data[other : other + 12]]
        )
        data[at : at + chance.choice([0, 1, 4, len(piece), len(piece)])] = piece
    return bytes(data[: chance.randrange(len(data) + 1)] if chance.random() < 0.05 else data)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def workbook_members():
    book = openpyxl.Workbook()
    for line in PLAIN.decode().splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def parsers(folder):
    """By name: a good input, and the function that reads it."""

    def text(read):
        return lambda data: read(data.decode(errors="replace"))

    def manifest(data):
        (folder / "manifest.csv").write_bytes(data)
        return read_manifest(folder / "manifest.csv")

    def collections(data):
        return read_collections(data, ZONE).collections

    def inside(members, name):
        return members[name], lambda data: collections(zipped(members | {name: data}))

    def message(batch):
        return batch.encode(), lambda data: Sieve("fuzz").decode(type(batch), [data])

    frames, picture = accepted(flight_items(2)), Image.fromarray(simulate_photo()).resize((96, 64))
    archive = {"meta.xml": ARCHIVE_META, "o.txt": DARWIN_CORE}
    return {
        "manifest": (
            b"path;taxon;sex;recorded_at;temperature_c\na.wav;Ae. aegypti;F;13/06/2024 10:00;25,5\n",
            manifest,
        ),
        "plain table": (PLAIN, collections),
        "VectorSurv": (VECTORSURV, collections),
        "Darwin Core": (DARWIN_CORE, collections),
        "archive": (zipped(archive), collections),
        "archive's description": inside(archive, "meta.xml"),
        "workbook": (zipped(workbook_members()), collections),
        "worksheet": inside(workbook_members(), "xl/worksheets/sheet1.xml"),
        "GeoJSON": (json.dumps(GEOJSON).encode(), partial(read_zones, name_property="name")),
        "number": (b"1,234.5", text(lambda cell: number_reader([cell])(cell))),
        "spelled time": (b"13 Jun 2024 10:00 UTC+2", text(lambda cell: time_reader([cell])(cell))),
        "day": (b"2024-06-13", text(partial(read_day, what="since"))),
        "sender's time": (b"2024-06-13T10:00:00.5+02:00", text(partial(read_time, zone=ZONE, now_us=0))),
        "file name": (b"2025-04-12T103951+0800.wav", text(time_in_name)),
        "label": (b"Ae. aegypti female", text(split_label)),
        "flight id": (b"0005499ab3ce82803a464ef8ec537482", text(flight_key)),
        "audio": (wav_of(flight_items(1)[0]), partial(read_audio, max_samples=10**6)),
        "model": (starter_model(), Model),
        **{kind: (saved(picture, kind), decode) for kind in ("JPEG", "PNG", "TIFF", "WEBP")},
        **{batch.topic: message(batch) for batch in (frames, *compute_features(frames), detected(frames))},
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.timeout(max(300, ROUNDS))
def test_damaged_input_is_read_or_refused_with_a_reason(tmp_path):
    crashes = {}
    for name, (good, read) in parsers(tmp_path).items():
        assert read(good), name
        chance = random.Random(f"{SEED} {name}")
        for _ in range(ROUNDS):
            try:
                with suppress(BadInput):
                    read(data := damaged(good, chance))
            except BaseException as error:  # Libraries written in Rust raise their panics as BaseException.
                crashes[name, type(error).__name__] = (str(error)[:80], data[-120:])
    assert not crashes, "\n".join(map(str, crashes.items()))
