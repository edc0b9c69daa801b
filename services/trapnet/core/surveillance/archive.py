"""Writes a Darwin Core sampling-event archive, as a stream."""

import csv
import io
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from trapnet.core.surveillance.spreadsheet import inert
from trapnet.core.surveillance.taxa import MOSQUITO, OTHER_INSECT, UNKNOWN
from trapnet.core.surveillance.zones import BLURRED_UNCERTAINTY_M, blurred

EVENT_TERMS = (
    *(
        "eventID",
        "eventDate",
        "samplingProtocol",
        "sampleSizeValue",
        "sampleSizeUnit",
        "locationID",
        "locality",
    ),
    *("decimalLatitude", "decimalLongitude", "geodeticDatum", "coordinateUncertaintyInMeters"),
    *("dataGeneralizations", "eventRemarks"),
)
OCCURRENCE_TERMS = (
    *("eventID", "occurrenceID", "basisOfRecord", "scientificName", "individualCount", "organismQuantity"),
    *("organismQuantityType", "sex", "lifeStage", "occurrenceStatus", "occurrenceRemarks"),
)

_TERMS = "http://rs.tdwg.org/dwc/terms/"
_SCIENTIFIC = {MOSQUITO: "Culicidae", OTHER_INSECT: "Insecta", UNKNOWN: "Insecta"}
_CHUNK_BYTES = 2**19


class Event(NamedTuple):
    id: str
    day: date
    method: str
    trap_nights: float
    #: Has `site`, `zone`, `latitude`, `longitude` and `simulated`.
    place: Any
    by_machine: bool
    #: Taxon, sex, count, and the fraction of the bag that was identified.
    catches: Sequence[tuple[str, str, float, float]]


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows as CSV in which no text runs as a formula."""
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([inert(cell) for cell in row] for row in rows)
    return file.getvalue().encode()


def archive(batches: Iterable[Sequence[Event]], title: str, today: date, *, exact: bool) -> Iterator[bytes]:
    sink = _Sink()
    with (
        tempfile.TemporaryFile() as occurrences,
        zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as made,
    ):
        made.writestr("meta.xml", _meta())
        made.writestr("eml.xml", _eml(title, today, exact))
        occurrences.write(csv_bytes([OCCURRENCE_TERMS]))
        with made.open("event.csv", "w", force_zip64=True) as file:
            file.write(csv_bytes([EVENT_TERMS]))
            for events in batches:
                file.write(csv_bytes(_event(event, exact) for event in events))
                occurrences.write(csv_bytes(row for event in events for row in _occurrences(event)))
                yield sink.take()
        occurrences.seek(0)
        with made.open("occurrence.csv", "w", force_zip64=True) as file:
            while block := occurrences.read(_CHUNK_BYTES):
                file.write(block)
                yield sink.take()
    yield sink.take()


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: Any) -> int:
        self._held += data
        return len(data)

    def take(self) -> bytes:
        held, self._held = self._held, bytearray()
        return bytes(held)


def _event(event: Event, exact: bool) -> list[Any]:
    place = event.place
    position: list[Any] = [None] * 5
    if place.latitude is not None and exact:
        position[:3] = place.latitude, place.longitude, "WGS84"
    elif place.latitude is not None:
        position[:3] = blurred(place.latitude), blurred(place.longitude), "WGS84"
        position[3:] = BLURRED_UNCERTAINTY_M, "Coordinates rounded to 0.01 degrees"
    sample = (event.method, round(event.trap_nights, 6), "trap-nights")
    return [
        event.id,
        event.day,
        *sample,
        place.site,
        place.zone,
        *position,
        "Simulated data" * place.simulated,
    ]


def _occurrences(event: Event) -> Iterator[list[Any]]:
    basis = "MachineObservation" if event.by_machine else "HumanObservation"
    for index, (taxon, sex, count, fraction) in enumerate(event.catches, 1):
        remark = (
            f"Scaled from {count:g} in the {fraction:g} of the catch that was identified"
            if fraction < 1
            else ""
        )
        amount = (round(count / fraction), f"{count / fraction:.10g}", "individuals")
        name, status = _SCIENTIFIC.get(taxon, taxon), "present" if count else "absent"
        yield [event.id, f"{event.id}:{index}", basis, name, *amount, sex, "adult", status, remark]


def _meta() -> str:
    def part(tag: str, kind: str, key: str, terms: Sequence[str]) -> str:
        fields = "".join(
            f'    <field index="{index}" term="{_TERMS}{term}"/>\n' for index, term in enumerate(terms)
        )
        return (
            f'  <{tag} encoding="UTF-8" fieldsTerminatedBy="," linesTerminatedBy="\\n" fieldsEnclosedBy="&quot;"'
            f' ignoreHeaderLines="1" rowType="{_TERMS}{kind}">\n'
            f'    <files><location>{kind.lower()}.csv</location></files>\n    <{key} index="0"/>\n{fields}  </{tag}>\n'
        )

    parts = part("core", "Event", "id", EVENT_TERMS) + part(
        "extension", "Occurrence", "coreid", OCCURRENCE_TERMS
    )
    return f'<archive xmlns="http://rs.tdwg.org/dwc/text/" metadata="eml.xml">\n{parts}</archive>\n'


def _eml(title: str, today: date, exact: bool) -> str:
    party = f"<organizationName>{escape(title)}</organizationName>"
    positions = "" if exact else " Positions are rounded to 0.01 degrees."
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<eml:eml xmlns:eml="eml://ecoinformatics.org/eml-2.1.1" packageId="trapnet-{today}" system="trapnet">
  <dataset>
    <title>{escape(title)}</title>
    <creator>{party}</creator>
    <pubDate>{today}</pubDate>
    <abstract><para>Mosquito trap collections and sensor days. An event with no occurrence caught nothing.
      Machine observations are not corrected for classifier error.{positions}</para></abstract>
    <contact>{party}</contact>
  </dataset>
</eml:eml>
"""
