import csv
import gzip
import io
from datetime import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.errors import BadInput
from trapnet.core.surveillance import table as tables
from trapnet.core.surveillance.spreadsheet import inert
from trapnet.core.surveillance.table import read_table

CLEAN = "path,temperature_c\na.wav,25.5\nb.wav,\n"


def read(data):
    table = read_table(data if isinstance(data, bytes) else data.encode(), ["path"])
    found = table.text("path"), table.numbers("temperature_c")
    table.require_no_problems()
    return found


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\nPath;Temperature (C)\na.wav;25,5\nb.wav;NA\n",
        "Flights, June\n\n TemperatureC \t PATH\n°C\t\n25.5\ta.wav\n\t\n\tb.wav\n25.5\tTotal\n".replace(
            "25.5\tTotal", "\tTotal"
        ),
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert read(saved) == (["a.wav", "b.wav"], [25.5, None])


def test_a_workbook_is_read_from_the_sheet_that_has_the_header():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["June"],
        ["path", "temperature_c", "at"],
        [7, 1.234, datetime.fromisoformat("2025-03-04T05:06")],
    ):
        sheet.append(row)
    book.save(file := io.BytesIO())
    assert read(file.getvalue()) == (["7"], [1.234])
    assert read_table(file.getvalue(), ["at"]).times("at")[0].isoformat() == "2025-03-04T05:06:00"


def test_an_error_cell_in_a_workbook_is_refused_as_it_is_in_csv():
    book = openpyxl.Workbook()
    for row in (["path", "temperature_c"], ["a.wav", "#N/A"], ["b.wav", "#DIV/0!"]):
        book.active.append(row)
    assert book.active["B3"].data_type == "e"
    book.save(file := io.BytesIO())
    with pytest.raises(BadInput, match=r"line 3: temperature_c: '#DIV/0!' is not a number[^;]*$"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("", "empty"),
        ("name\na.wav", "column path"),
        ("path,Path\na,b", "two columns"),
        ("path,temperature_c\na.wav,25,5", "line 2: it has more cells"),
        ("path,temperature_c\n\na.wav,warm", "line 3: temperature_c: 'warm' is not a number"),
        ("path\ncafé".encode("cp1252"), "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, cause):
    with pytest.raises(BadInput, match=cause):
        read(saved)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2**20)
    with pytest.raises(BadInput, match="once unpacked"):
        read(gzip.compress(b"path\n" + b"a\n" * 2**20))


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_text_survives_being_written_safely_and_read_back(names, separator):
    names = [f"={name}." for name in names]
    writer = csv.writer(file := io.StringIO(), delimiter=separator)
    writer.writerows([["path", "n"], *([inert(name), 1] for name in names)])
    assert "\n=" not in file.getvalue()
    assert read(file.getvalue())[0] == names


@given(st.sampled_from([b"", b"path,temperature_c\n", b"PK\x03\x04", b"\x1f\x8b"]), st.binary(max_size=200))
def test_any_bytes_give_rows_or_a_reason(start, rest):
    try:
        paths, temperatures = read(start + rest)
    except BadInput as error:
        paths = temperatures = str(error)
    assert len(paths) == len(temperatures)
