"""Reads collections from plain CSV or XLSX, VectorSurv's export and Darwin Core."""

import re
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from trapnet.core.errors import BadInput
from trapnet.core.surveillance import darwin_core
from trapnet.core.surveillance.collections import (
    DEFAULT_METHOD,
    Catch,
    Collection,
    Reading,
    gather,
    without_lure_repeats,
)
from trapnet.core.surveillance.spelling import plain_name, read_flag, read_fraction
from trapnet.core.surveillance.table import Table, read_table
from trapnet.core.surveillance.taxa import MOSQUITO, UNKNOWN, canonical, canonical_sex

PLAIN_COLUMNS = (
    *("collection", "date", "time", "site", "trap", "zone", "latitude", "longitude", "method", "traps"),
    *("nights", "taxon", "sex", "count", "fraction", "problem", "simulated"),
)

_SPELLINGS = {
    "collection": "collection_id sample_id sample",
    "date": "collection_date pickup_date pick_up_date collected date_collected",
    "site": "site_code location site_id site_name location_id",
    "trap": "trap_name",
    "latitude": "lat collection_latitude decimal_latitude",
    "longitude": "lon lng long collection_longitude decimal_longitude",
    "zone": "spatial_feature",
    "method": "trap_type trap_acronym trap_method",
    "traps": "num_trap num_traps",
    "nights": "trap_nights num_nights days",
    "hours": "trap_hours",
    "start_date": "set_date date_set",
    "taxon": "species taxon_name scientific_name species_display_name",
    "sex": "sex_type",
    "count": "num_count number individual_count",
    "fraction": "fraction_identified proportion_identified",
    "problem": "trap_problem trap_problem_bit",
}
#: A file with these columns is VectorSurv's, whatever else it has.
_VECTORSURV = {"num_count", "trap_acronym", "collection_id"}


def read_collections(
    data: bytes, zone: ZoneInfo, *, name: str = "", day_first: bool | None = None, method: str = ""
) -> Reading:
    """`zone` is the programme's, and `method` is for rows that name none."""
    if darwin_core.is_archive(data):
        table, kind = darwin_core.read_archive(data, name or "the archive"), "darwin core"
    else:
        counts = ["count", *_SPELLINGS["count"].split(), "occurrence_status", "organism_quantity"]
        dates = ["date", *_SPELLINGS["date"].split(), "event_date"]
        table = read_table(data, [dates, counts], aliases=darwin_core.RUN_TOGETHER, name=name)
        kind = "vectorsurv" if table.columns.keys() >= _VECTORSURV else "plain"
        kind = "darwin core" if "event_date" in table.columns else kind
    if not len(table):
        raise BadInput(f"{table.name} has a header and no rows")
    reading = Reading(kind, len(table))
    if kind == "darwin core":
        table = darwin_core.as_plain(table, reading.notes, day_first)
    else:
        _rename(table, strict=kind == "plain")
    if "taxon" not in table.columns or not table.columns.keys() & {"site", "trap", "latitude"}:
        raise BadInput(
            f"{table.name} needs the column taxon, and one of site, trap, or latitude and longitude"
        )
    _Rows(table, reading, zone, day_first, method.strip() or DEFAULT_METHOD).read()
    return reading


def _rename(table: Table, *, strict: bool) -> None:
    for ours, others in _SPELLINGS.items():
        found = [name for name in (ours, *others.split()) if name in table.columns]
        if strict and len(found) > 1 and ours in ("count", "date", "nights"):
            raise BadInput(f"{table.name} has both {found[0]} and {found[1]}; remove one")
        if found:
            table.columns[ours] = table.columns.pop(found[0])


