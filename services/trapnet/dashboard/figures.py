"""What the address asks to count, and what the API's rows say about it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

from nicegui import ui

from trapnet.core.errors import NotFound
from trapnet.core.surveillance.periods import Periods, day_number, day_of
from trapnet.core.surveillance.taxa import genus_of, is_mosquito
from trapnet.dashboard.visit import Visit
from trapnet.dashboard.widgets import choice, taxon_choice
from trapnet.dashboard.wording import amount, counted, number, with_interval
from trapnet.v1.surveillance_pb2 import Abundance, ListMethodsResponse, Method

SEXES = {"female": "Females", "male": "Males", "any": "Both sexes"}
#: The filters that follow a reader from page to page.
CARRIED = ("taxon", "sex", "method")
#: Two-sided, at 95%, for 1 to 6 degrees of freedom.
_STUDENT_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45)


@dataclass(frozen=True)
class Subject:
    """One method at a time, so that methods are never pooled, nor real data with simulated."""

    taxon: str
    sex: str
    method: Method

    @classmethod
    def of(cls, visit: Visit, methods: Sequence[Method]) -> "Subject":
        wanted = visit.get("method", _key(methods[0]))
        method = next((method for method in methods if wanted in (_key(method), method.name)), None)
        if method is None:
            raise NotFound(f"the method {wanted[:50]!r} has no data; choose another")
        # A counter cannot tell the sexes apart.
        return cls(
            visit.get("taxon"), visit.get("sex", "any" if method.name == "counter" else "female"), method
        )

    def scope(self, since: date, until: date, **places: Sequence[str]) -> dict[str, Any]:
        return {
            "taxa": [self.taxon] if self.taxon else [],
            "sex": "" if self.sex == "any" else self.sex,
            "methods": [self.method.name],
            "simulated": self.method.simulated,
            "since": str(since),
            "until": str(until),
            **places,
        }

    @property
    def insects(self) -> str:
        return {"female": "females", "male": "males"}.get(self.sex, "insects" if self.taxon else "mosquitoes")

    @property
    def unit(self) -> str:
        return f"{self.insects} per trap-night"

    @property
    def unresolved(self) -> str:
        return (
            "mosquito, genus unknown" if self.taxon and " " not in self.taxon else "identified less exactly"
        )

    def __str__(self) -> str:
        return (
            f"{self.taxon or 'All mosquitoes'}, {SEXES.get(self.sex, '').lower()}, by {_label(self.method)}"
        )


def filtering(visit: Visit, name: str, element: Any, refresh: Callable[[], Any]) -> None:
    """Keep a field's value in the address."""

    def changed() -> Any:
        visit.put(**{name: element.value})
        return refresh()

    element.on_value_change(changed)


def known_taxa(known: ListMethodsResponse) -> list[str]:
    """Those that have been counted, and their genera."""
    genera = {genus for taxon in known.taxa if is_mosquito(taxon) and (genus := genus_of(taxon))}
    return sorted({*known.taxa, *genera} - {"mosquito", "unknown"})


def subject_filters(visit: Visit, known: ListMethodsResponse, refresh: Callable[[], Any]) -> None:
    subject = Subject.of(visit, known.methods)
    filtering(
        visit, "taxon", taxon_choice("Taxon", known_taxa(known), subject.taxon, "all mosquitoes"), refresh
    )
    sex = choice("Sex", SEXES, subject.sex)
    filtering(visit, "sex", sex, refresh)
    method: ui.select = choice(
        "Method", {_key(each): _label(each) for each in known.methods}, _key(subject.method)
    )
    filtering(visit, "method", method, refresh)
    method.on_value_change(lambda: sex.set_value(Subject.of(visit, known.methods).sex))


def period_starts(by: str, calendar: str, since: date, until: date) -> list[date]:
    """The first day of every period that these days touch, with a value or not."""
    starts = Periods(by, calendar).start(list(range(day_number(since), day_number(until) + 1)))
    return [day_of(start) for start in sorted(set(starts.tolist()))]


def aligned(rows: Sequence[Any], starts: Sequence[date]) -> list[Any]:
    """Each period's row, or None."""
    by_day = {row.period.first_day: row for row in rows}
    return [by_day.get(str(start)) for start in starts]


def estimates(rows: Sequence[Any], name: str, part: str = "value") -> list[float | None]:
    return [getattr(getattr(row, name), part) if row and row.HasField(name) else None for row in rows]


def value_of(row: Abundance | None) -> float | None:
    return estimates([row], "abundance")[0]


def change(rows: Sequence[Abundance | None]) -> tuple[str, str]:
    """The last week against the four before it: `rising`, `falling`, `no clear change` or nothing, and its size.

    The rows' own intervals will not do, since they hold the differences between traps, which cancel from week to
    week. This is a quasi-Poisson test at 95%, whose dispersion comes from the steps between the earlier weeks.
    """
    *earlier, now = [
        (row.count, row.trap_nights) if row and row.HasField("abundance") else None for row in rows
    ]
    recent = [week for week in earlier[-4:] if week]
    if not (now and recent):
        return "", ""
    base = (sum(count for count, _ in recent), sum(nights for _, nights in recent))
    new, old = now[0] / now[1], base[0] / base[1]
    size = f"{round(new / old - 1, 2) or 0:+,.0%}".replace("-", "−") if old else "from zero" if new else "0%"
    steps = [_deviation(*pair) for pair in pairwise(week for week in earlier[-7:] if week)]
    if not steps:
        return "too early to tell", size
    dispersion = max(1, sum(step**2 for step in steps) / len(steps))
    if abs(_deviation(base, now)) <= _STUDENT_T[len(steps) - 1] * math.sqrt(dispersion):
        return "no clear change", size
    return "rising" if new > old else "falling", size


def _deviation(first: tuple[float, float], second: tuple[float, float]) -> float:
    """How far two counts, each with its effort, are from one rate, in Poisson standard deviations."""
    total, share = first[0] + second[0], second[1] / (first[1] + second[1])
    return (second[0] - total * share) / math.sqrt(total * share * (1 - share)) if total else 0


def caveats(row: Abundance) -> list[str]:
    found = {
        "provisional: flights await the classifier": row.provisional,
        "scaled from a partly identified bag": row.scaled,
        "the model changed, which can look like a change in the insects": row.model_changed,
        "other models answered in earlier years": row.anomaly.model_changed and not row.model_changed,
        f"{amount(row.uncovered_count)} left out, from days with too little coverage": row.uncovered_count,
    }
    return [caveat for caveat, applies in found.items() if applies]


def describe(row: Abundance | None, subject: Subject) -> str:
    """The lines of a tooltip."""
    if row is None:
        return "No value: nothing was heard or collected"
    lines = ["No value"]
    if row.HasField("abundance"):
        lines = [
            f"{with_interval(row.abundance)} {subject.unit}",
            f"{amount(row.count)} in {counted(row.trap_nights, 'trap-night')}",
        ]
    if row.HasField("corrected_count"):
        lines.append(f"Corrected count: {with_interval(row.corrected_count)}")
    if row.unresolved:
        lines.append(f"Also {amount(row.unresolved)} {subject.unresolved}")
    if row.HasField("anomaly"):
        lines.append(f"Mean of {counted(len(row.anomaly.years), 'earlier year')}: {number(row.anomaly.mean)}")
    return "\n".join(lines + [caveat.capitalize() for caveat in caveats(row)])


def _key(method: Method) -> str:
    return method.name + "~simulated" * method.simulated


def _label(method: Method) -> str:
    return method.name + " (simulated)" * method.simulated
