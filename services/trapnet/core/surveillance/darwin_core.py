"""Reads Darwin Core: a table of occurrences, or an archive with an event or an occurrence core."""

import csv
import io
import re
import zipfile
from posixpath import dirname, join
from xml.etree import ElementTree

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.spelling import time_reader
from trapnet.core.surveillance.spreadsheet import restored
from trapnet.core.surveillance.table import ZIP_ERRORS, Table, open_zip, snake_case
from trapnet.core.surveillance.taxa import MOSQUITO

#: The terms that we read, as they come out of a header in one letter case, such as EVENTDATE.
RUN_TOGETHER = {
    term.replace("_", ""): term
    for terms in (
        "event_id event_date event_remarks location_id decimal_latitude decimal_longitude sampling_protocol",
        "sample_size_value sample_size_unit occurrence_id occurrence_status basis_of_record scientific_name",
        "individual_count organism_quantity organism_quantity_type life_stage",
    )
    for term in terms.split()
}

_NIGHTS_PER_UNIT = {"night": 1, "day": 1, "hour": 1 / 24, "minute": 1 / 1_440, "week": 7}
#: Some publishers leave out sex and event, and put both in the id: TRAP_SITE_DATE_TAXON_F.
_CODED_ID = re.compile(r"(.+)_[^_]+_([FM])")
_ANY = "{*}"


def is_archive(data: bytes) -> bool:
    try:
        names = zipfile.ZipFile(io.BytesIO(data)).namelist() if data.startswith(b"PK") else []
    except ZIP_ERRORS:
        return False
    return any(name.rpartition("/")[2] == "meta.xml" for name in names)


def read_archive(data: bytes, name: str) -> Table:
    """Each occurrence with its event's terms, and one row for each event that has no occurrence."""
    try:
        with open_zip(data, name) as archive:
            meta = next(each for each in archive.namelist() if each.rpartition("/")[2] == "meta.xml")
            parts = {
                part.get("rowType", "").rpartition("/")[2]: _part(archive, dirname(meta), part)
                for part in ElementTree.fromstring(archive.read(meta))
                if part.get("rowType", "").endswith(("/Event", "/Occurrence"))
            }
    except BadInput:
        raise
    except (LookupError, TypeError, csv.Error, ElementTree.ParseError, *ZIP_ERRORS) as error:
        raise BadInput(f"{name} is not a Darwin Core archive that can be read: {error}") from None
    if "Occurrence" not in parts:
        raise BadInput(f"{name} holds no occurrences")
    events = {
        row["core_id"]: (line, {"event_id": row["core_id"]} | row) for line, row in parts.get("Event", [])
    }
    rows = [(line, events.get(row.get("core_id", ""), (0, {}))[1] | row) for line, row in parts["Occurrence"]]
    used = {row.get("core_id") for _, row in rows} | {
        row.get("parent_event_id") for _, row in events.values()
    }
    last = max((line for line, _ in rows), default=0)
    rows += [(last + line, row) for key, (line, row) in events.items() if key not in used]
    terms = {"event_date", "scientific_name", *(term for _, row in rows for term in row)}
    return Table(
        name, [line for line, _ in rows], {term: [row.get(term, "") for _, row in rows] for term in terms}
    )


