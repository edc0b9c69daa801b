"""Figures, dates and names as a reader sees them."""

from datetime import date
from typing import Any

NO_VALUE = "–"


def number(value: float) -> str:
    """
    >>> [number(value) for value in (0, 0.0042, 0.25, 3.14, 12.34, 1234.5)]
    ['0', '0.0042', '0.25', '3.1', '12.3', '1,234']
    """
    size = abs(value)
    return (f"{value:.2g}" if size < 1 else f"{value:.1f}" if size < 100 else f"{value:,.0f}").replace(
        "-", "−"
    )


def amount(value: float) -> str:
    """A count or an effort, which is often whole."""
    return number(value).removesuffix(".0")


def counted(count: float, noun: str) -> str:
    return f"{amount(count)} {noun}{'s' * (amount(count) != '1')}"


def interval(estimate: Any) -> str:
    high = number(estimate.high) if estimate.HasField("high") else "∞"
    return f"{number(estimate.low)} to {high}"


def with_interval(estimate: Any) -> str:
    return f"{number(estimate.value)} ({interval(estimate)})"


def day(value: date | str) -> str:
    when = date.fromisoformat(value) if isinstance(value, str) else value
    return f"{when.day} {when:%b %Y}"


def days(first: date | str, last: date | str) -> str:
    """
    >>> days("2026-06-01", "2026-06-07"), days("2026-12-28", "2027-01-03")
    ('1 – 7 Jun 2026', '28 Dec 2026 – 3 Jan 2027')
    """
    start, end = day(first).split(), day(last).split()
    kept = 3 if start[2] != end[2] else 2 if start[1] != end[1] else 1
    return " ".join(end) if start == end else f"{' '.join(start[:kept])} – {' '.join(end)}"


def is_latin(taxon: str) -> bool:
    """Scientific names begin with a capital, and `mosquito`, `other insect` and `unknown` do not."""
    return taxon[:1].isupper()


def taxon_name(taxon: str) -> str:
    return "mosquito, genus unknown" if taxon == "mosquito" else taxon


def zone_name(zone: str) -> str:
    return zone or "No zone"


def as_sentence(message: object) -> str:
    words = str(message)
    return words[:1].upper() + words[1:] + "." * (not words.endswith("."))
