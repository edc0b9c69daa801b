"""Turns the paths that a user gives into files with their labels."""

import csv
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.spelling import time_reader
from trapnet.core.surveillance.spreadsheet import inert
from trapnet.core.surveillance.table import TABLE_SUFFIXES, read_table
from trapnet.core.surveillance.taxa import canonical, canonical_sex, split_label
from trapnet.core.surveillance.temperature import checked_temperature

COLUMNS = ("path", "taxon", "sex", "group", "device", "recorded_at", "temperature_c")
_ALIASES = {
    **dict.fromkeys(["file", "filename", "file_name", "filepath", "file_path"], "path"),
    **dict.fromkeys(["temperature", "temp_c"], "temperature_c"),
}
_MANIFEST_NAMES = [f"manifest{suffix}" for suffix in TABLE_SUFFIXES]


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    taxon: str = ""
    sex: str = ""
    #: The unit that must not straddle a train/test split: a recording run, or a specimen.
    group: str = ""
    device: str = ""
    #: ISO 8601, with a zone only if the manifest gave one.
    recorded_at: str | None = None
    temperature_c: float | None = None
    #: The manifest's other columns.
    extra: Mapping[str, str] = field(default_factory=dict)
    #: Whether a manifest gave the labels, rather than the names of folders.
    listed: bool = False


def read_entries(paths: Iterable[Path], suffixes: Collection[str]) -> list[Entry]:
    """The files named by `paths`, each a file, a manifest or a folder. A file named twice is listed once.

    A folder gives every file beneath it with one of `suffixes`, in any letter case. The first subfolder
    names a file's class (`Aedes aegypti female`), and any deeper one its group. A `manifest.csv` at the
    top of the folder labels the files that it lists instead.
    """
    entries: dict[str, Entry] = {}
    for path in map(Path, paths):
        if path.is_dir():
            found = _folder(path, tuple(suffix.lower() for suffix in suffixes))
        elif not path.exists():
            raise BadInput(f"{path} does not exist")
        else:
            found = read_manifest(path) if path.name.lower().endswith(TABLE_SUFFIXES) else [Entry(path)]
        for entry in found:
            entries.setdefault(_key(entry.path), entry)
    return list(entries.values())


def read_manifest(path: Path) -> list[Entry]:
    table = read_table(path, ["path"], aliases=_ALIASES)
    if not len(table):
        raise BadInput(f"{path} lists no files")
    table.problems.update(
        {row: "path: it is empty" for row, cell in enumerate(table.text("path")) if not cell}
    )
    read_time = time_reader(table.text("recorded_at"))
    # A sensor whose clock was never set writes zeros. Its flights are still kept, and flagged on arrival.
    times = table.values(
        "recorded_at", lambda text: text if text[:4] == "0000" else read_time(text).isoformat()
    )
    temperatures = table.numbers("temperature_c")
    for row, temperature in enumerate(temperatures):
        try:
            checked_temperature(temperature)
        except BadInput as error:
            table.problems[row] = str(error)
    taxa, sexes = table.values("taxon", canonical), table.values("sex", canonical_sex)
    table.require_no_problems()
    others = {name: cells for name, cells in table.columns.items() if name not in COLUMNS}
    groups, devices = table.text("group"), table.text("device")
    return [
        Entry(
            path.parent / relative.replace("\\", "/"),
            taxa[row] or "",
            sexes[row] or "",
            groups[row],
            devices[row],
            times[row],
            temperatures[row],
            {name: cells[row] for name, cells in others.items()},
            listed=True,
        )
        for row, relative in enumerate(table.text("path"))
    ]


def write_manifest(folder: Path, entries: Sequence[Entry]) -> Path:
    """Write `manifest.csv` for files that lie under `folder`, and give its path."""
    others = sorted({name for entry in entries for name in entry.extra})
    with (path := folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, *others])
        for entry in entries:
            cells = [
                entry.path.relative_to(folder).as_posix(),
                *(getattr(entry, name) for name in COLUMNS[1:]),
            ]
            writer.writerow(map(inert, [*cells, *map(entry.extra.get, others)]))
    return path


def _folder(folder: Path, suffixes: tuple[str, ...]) -> list[Entry]:
    manifest = next((folder / name for name in _MANIFEST_NAMES if (folder / name).is_file()), None)
    listed = {_key(entry.path): entry for entry in read_manifest(manifest)} if manifest else {}
    entries = [listed.get(_key(entry.path), entry) for entry in _walk(folder, suffixes, labelled=not listed)]
    if not entries:
        raise BadInput(f"{folder} holds no {', '.join(sorted(suffixes))} files")
    return entries


def _walk(folder: Path, suffixes: tuple[str, ...], *, labelled: bool) -> Iterator[Entry]:
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True, onerror=_raise):
        here = Path(parent)
        if (real := here.resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        label, *deeper = (here.relative_to(folder).parts if labelled else ()) or ("",)
        taxon, sex = split_label(label[:100])
        if deeper and deeper[0].lower() in ("female", "male", "females", "males"):
            sex = canonical_sex(deeper.pop(0))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Entry(here / name, taxon, sex, "/".join([label, *deeper]) if deeper else "")


def _key(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (resolve() would touch the disk for every file)


def _raise(error: OSError) -> None:
    raise error
