"""Reads CSV and spreadsheet files as people save them: any separator, a title, empty rows, a total."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.spelling import number_reader, shows_decimals, time_reader
from trapnet.core.surveillance.spreadsheet import restored

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx")
#: Bytes once unpacked.
MAX_TABLE_BYTES = 256 * 2**20
MAX_COLUMNS = 1_000
#: In the rectangle from a sheet's first cell to its last, all of which the reader holds in memory.
MAX_SHEET_CELLS = 16_000_000
#: What reading a damaged, encrypted or outlandish ZIP file raises.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)

_HEADER_WITHIN_ROWS = 50
_MISSING = frozenset(["", "-", "–", "na", "n/a", "#n/a", "nan", "null", "none"])
_TOTAL = re.compile(r"((grand|sub)\s?)?(totals?|sum):?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[-–#%n]|°\w?|deg\w*( ?c)?|c|hz|s|h|m|days|nights|count", re.IGNORECASE)
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{0,9})(\d{1,12})["'][^<>]{0,200}(?<!/)>""")
_ERROR_CELL = re.compile(rb""" t=["']e["'](?=[^<>]{0,200}>)""")

T = TypeVar("T")
_Rows = Iterator[tuple[int, list[str]]]


@dataclass
class Table:
    """Columns of text. Reading a column as values notes each bad cell in `problems` and gives None for it."""

    name: str
    #: The line in the file of each row.
    lines: list[int]
    columns: dict[str, list[str]]
    #: What is wrong with a row, by its index.
    problems: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, column: str) -> list[str]:
        """The cells of a column; all empty if the file lacks it."""
        return self.columns.get(column) or [""] * len(self)

    def values(self, column: str, read: Callable[[str], T]) -> list[T | None]:
        """`read` applied once to each distinct cell. Empty cells, `NA` and the like give None."""
        cells = self.text(column)
        good: dict[str, T] = {}
        bad: dict[str, str] = {}
        for cell in set(cells):
            try:
                if cell.lower() not in _MISSING:
                    good[cell] = read(cell)
            except BadInput as error:
                bad[cell] = f"{column}: {error}"
        for row, cell in enumerate(cells if bad else ()):
            if cell in bad:
                self.problems.setdefault(row, bad[cell])
        return [good.get(cell) for cell in cells]

    def numbers(self, column: str, *, whole: bool = False) -> list[float | None]:
        return self.values(column, number_reader(self.text(column), whole=whole))

    def counts(self, column: str) -> list[float | None]:
        """Counts. They may be scaled, and so not whole, but where none is, `1,234` is a thousand and more."""
        cells = self.text(column)
        return self.numbers(column, whole=not shows_decimals(cells))

    def degrees(self, column: str) -> list[float | None]:
        """Latitudes or longitudes, in which a mark can only be the decimal one."""
        read = number_reader(["0.5"])
        return self.values(column, lambda text: read(text.replace(",", ".").removesuffix("°")))

    def only(self, rows: list[int]) -> "Table":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        problems = {new: self.problems[old] for new, old in enumerate(rows) if old in self.problems}
        return Table(self.name, [self.lines[row] for row in rows], columns, problems)

    def times(self, column: str, *, day_first: bool | None = None) -> list[datetime | None]:
        return self.values(column, time_reader(self.text(column), day_first=day_first))

    def require_no_problems(self) -> None:
        if self.problems:
            shown = [f"line {self.lines[row]}: {self.problems[row]}" for row in sorted(self.problems)[:5]]
            more = len(self.problems) - len(shown)
            raise BadInput(f"{self.name}, " + "; ".join(shown) + (f"; and {more} more rows" if more else ""))


