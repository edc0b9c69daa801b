"""Numbers and dates as people type them. A whole column settles what one value leaves open."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from trapnet.core.errors import BadInput

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([^\d{mark}]\d+)?") for mark in ".,"}
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])\s?(\d{1,2})\2\s?(\d{4}|\d{2})(?!\d)")
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_SPREADSHEET_EPOCH = datetime.fromisoformat("1899-12-30")
# Two dates that differ in every part: a text that parses differently over them left a part out.
_FILLERS = (datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2004-03-02"))


def plain_name(text: str) -> str:
    """A name without what copying brings along: no-break spaces, line breaks and invisible marks."""
    visible = (
        letter for letter in unicodedata.normalize("NFC", text) if unicodedata.category(letter) != "Cf"
    )
    return " ".join("".join(visible).split())


def number_reader(column: Iterable[str], *, whole: bool = False) -> Callable[[str], float]:
    """A function that reads the numbers of this column, with the decimal mark that the column shows.

    With `whole`, the column holds counts, so `1,234` can only be a thousand and more.
    """
    shown = {_decimal_mark(_compact(text)) for text in set(column)} - {None}

    def read(text: str) -> float:
        compact = _compact(text)
        mark = _decimal_mark(compact)
        if mark is None and whole and re.fullmatch(r"\d+[.,]000", compact):
            raise BadInput(f"{text!r} could be units or thousands; write it with no separator")
        if mark is None and ("," in compact or "." in compact):
            if whole:
                mark = "," if "." in compact else "."
            elif len(shown) == 1:
                mark = next(iter(shown))
            elif "," in compact or shown:
                raise BadInput(f"{text!r} could be a decimal or thousands; write decimals with a point")
        thousands = "." if mark == "," else ","
        if _GROUPED[thousands].fullmatch(compact):
            compact = compact.replace(thousands, "")
        compact = compact.replace(",", ".")
        if not _NUMBER.fullmatch(compact) or not math.isfinite(value := float(compact)):
            raise BadInput(f"{text[:40]!r} is not a number")
        if whole and not value.is_integer():
            raise BadInput(f"{text!r} is not a whole number")
        return value

    return read


def shows_decimals(column: Iterable[str]) -> bool:
    """Whether any number in the column is certainly not whole."""
    compact = map(_compact, set(column))
    return any(
        (mark := _decimal_mark(text)) and text.rpartition(mark)[2].strip("0") and mark in text
        for text in compact
    )


def read_fraction(text: str) -> float:
    """`0.25`, `0,25`, `25%` or `1/4`."""
    read = number_reader(["0.5"])
    above, _, below = text.replace(",", ".").removesuffix("%").partition("/")
    if not (whole := read(below) if below else 100 if text.endswith("%") else 1):
        raise BadInput(f"{text[:40]!r} is not a fraction")
    return read(above) / whole


def plain_word(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().removesuffix(".")


def read_flag(text: str) -> bool:
    for value, spellings in ((True, "true t yes y 1 1.0 x"), (False, "false f no n 0 0.0")):
        if plain_word(text) in spellings.split():
            return value
    raise BadInput(f"{text[:40]!r} is not true or false")


def time_reader(column: Iterable[str], *, day_first: bool | None = None) -> Callable[[str], datetime]:
    """A function that reads the dates and times of this column. A time with no zone stays without one.

    `03/04/2024` is read in the order that `day_first` gives, or else that the rest of the column shows.
    """
    found = [(int(m[1]), m[2], int(m[3])) for text in set(column) if (m := _YEAR_LAST.match(text))]
    orders = {first > 12 for first, _, second in found if max(first, second) > 12}
    if not orders and found and all(separator == "." for _, separator, _ in found):
        orders = {True}
    if day_first is None and len(orders) == 1:
        day_first = orders.pop()

    def read(text: str) -> datetime:
        text = unicodedata.normalize("NFKC", text)
        if _SERIAL.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            parts = _YEAR_LAST.match(text)
        if parts and day_first is None and int(parts[1]) != int(parts[3]):
            raise BadInput(f"{text!r} could have the day or the month first; write dates as 2024-01-31")
        return _spelled(text, day_first=bool(parts and day_first))

    return read


def _spelled(text: str, *, day_first: bool) -> datetime:
    from dateutil import parser, tz

    def zone(name: str | None, offset_s: int | None) -> tz.tzoffset | None:
        if name and offset_s is None:
            raise ValueError("zone abbreviations are ambiguous")
        return None if offset_s is None else tz.tzoffset(None, offset_s)

    # dateutil reads UTC+2 as two hours behind, as POSIX does and people do not.
    plain = re.sub(r"(UTC|GMT)\s*(?=[+-]\d)", "", text[:64])
    try:
        one, other = (parser.parse(plain, default=day, dayfirst=day_first, tzinfos=zone) for day in _FILLERS)
        one.utcoffset()
    except (ValueError, ArithmeticError):
        raise BadInput(f"{text[:40]!r} is not a date; write it as 2024-01-31 or 2024-01-31T18:30Z") from None
    if one != other:
        raise BadInput(f"{text!r} does not name a day; give the year, month and day")
    return one


def _compact(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    return re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", plain)


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves, if it proves one."""
    last = max(".,", key=text.rfind)
    other = "," if last == "." else "."
    if last not in text or not any(map(str.isdigit, text)):
        return None
    if text.count(last) > 1:
        return other
    return None if other not in text and _GROUPED[last].fullmatch(text) else last
