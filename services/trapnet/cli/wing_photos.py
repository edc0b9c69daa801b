"""The `trapnet wings` commands that prepare and identify photos, with no server."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapnet.cli.output import format_option, print_rows, progress, say
from trapnet.core.errors import BadInput

if TYPE_CHECKING:
    from trapnet.core.surveillance.manifest import Entry
    from trapnet.core.wings.identify import Examination
    from trapnet.core.wings.model import WingModel

_ANSWER_COLUMNS = ("taxon", "confidence", "best_taxon", "runner_up", "runner_up_confidence")


_existing = click.Path(exists=True, path_type=Path)
_existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
_folder = click.Path(file_okay=False, path_type=Path)
_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_existing)


@click.command()
@_paths
@click.option("--out", required=True, type=_folder, help="The folder to write to.")
@format_option
def prepare(paths: tuple[Path, ...], out: Path, output_format: str) -> None:
    """Cut out each wing and write it as a 192 × 384 PNG.

    PATH is a photo, a folder or a manifest. A photo with no usable wing gets a row with the reason.
    """
    photos = _photos(paths)
    targets = _png_names(photos, out)

    def row(index: int, examination: "Examination") -> dict[str, Any]:
        targets[index].write_bytes(examination.prepared_png)
        return {"prepared": str(targets[index])}

    _print_examined(photos, None, ["prepared"], row, output_format)


@click.command()
@_paths
@click.option(
    "--model", type=_existing_file, envvar="TRAPNET_WING_MODEL", show_envvar=True, help="A wing model."
)
@click.option("--heat-maps", type=_folder, help="Also write each answer's heat map to this folder.")
@format_option
def identify(paths: tuple[Path, ...], model: Path | None, heat_maps: Path | None, output_format: str) -> None:
    """Name the wing in each photo. No server is needed.

    PATH is a photo, a folder or a manifest. The taxon is `unknown` when the model declines. A photo with no
    usable wing gets a row with the reason, and no taxon.
    """
    loaded = load_model(model) if model else None
    if loaded is None:
        say("With no --model, photos are only checked. Make one with `trapnet wings train`.")
    elif loaded.info.simulated:
        say("Warning: this model learned from simulated wings. It knows no real insect.")
    photos = _photos(paths)
    targets = _png_names(photos, heat_maps) if heat_maps else []

    def row(index: int, examination: "Examination") -> dict[str, Any]:
        if examination.answer is None:
            return {"taxon": "unknown"}
        if targets:
            targets[index].write_bytes(examination.answer.heat_map_png)
        values = {column: getattr(examination.answer, column) for column in _ANSWER_COLUMNS}
        return {
            column: round(value, 3) if isinstance(value, float) else value for column, value in values.items()
        }

    _print_examined(photos, loaded, _ANSWER_COLUMNS, row, output_format)


def photo_entries(paths: Sequence[Path]) -> list["Entry"]:
    from trapnet.core.surveillance.manifest import read_entries
    from trapnet.core.wings.photo import PHOTO_SUFFIXES

    return read_entries(paths, PHOTO_SUFFIXES)


def _photos(paths: Sequence[Path]) -> list[Path]:
    return [entry.path for entry in photo_entries(paths)]


def load_model(path: Path) -> "WingModel":
    from trapnet.core.learning.onnx_file import load
    from trapnet.core.wings.model import WingModel

    return load(path, WingModel)


def _png_names(photos: Sequence[Path], folder: Path) -> list[Path]:
    """A PNG in `folder` for each photo, named after it, and never the same as another's or as a photo."""
    folder.mkdir(parents=True, exist_ok=True)
    home = folder.resolve()
    taken = {photo.name.lower() for photo in map(Path.resolve, photos) if photo.parent == home}
    counts: dict[str, int] = {}
    names = []
    for photo in photos:
        name = f"{photo.stem}.png"
        while name.lower() in taken:
            counts[photo.stem] = counts.get(photo.stem, 1) + 1
            name = f"{photo.stem}-{counts[photo.stem]}.png"
        taken.add(name.lower())
        names.append(folder / name)
    return names


def _print_examined(
    photos: Sequence[Path],
    model: "WingModel | None",
    columns: Sequence[str],
    row: Callable[[int, "Examination"], dict[str, Any]],
    output_format: str,
) -> None:
    """Print a row for each photo. A bad one gets its reason, and fails the command only if all are bad."""
    from trapnet.core.wings.collection import in_parallel
    from trapnet.core.wings.identify import examine
    from trapnet.core.wings.photo import read_photo

    reasons = []

    def attempt(index: int) -> dict[str, Any]:
        try:
            examination = examine(read_photo(photos[index]), model)
        except BadInput as error:
            reasons.append(f"{photos[index]}: {error}")
            return {"quality": f"unusable: {error}"}
        return {"quality": examination.quality, **row(index, examination)}

    def rows(advance: Callable[[int], None]) -> Iterator[dict[str, Any]]:
        for photo, found in zip(photos, in_parallel(attempt, range(len(photos))), strict=True):
            advance(1)
            yield {**dict.fromkeys(columns), "path": str(photo), **found}

    with progress("Reading wings", len(photos)) as advance:
        print_rows(rows(advance), ["path", "quality", *columns], output_format)
    if len(reasons) == len(photos):
        raise BadInput(reasons[0] if len(photos) == 1 else f"no photo could be used; for one, {min(reasons)}")
    if reasons:
        say(f"{len(reasons):,} of {len(photos):,} photos could not be used; their rows say why.")