class _Rows:
    def __init__(
        self, table: Table, reading: Reading, zone: ZoneInfo, day_first: bool | None, method: str
    ) -> None:
        self.table, self.reading, self.zone = table, reading, zone
        self.vectorsurv = reading.format == "vectorsurv"
        self.text = {
            name: [cell or "" for cell in table.values(name, _name)]
            for name in ("collection", "site", "trap", "zone")
        }
        self.method = [cell or method for cell in table.values("method", plain_name)]
        self.moments = self._moments("date", day_first)
        self.taxon = table.values("taxon", canonical)
        self.sex = table.values("sex", _any_sex if reading.format != "plain" else canonical_sex)
        self.count = table.counts("count")
        self.fraction = table.values("fraction", read_fraction)
        self.flags = {name: table.values(name, read_flag) for name in ("problem", "simulated")}
        self.clock = table.values("time", _clock)
        self.position = list(zip(table.degrees("latitude"), table.degrees("longitude"), strict=True))
        self.traps = table.numbers("traps", whole=True)
        self.nights = self._nights(day_first)
        agencies = [cell.upper() for cell in table.text("agency_code")]
        if (
            self.vectorsurv
            and len(set(table.numbers("agency_id") if "agency_id" in table.columns else agencies)) > 1
        ):
            # Each agency numbers its own sites.
            self.text["site"] = [
                f"{agency} {site}" for agency, site in zip(agencies, self.text["site"], strict=True)
            ]
        unnamed = sum(bool(count and not taxon) for count, taxon in zip(self.count, self.taxon, strict=True))
        if self.vectorsurv and unnamed:
            reading.notes.append(f"Rows with a count and no species are kept as {UNKNOWN}: {unnamed:,}.")
        for row, moment in enumerate(self.moments):
            if moment is None:
                table.problems.setdefault(row, "date: it is empty")
            elif self.count[row] is None and self.taxon[row]:
                if self.vectorsurv:
                    self.taxon[row] = None
                else:
                    table.problems.setdefault(row, "count: it is empty; write 0 for none")
            elif self.count[row] and not self.taxon[row]:
                if self.vectorsurv:
                    self.taxon[row] = UNKNOWN
                else:
                    table.problems.setdefault(
                        row, f"taxon: it is empty; write {MOSQUITO} if that is all that is known"
                    )

    def read(self) -> None:
        table, reading = self.table, self.reading
        lures: list[object] = list(
            zip(*map(table.text, ("lures_id", "lures_code", "lures_description")), strict=True)
        )
        counted: list[object] = list(
            zip(self.taxon, self.sex, table.text("sex_name"), self.count, strict=True)
        )
        today = datetime.now(self.zone).date()
        visits: Counter[object] = Counter()
        groups = gather(table, list(map(self._key, range(len(table)))), reading)
        for rows in sorted(groups, key=lambda rows: (self.nights[rows[0]] or 0, self.traps[rows[0]] or 0)):
            try:
                collection = self._collection(
                    rows, without_lure_repeats(rows, lures, counted) if self.vectorsurv else rows
                )
                collection.check(today)
            except BadInput as error:
                reading.problems.update({table.lines[row]: str(error) for row in rows})
                continue
            if not collection.reference:
                visits[visit := self._visit(rows[0])] += 1
                collection.reference = f"#{visits[visit]}" if visits[visit] > 1 else ""
            reading.collections.append(collection)
        reading.collections.sort(key=lambda collection: collection.lines[0])
        if twice := sum(count > 1 for count in visits.values()):
            reading.notes.append(
                f"{twice:,} times, rows of one site, day and method differ in time or effort, and were taken as "
                "separate collections. A collection column would settle it."
            )

    def _visit(self, row: int) -> tuple[Any, ...]:
        site, trap, moment = (
            self.text["site"][row].casefold(),
            self.text["trap"][row].casefold(),
            self.moments[row],
        )
        return site or trap or self.position[row], trap, moment and moment[0], self.method[row].casefold()

    def _key(self, row: int) -> object:
        reference, moment = self.text["collection"][row], self.moments[row]
        if reference:
            return reference if self.vectorsurv else (reference, self._visit(row))
        return self._visit(row), moment, self.clock[row], self.nights[row], self.traps[row]

    def _collection(self, rows: list[int], counted: list[int]) -> Collection:
        def agreed(name: str, column: list[Any]) -> Any:
            values = {column[row] for row in rows} - {None}
            if len(values) > 1:
                raise BadInput(
                    f"the rows of collection {self.text['collection'][rows[0]][:40]!r} differ in {name}"
                )
            return values.pop() if values else None

        first = rows[0]
        day, picked_up = agreed("date", self.moments) if self.vectorsurv else self.moments[first]  # type: ignore[misc]
        nights, traps = agreed("nights", self.nights), agreed("traps", self.traps)
        if nights is None and not self.vectorsurv:
            raise BadInput("nights: it is empty; say how long the trap ran")
        position = next((self.position[row] for row in rows if any(self.position[row])), (None, None))
        reference = self.text["collection"][first]
        return Collection(
            self.text["site"][first],
            day,
            self.method[first],
            reference,
            self.text["trap"][first],
            self.clock[first] or picked_up,
            1 if traps is None else int(traps),
            nights or 0.0,
            any(self.flags["problem"][row] for row in rows),
            any(self.flags["simulated"][row] for row in rows),
            *position,
            self.text["zone"][first],
            f"vectorsurv {reference}" if self.vectorsurv and reference else "",
            [
                Catch(taxon, self.sex[row] or "", self.count[row] or 0.0, 1.0 if share is None else share)
                for row in counted
                for taxon, share in [(self.taxon[row], self.fraction[row])]
                if taxon
            ],
            [self.table.lines[row] for row in rows],
        )

    def _moments(self, column: str, day_first: bool | None) -> list[tuple[date, time | None] | None]:
        def local(moment: datetime) -> tuple[date, time | None]:
            if self.vectorsurv:
                # It writes the agency's midnight, in UTC. The nearest midnight is that day in any zone.
                late = moment.tzinfo is not None or not (moment.minute or moment.second)
                return (moment + timedelta(hours=12 * late)).date(), None
            if moment.tzinfo and not moment.utcoffset() and moment.time() != time():
                moment = moment.astimezone(UTC).astimezone(self.zone)
            return moment.date(), moment.time() if moment.time() != time() else None

        times = self.table.times(column, day_first=day_first)
        known = {
            (moment, moment.utcoffset()): local(moment)
            for moment in times
            if moment and 1 < moment.year < 9999
        }
        return [
            known.get((moment, moment.utcoffset()), (moment.date(), None)) if moment else None
            for moment in times
        ]

    def _nights(self, day_first: bool | None) -> list[float | None]:
        table = self.table
        if not table.columns.keys() & {"nights", "hours", "start_date"}:
            self.reading.notes.append(
                "The file has no nights column, so each collection is taken as one night."
            )
            return [1.0] * len(table)
        nights = table.numbers("nights")
        starts = self._moments("start_date", day_first)
        for row, (hours, start, end) in enumerate(
            zip(table.numbers("hours"), starts, self.moments, strict=True)
        ):
            if nights[row] is None and hours is not None:
                nights[row] = hours / 24
            elif nights[row] is None and start and end:
                nights[row] = (end[0] - start[0]).days or 1.0
        return nights


def _name(text: str) -> str:
    """A spreadsheet may have saved the site 124114 as 124114.0."""
    return re.sub(r"^(\d+)\.0+$", r"\1", plain_name(text))


def _any_sex(text: str) -> str:
    """Other systems also write `other`, `indeterminate` and the like."""
    try:
        return canonical_sex(text)
    except BadInput:
        return next(
            (sex for sex in ("female", "male") if text.lower().startswith(sex) and "|" not in text), ""
        )


def _clock(text: str) -> time:
    try:
        return time.fromisoformat(text.zfill(5) if len(text) < 6 else text.zfill(8)).replace(tzinfo=None)
    except ValueError:
        raise BadInput(f"{text[:40]!r} is not a time of day such as 08:30") from None
