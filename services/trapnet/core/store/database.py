"""Connections, and the line between an outage and a bad row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import psycopg
from psycopg.rows import namedtuple_row
from psycopg_pool import ConnectionPool, PoolTimeout

from trapnet.core.errors import BadInput, Unavailable
from trapnet.core.store.columns import ArrayDumper

#: Rows are named tuples.
Connection = psycopg.Connection[Any]

P = ParamSpec("P")
T = TypeVar("T")

_CONNECT_S = 3


class Database:
    """A pool that connects when it is first used, and again after an outage."""

    def __init__(self, url: str, *, size: int = 4) -> None:
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message would quote the password.
            raise BadInput("TRAPNET_DATABASE_URL is not a PostgreSQL connection string") from None
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            min_size=0,
            max_size=size,
            timeout=_CONNECT_S,
            # The pool backs off without limit between attempts, unless it is told to give up and start afresh.
            reconnect_timeout=2,
            kwargs={
                "row_factory": namedtuple_row,
                # A plan made while the tables were small, or for other dates, would read whole chunks.
                "prepare_threshold": None,
                "connect_timeout": _CONNECT_S,
                "application_name": "trapnet",
                "keepalives_idle": 10,
                "keepalives_interval": 5,
                "tcp_user_timeout": 30_000,
            },
            configure=_configure,
            check=ConnectionPool.check_connection,
            open=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._pool.close(timeout=1)

    def call(self, function: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run one store function in a transaction of its own."""
        with self.transaction() as connection:
            return function(connection, *args, **kwargs)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits on leaving. A value that the database refuses is BadInput, and all else is Unavailable."""
        try:
            with self._pool.connection() as connection:
                yield connection
        except (psycopg.DataError, psycopg.IntegrityError) as error:
            raise BadInput(f"a value cannot be stored: {error.diag.message_primary or error}") from error
        except psycopg.errors.UndefinedTable as error:
            raise Unavailable("the database is not set up; run `trapnet setup`") from error
        except PoolTimeout as error:
            raise Unavailable("the database cannot be reached, or is busy") from error
        except psycopg.Error as error:
            raise Unavailable(
                f"the database failed: {error.diag.message_primary or 'connection lost'}"
            ) from error


def written_afresh(connection: Connection, write: Callable[[], object]) -> bool:
    """Try a write that takes its rows to be new, which is cheaper than checking each. It is undone if any is not."""
    try:
        with connection.transaction():
            write()
    except (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected):
        return False
    return True


def _configure(connection: Connection) -> None:
    connection.adapters.register_dumper(np.ndarray, ArrayDumper)
    # Compiling costs more than any query here. The time-out frees the locks of a frozen process.
    connection.execute("SET jit = off; SET TimeZone = 'UTC'; SET idle_in_transaction_session_timeout = '60s'")
    # Acknowledged means kept, whatever the server's default.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()
