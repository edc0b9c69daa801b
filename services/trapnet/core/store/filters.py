"""Turns a `DetectionFilter` into SQL."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from trapnet.core.errors import BadInput
from trapnet.core.store import programme, taxa, traps
from trapnet.core.store.database import Connection
from trapnet.core.store.spans import ALWAYS, Span
from trapnet.core.surveillance.taxa import UNKNOWN, canonical, canonical_sex
from trapnet.core.surveillance.taxonomy import Target
from trapnet.v1.detections_pb2 import DetectionFilter

MAX_FILTER_VALUES = 10_000


@dataclass
class Selection:
    """Conditions on the `detections` view, and their arguments."""

    zone: ZoneInfo
    #: These name only the trap, taxon and sex, so they hold for the rollups too.
    kinds: list[str] = field(default_factory=lambda: ["true"])
    others: list[str] = field(default_factory=list)
    #: Set when it names taxa and does not otherwise narrow the search: the condition on any `taxon` column.
    sought: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return " AND ".join([*self.kinds, *self.others])

    @property
    def span(self) -> Span:
        bounds = {"began": self.arguments.get("since"), "ended": self.arguments.get("until")}
        return {name: bound.astimezone(UTC) if bound else ALWAYS[name] for name, bound in bounds.items()}


def select(connection: Connection, wanted: DetectionFilter) -> Selection:
    if len(wanted.traps) + len(wanted.taxa) > MAX_FILTER_VALUES:
        raise BadInput(f"a filter may name at most {MAX_FILTER_VALUES:,} traps and taxa")
    chosen = Selection(programme.time_zone(connection))
    if wanted.traps:
        ids = chosen.arguments["trap_ids"] = traps.ids_of(connection, wanted.traps)
        # With one value, the index on trap and time gives rows already in order.
        chosen.kinds.append(f"trap_id = {ids[0]:d}" if len(ids) == 1 else "trap_id = ANY(%(trap_ids)s)")
    if wanted.taxa:
        taxonomy = taxa.taxonomy(connection)
        target = Target(taxonomy, wanted.taxa)
        listed = [taxon for taxon in taxonomy.taxa.values() if target.has_taxon(taxon.name)]
        names = {
            *target.taxa,
            *(canonical(name) for taxon in listed for name in (taxon.name, *taxon.aliases)),
        }
        chosen.arguments["taxa"] = sorted(names)
        genus, species = "split_part(taxon, ' ', 1)", "split_part(taxon, ' ', 2)"
        names_of = ("taxon", genus, f"{genus} || ' ' || {species}")
        chosen.kinds.append(f"({' OR '.join(f'{name} = ANY(%(taxa)s)' for name in names_of)})")
        # What is not an insect is `unknown` too, and is in no count.
        if not (len(wanted.traps) == 1 or wanted.reviewed or UNKNOWN in names):
            chosen.sought = chosen.kinds[-1]
    if wanted.sex:
        chosen.arguments["sex"] = canonical_sex(wanted.sex)
        chosen.kinds.append("sex = %(sex)s")
    for name, text, relation in (("since", wanted.since, ">="), ("until", wanted.until, "<")):
        if text:
            chosen.arguments[name] = _bound(name, text, chosen.zone)
            chosen.others.append(f"flown_at {relation} %({name})s AND doubtful_time IS NULL")
    if wanted.HasField("reviewed"):
        chosen.others.append(f"review_id IS {'NOT' if wanted.reviewed else ''} NULL")
    return chosen


def _bound(name: str, text: str, zone: ZoneInfo) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        if name == "until" and len(text) <= len("2024-01-31"):
            time += timedelta(days=1)
        return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC).astimezone(zone)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{name}: {text[:40]!r} is not a time such as 2024-01-31 or 2024-01-31T18:30"
        ) from None
