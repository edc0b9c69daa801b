"""Steers the planner on joins of flights and their answers.

Its statistics are often missing for a hypertable, and out of date for a backlog's days. A wrong guess there costs
the square of the rows.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from trapnet.core.store.database import Connection


def walking_an_index(connection: Connection) -> AbstractContextManager[None]:
    """For one page in order of time, for which it would join and sort the whole history."""
    return _without(connection, "mergejoin", "hashjoin", "sort", "seqscan")


def joining_in_bulk(connection: Connection) -> AbstractContextManager[None]:
    """For a whole span of time, over which it would loop or sort."""
    return _without(connection, "nestloop", "sort")


@contextmanager
def _without(connection: Connection, *plans: str) -> Iterator[None]:
    connection.execute("".join(f"SET LOCAL enable_{plan} = off;" for plan in plans))
    yield
    connection.execute("".join(f"SET LOCAL enable_{plan} TO DEFAULT;" for plan in plans))
