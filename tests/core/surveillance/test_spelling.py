from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.spelling import number_reader, time_reader


@given(
    st.integers(-(10**10), 10**10),
    st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", ","), ("'", ".")]),
)
def test_a_number_reads_the_same_in_any_convention(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(dict(zip(",.", marks, strict=True))))
    assert number_reader([text])(text) == hundredths / 100


def test_the_column_settles_what_one_number_leaves_open():
    assert number_reader(["1,234", "2,5"])("1,234") == 1.234
    assert number_reader(["1,234", "2.5"])("1,234") == 1234
    assert number_reader(["1,234"], whole=True)("1,234") == 1234
    with pytest.raises(BadInput, match="decimal or thousands"):
        number_reader(["1,234"])("1,234")


@given(
    st.datetimes(datetime.fromisoformat("1990-01-01"), datetime.fromisoformat("2060-01-01")),
    st.sampled_from(
        ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y/%m/%d %H:%M", "%d %b %Y %H:%M"]
    ),
)
def test_a_time_reads_the_same_in_any_spelling(time, spelling):
    column = [time.strftime(spelling), time.replace(month=1, day=31).strftime(spelling)]
    assert time_reader(column)(column[0]) == time.replace(second=0, microsecond=0)


def test_serial_numbers_and_offsets_are_read():
    read = time_reader([])
    assert read("45658.5").isoformat() == "2025-01-01T12:00:00"
    assert read("1 Jan 2025 12:00 UTC+2").isoformat() == "2025-01-01T12:00:00+02:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2024", "day or the month"),
        ("March 2024", "name a day"),
        ("1 Jan 2024 10:00 CST", "not a date"),
    ],
)
def test_an_ambiguous_time_is_never_guessed(text, cause):
    with pytest.raises(BadInput, match=cause):
        time_reader([text])(text)
