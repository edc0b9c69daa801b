"""Rows to standard output; messages and progress to standard error."""

import csv
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from trapnet.core.surveillance.spreadsheet import inert

#: A table takes its column widths from this many rows, so that a long listing streams.
_MEASURED_ROWS = 1_000

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print rows.",
)


def in_a_folder(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    """A callback for an output file's option, which refuses before the work is done, not after."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist")
    return path


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    click.echo(message, err=True)


def print_rows(
    rows: Iterable[Mapping[str, Any]], columns: Sequence[str], output_format: str, *, live: bool = False
) -> None:
    """Print `columns` of each row. None and NaN print as no value.

    With `live`, each row is flushed as it comes and JSON is one object per line instead of an array.
    """
    cells: Iterator[list[Any]] = ([_plain(row[column]) for column in columns] for row in rows)
    out = sys.stdout
    if live:
        out.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if output_format == "csv":
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([inert(cell) for cell in row] for row in cells)
    elif output_format == "json":
        objects = (json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in cells)
        if live:
            out.writelines(f"{line}\n" for line in objects)
        else:
            first = next(objects, "")
            out.writelines(chain([f"[{first}"], (f",\n {line}" for line in objects), ["]\n"]))
    else:
        texts = ([_text(cell) for cell in row] for row in cells)
        head = [list(columns), *islice(texts, 1 if live else _MEASURED_ROWS)]
        widths = [max(12 * live, *map(len, column)) for column in zip(*head, strict=True)]
        for row in chain(head, texts):
            out.write("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar when standard error is a terminal. Yields a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _steps: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


def _plain(value: Any) -> Any:
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value


def _text(value: Any) -> str:
    text = "" if value is None else str(value)
    # Control characters in a name would otherwise drive the terminal.
    return text if text.isprintable() else repr(text)[1:-1]
