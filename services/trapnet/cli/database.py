"""Reaches the database itself, for the commands that do not go through a service."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from trapnet.core.runtime.data_folder import DataFolder
    from trapnet.core.store.database import Database


def data_folder(data: Path | None) -> "DataFolder | None":
    """None when the command is for a streaming installation."""
    from trapnet.core.runtime.data_folder import DataFolder

    typed = click.get_current_context().get_parameter_source("data") == click.core.ParameterSource.COMMANDLINE
    if not typed and os.environ.get("TRAPNET_DATABASE_URL"):
        return None
    if data is None and os.environ.get("TRAPNET_SERVER"):
        raise click.UsageError(
            "this needs the database, not TRAPNET_SERVER; set TRAPNET_DATABASE_URL, or give --data"
        )
    return DataFolder.at(data)


@contextmanager
def opened_database(data: Path | None, *, create: bool = False) -> Iterator["Database"]:
    """A standalone instance that is not running has its PostgreSQL started for as long as this takes."""
    from trapnet.core.errors import NotFound
    from trapnet.core.store.database import Database
    from trapnet.core.store.embedded import embedded_postgres, running_url

    with ExitStack() as stack:
        if (folder := data_folder(data)) is None:
            url = os.environ["TRAPNET_DATABASE_URL"]
        elif folder.is_running():
            url = running_url(folder.path)
        elif create or (folder.path / "postgres").exists():
            stack.enter_context(folder.owned())
            postgres = stack.enter_context(closing(embedded_postgres(folder.path)))
            postgres.start()
            url = postgres.url()
        else:
            raise NotFound(f"there is no instance in {folder.path}; give --data, or set TRAPNET_DATABASE_URL")
        yield stack.enter_context(Database(url))