def read_table(
    source: Path | bytes,
    required: Collection[str | Sequence[str]],
    *,
    aliases: Mapping[str, str] | None = None,
    name: str = "",
) -> Table:
    """Read the table whose header has the `required` columns, from UTF-8 text, gzip or XLSX.

    Column names are compared in lower snake case, so `Recorded At` is `recorded_at`; `aliases` maps
    other names to ours. Where a required entry lists several names, any one will do.
    """
    name = name or (str(source) if isinstance(source, Path) else "the file")

    def column_name(cell: str) -> str:
        return (aliases or {}).get(plain := snake_case(cell), plain)

    choices = [[names] if isinstance(names, str) else names for names in required]
    lacking = {names[0] for names in choices}
    try:
        for rows in _readings(_unpacked(source, name), name):
            for _, cells in islice(rows, _HEADER_WITHIN_ROWS):
                header = [column_name(cell) for cell in cells[: MAX_COLUMNS + 1]]
                lacking = min(
                    lacking, {names[0] for names in choices if not set(names) & set(header)}, key=len
                )
                if not lacking:
                    return _body(name, header, rows)
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not UTF-8 text (byte {error.start}); save it as CSV UTF-8") from None
    except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadInput(f"{name} is damaged: {error}") from None
    raise BadInput(f"{name} has no header row with the column {' and '.join(sorted(lacking))}")


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _unpacked(source: Path | bytes, name: str) -> bytes:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        data = file.read(MAX_TABLE_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
    _require_small(len(data), name)
    if not data.strip():
        raise BadInput(f"{name} is empty")
    return data


def open_zip(data: bytes, name: str) -> zipfile.ZipFile:
    """A ZIP file that is within the limit once unpacked. It may raise any of ZIP_ERRORS."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    _require_small(sum(part.file_size for part in archive.infolist()), name)
    return archive


def _require_small(size: int, name: str) -> None:
    if size > MAX_TABLE_BYTES:
        raise BadInput(f"{name} is over {MAX_TABLE_BYTES >> 20} MB once unpacked; split it")


def _checked_book(data: bytes, name: str) -> io.BytesIO:
    """The workbook with its error cells as text. The reader would give `#DIV/0!` as an empty cell."""
    archive, book = open_zip(data, name), io.BytesIO()
    with zipfile.ZipFile(book, "w") as copy:
        for part in dict.fromkeys(archive.namelist()):
            _require_compact(content := archive.read(part), name)
            copy.writestr(part, _ERROR_CELL.sub(rb' t="str"', content))
    book.seek(0)
    return book


def _require_compact(sheet: bytes, name: str) -> None:
    rows = columns = 1
    for letters, digits in (place.groups() for place in _FILLED_CELL.finditer(sheet)):
        rows = max(rows, int(digits))
        columns = max(columns, reduce(lambda total, letter: total * 26 + letter % 32, letters, 0))
    if rows * columns > MAX_SHEET_CELLS:
        raise BadInput(
            f"{name} has a sheet of over {MAX_SHEET_CELLS:,} cells; clear any stray cell far from the table"
        )


def _readings(data: bytes, name: str) -> Iterator[_Rows]:
    """Each way to split the file into rows: one per sheet, or one per separator."""
    if data.startswith(b"PK\x03\x04"):
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_filelike(_checked_book(data, name))
            for title in book.sheet_names:
                sheet = book.get_sheet_by_name(title, load_merged_cells=False)
                rows = sheet.to_python(skip_empty_area=False)
                yield enumerate(([_cell_text(cell) for cell in row] for row in rows), 1)
        except BadInput:
            raise
        except (CalamineError, *ZIP_ERRORS) as error:
            raise BadInput(f"{name} is not a spreadsheet that can be read: {error}") from None
        return
    text = data.decode("utf-8-sig")
    head = text[:20_000]
    for separator in sorted(",;\t|", key=head.count, reverse=True):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        yield ((reader.line_num, cells) for cells in reader)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        # The trailing zero keeps 1.234 from looking like thousands.
        return str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))
    return str(cell)


def _body(name: str, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Table:
    if len(header) > MAX_COLUMNS:
        raise BadInput(f"{name} has more than {MAX_COLUMNS} columns")
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise BadInput(f"{name} has two columns that mean {twice[0]}; remove one")
    table = Table(name, [], {column: [] for column in header if column})
    targets = [(index, table.columns[column]) for index, column in enumerate(header) if column]
    shared: dict[str, str] = {}
    for line, raw in rows:
        cells = [cell.strip() for cell in raw]
        filled = list(filter(None, cells))
        if not filled or _TOTAL.fullmatch(filled[0]) or filled == ["```"]:
            continue
        if not table.lines and all(map(_UNIT.fullmatch, filled)):
            continue
        if any(cells[len(header) :]):
            table.problems[len(table)] = (
                "it has more cells than the header; quote text that holds a separator"
            )
        cells += [""] * (len(header) - len(cells))
        for index, column in targets:
            cell = cells[index]
            column.append(shared.get(cell) or shared.setdefault(cell, restored(cell).replace("\0", "")))
        table.lines.append(line)
    return table
