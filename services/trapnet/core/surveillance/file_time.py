"""The time in a recording's file name."""

import re
from datetime import datetime
from pathlib import PurePath

# 2025-04-12T103951+0800, 20250412_103951, 2025-04-12 10.39.51.250Z, and Wingbeats' F161212_201403.
_STAMP = re.compile(
    r"""
    (?:(?<!\d)(?P<year>(?:19|20)\d\d)[-_.]? | (?<![A-Za-z\d])F(?P<short_year>\d\d)(?=\d{4}_))
    (?P<month>\d\d)[-_.]?(?P<day>\d\d)[T_\ -]?
    (?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)(?P<fraction>\.\d{1,6})?(?!\d)
    (?P<zone>Z(?![A-Za-z])|\+[01]\d:?(?:00|30|45)(?!\d)|-[01]\d:?(?:00|30)$)?
    """,
    re.ASCII | re.VERBOSE,
)


def time_in_name(name: str, pattern: str | None = None) -> datetime | None:
    """The time in a file's name, or None. `pattern` is a `strptime` format for the name without its suffix."""
    stem = PurePath(name).stem
    try:
        if pattern:
            return datetime.strptime(stem, pattern)  # noqa: DTZ007 (no zone means the programme's)
        if found := _STAMP.search(stem):
            parts = found.groupdict("")
            parts["year"] = parts["year"] or f"20{parts['short_year']}"
            text = "{year}-{month}-{day}T{hour}:{minute}:{second}{fraction}{zone}".format_map(parts)
            return datetime.fromisoformat(text)
    except (ValueError, re.error):
        pass
    return None
