"""Removes what is not kept for ever."""

import asyncio
from contextlib import suppress

from trapnet.core.errors import Unavailable
from trapnet.core.store.database import Connection, Database

_EVERY_S = 600
_ROWS_AT_ONCE = 5_000


async def keep_tidy(database: Database, waveform_days: int | None) -> None:
    while True:
        with suppress(Unavailable):
            await asyncio.to_thread(database.call, forget_old_arrivals)
            while waveform_days and await asyncio.to_thread(
                database.call, forget_old_waveforms, waveform_days
            ):
                pass
        await asyncio.sleep(_EVERY_S)


def forget_old_arrivals(connection: Connection) -> None:
    connection.execute("DELETE FROM arrivals WHERE arrived_at < now() - INTERVAL '25 hours'")


def forget_old_waveforms(connection: Connection, days: int) -> int:
    """Delete some waveforms that both flew and arrived over `days` ago, and say how many.

    Flights, answers and counts stay. So do the waveforms of reviewed flights, which are training data, and of
    flights with no answer yet.
    """
    return connection.execute(
        f"""
        DELETE FROM waveforms WHERE flown_at < now() - %(days)s * INTERVAL '1 day' AND (flown_at, digest) IN (
            SELECT flown_at, digest FROM waveforms JOIN detections USING (flown_at, digest)
            WHERE flown_at < now() - %(days)s * INTERVAL '1 day' AND received_at < now() - %(days)s * INTERVAL '1 day'
                AND review_id IS NULL
            LIMIT {_ROWS_AT_ONCE}
        )
        """,
        {"days": days},
    ).rowcount
