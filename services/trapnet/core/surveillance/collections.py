"""Hand-counted collections, and how the rows of a file are gathered into them."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, time
from typing import NamedTuple

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.periods import EARLIEST
from trapnet.core.surveillance.table import Table
from trapnet.core.surveillance.zones import check_position

DEFAULT_METHOD = "bag"
RESERVED_METHODS = ("sensor", "counter")
MAX_COUNT = 10**9
MAX_NIGHTS = 1_000
MAX_TRAPS = 10_000


class Catch(NamedTuple):
    taxon: str
    sex: str
    count_: float
    #: The share of the bag that was identified.
    fraction: float = 1.0


@dataclass(slots=True)
class Collection:
    #: Empty when only the trap or the position says where.
    site: str
    day: date
    method: str
    reference: str = ""
    trap: str = ""
    picked_up: time | None = None
    traps: int = 1
    nights: float = 1.0
    problem: bool = False
    simulated: bool = False
    latitude: float | None = None
    longitude: float | None = None
    zone: str = ""
    #: Set where the source's ids are unique everywhere, so that they hold even if the date is corrected.
    identity: str = ""
    catches: list[Catch] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def check(self, today: date) -> None:
        if not (self.site or self.trap or self.latitude is not None):
            raise BadInput("it names no site, trap or position")
        # A pick-up may be tomorrow by the programme's clock if the zone has not been set yet.
        if not self.day >= EARLIEST or (self.day - today).days > 1:
            raise BadInput(f"the date {self.day} is in the future or before 1900")
        if self.method.casefold() in RESERVED_METHODS:
            raise BadInput(
                f"the method {self.method!r} is kept for the sensors' own counts; name the kind of trap"
            )
        for text in (self.site, self.method, self.zone, self.reference[:100]):
            if len(text) > 100 or not text.isprintable() or len(self.reference) > 300:
                raise BadInput(f"{text[:40]!r} is not a name of up to 100 printable characters")
        if not (0 <= self.nights <= MAX_NIGHTS and 0 <= self.traps <= MAX_TRAPS):
            raise BadInput(f"nights run from 0 to {MAX_NIGHTS:,}, and traps from 0 to {MAX_TRAPS:,}")
        check_position(self.latitude, self.longitude)
        for catch in self.catches:
            if not catch.taxon or not catch.taxon.isprintable():
                raise BadInput("a count needs a taxon, in printable characters")
            if not 0 <= catch.count_ <= MAX_COUNT:
                raise BadInput(f"the count {catch.count_:g} is not from 0 to {MAX_COUNT:,}")
            if not 1e-6 <= catch.fraction <= 1:
                raise BadInput(f"the fraction identified, {catch.fraction:g}, must be above 0 and up to 1")
        # With no effort there is nothing to divide by.
        self.problem = self.problem or not (self.nights and self.traps)


@dataclass
class Reading:
    """What a file holds."""

    format: str
    rows: int
    collections: list[Collection] = field(default_factory=list)
    #: By line.
    problems: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def refuse(self, collection: Collection, problem: str) -> None:
        self.problems.update(dict.fromkeys(collection.lines, problem))


def gather(table: Table, keys: list[object], reading: Reading) -> list[list[int]]:
    """The rows of each collection. One with a bad row is left out whole, since the rest would undercount it."""
    groups: dict[object, list[int]] = {}
    for row, key in enumerate(keys):
        groups.setdefault(key, []).append(row)
    good = []
    for rows in groups.values():
        if bad := [row for row in rows if row in table.problems]:
            company = f"its collection is left out for the problem on line {table.lines[bad[0]]}"
            reading.problems.update({table.lines[row]: table.problems.get(row, company) for row in rows})
        else:
            good.append(rows)
    return good


def without_lure_repeats(rows: list[int], lures: list[object], counted: list[object]) -> list[int]:
    """VectorSurv repeats every count once for each lure. Rows that match in their lure too are separate counts."""
    seen: Counter[tuple[object, object]] = Counter()
    taken: Counter[object] = Counter()
    kept = []
    for row in rows:
        seen[counted[row], lures[row]] += 1
        if seen[counted[row], lures[row]] > taken[counted[row]]:
            taken[counted[row]] += 1
            kept.append(row)
    return kept