def as_plain(source: Table, notes: list[str], day_first: bool | None) -> Table:
    """The same rows under the columns of the plain format."""
    text = source.text
    machine = ["machine" in basis.lower() for basis in text("basis_of_record")]
    machine = [
        own or method in ("sensor", "counter")
        for own, method in zip(machine, text("sampling_protocol"), strict=True)
    ]
    immature = [bool(re.match("larv|egg|pup|immat", stage, re.IGNORECASE)) for stage in text("life_stage")]
    for left_out, what in (
        (machine, "machine observations, which are not hand counts"),
        (immature, "not of adults"),
    ):
        if any(left_out):
            notes.append(f"{sum(left_out):,} rows were passed over: they are {what}.")
    if any(machine) or any(immature):
        source = source.only([row for row in range(len(source)) if not (machine[row] or immature[row])])
        text = source.text

    spans = [_span(cell) for cell in text("event_date")]
    columns = {
        "start_date": [start for start, _ in spans],
        "date": [end for _, end in spans],
        "collection": text("event_id"),
        "site": text("location_id"),
        "latitude": text("decimal_latitude"),
        "longitude": text("decimal_longitude"),
        "method": [cell[:100].strip() for cell in text("sampling_protocol")],
        "taxon": list(map(_taxon, text("scientific_name"), text("species"))),
        "sex": text("sex"),
        "simulated": [str("simulated" in cell.lower()) for cell in text("event_remarks")],
        "count": list(
            map(
                _count,
                *map(
                    text,
                    ("individual_count", "organism_quantity", "organism_quantity_type", "occurrence_status"),
                ),
            )
        ),
    }
    if not any(columns["site"]) and not any(columns["latitude"]):
        columns["site"] = [cell[:100].strip() for cell in text("locality")]
    coded = [found for cell in text("occurrence_id") if (found := _CODED_ID.fullmatch(cell))]
    if len(coded) == len(source) > 0 and not any(columns["sex"]) and not any(columns["collection"]):
        columns["collection"], columns["sex"] = ([found[part] for found in coded] for part in (1, 2))
        notes.append(
            "The file has no sex or eventID, so both were read from occurrenceID, which ends in _F or _M."
        )
    table = Table(source.name, source.lines, columns, source.problems)

    read_time = time_reader(columns["date"], day_first=day_first)
    sizes, assumed = source.numbers("sample_size_value"), 0
    columns["nights"] = [""] * len(table)
    for row, (size, unit, (start, end)) in enumerate(
        zip(sizes, text("sample_size_unit"), spans, strict=True)
    ):
        per_unit = next((nights for word, nights in _NIGHTS_PER_UNIT.items() if word in unit.lower()), None)
        if size is not None and per_unit:
            columns["nights"][row] = f"{size * per_unit:.9f}"
        elif not start:
            columns["nights"][row] = "1"
            try:
                assumed += bool(read_time(end))
            except BadInput:
                continue  # It is named when the dates are read.
    if assumed:
        notes.append(f"{assumed:,} rows give no duration, so their collections are taken as one night.")
    return table


def _part(
    archive: zipfile.ZipFile, folder: str, part: ElementTree.Element
) -> list[tuple[int, dict[str, str]]]:
    fields = [
        (snake_case(each.get("term", "").rpartition("/")[2]), each) for each in part.iterfind(f"{_ANY}field")
    ]
    fields += [("core_id", each) for tag in ("id", "coreid") for each in part.iterfind(_ANY + tag)]
    defaults = {term: default for term, each in fields if (default := each.get("default"))}
    places = {term: int(index) for term, each in fields if (index := each.get("index"))}
    data = archive.read(join(folder, part.findtext(f"{_ANY}files/{_ANY}location", "").strip()))
    quote = part.get("fieldsEnclosedBy", '"')
    reader = csv.reader(
        io.StringIO(data.decode(part.get("encoding") or "utf-8").removeprefix("\ufeff"), newline=""),
        delimiter=part.get("fieldsTerminatedBy", ",").replace("\\t", "\t"),
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
    )
    headers = int(part.get("ignoreHeaderLines") or 0)
    return [
        (
            reader.line_num,
            defaults
            | {
                term: restored(cells[at].strip())
                for term, at in places.items()
                if at < len(cells) and cells[at]
            },
        )
        for cells in reader
        if reader.line_num > headers and any(cells)
    ]


def _span(text: str) -> tuple[str, str]:
    """The start, if any, and the end. ISO 8601 lets the end leave out what it shares: 2023-05-02/03."""
    start, slash, end = text.partition("/")
    if not slash or not re.match(r"\d{4}-\d\d-\d\d", start):
        return "", text
    if not re.match(r"\d{4}-", end):
        day = end.partition("T")[0]
        end = f"{start[:10]}T{end}" if ":" in day else start[: 10 - len(day)] + end
    return start, end


def _taxon(scientific_name: str, species: str) -> str:
    """Without subgenus and author: `Aedes (Stegomyia) aegypti (Linnaeus, 1762)` is Aedes aegypti."""
    if scientific_name.isupper() or scientific_name.islower():
        scientific_name = species or " ".join(scientific_name.split()[:2]).capitalize()
    first, *rest = re.sub(r"^(\S+) \(\w+\)(?= [a-z])", r"\1", scientific_name or species).split() or [""]
    epithets = re.match(r"((?!(de|van|von|da) )[a-z][a-z.-]*( |$))*", " ".join(rest))
    name = f"{first} {epithets[0] if epithets else ''}".strip()
    return MOSQUITO if name == "Culicidae" else name


def _count(individuals: str, quantity: str, quantity_type: str, status: str) -> str:
    if quantity and "individual" in quantity_type.lower() and not re.search("per|/", quantity_type.lower()):
        return quantity
    return individuals or ("0" if status.lower() == "absent" else "")
