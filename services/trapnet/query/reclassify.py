"""Gives stored waveforms the active model's answer. Each group commits by itself, so a run can be resumed."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace

from trapnet.core.errors import Unavailable
from trapnet.core.runtime.batches import DetectionBatch, FrameBatch, split
from trapnet.core.runtime.dead_letters import Sieve
from trapnet.core.runtime.stages import BLOCK_BYTES, Lineup, classify, compute_features
from trapnet.core.store import answers, dead_letters, history
from trapnet.core.store.database import Database
from trapnet.core.store.filters import select
from trapnet.core.store.models import polled_lineup
from trapnet.v1.detections_pb2 import DetectionFilter
from trapnet.v1.models_pb2 import ReclassifyResponse

#: One group is computed while the database works on another.
_GROUPS_AT_ONCE = 2


async def reclassify(database: Database, wanted: DetectionFilter) -> AsyncIterator[ReclassifyResponse]:
    lineups = polled_lineup(database)
    lineup = replace(await lineups.fresh(), trial={})
    chosen = await asyncio.to_thread(database.call, select, wanted)
    total = await asyncio.to_thread(database.call, history.count_outdated, chosen, lineup)
    progress = ReclassifyResponse(total=total)
    yield progress
    running: list[asyncio.Task[tuple[int, int]]] = []

    async def finish_one() -> ReclassifyResponse:
        done, failed = await running.pop(0)
        progress.done += done
        progress.failed += failed
        return progress

    try:
        left = chosen.span
        while left["began"] < left["ended"]:
            groups, left = await asyncio.to_thread(database.call, history.next_outdated, chosen, lineup, left)
            if (await lineups.fresh()).active != lineup.active:
                raise Unavailable("the active model changed meanwhile; reclassify again to follow it")
            for rows in groups:
                if len(running) == _GROUPS_AT_ONCE:
                    yield await finish_one()
                running.append(asyncio.create_task(asyncio.to_thread(_redo, database, lineup, rows)))
        while running:
            yield await finish_one()
    finally:
        await asyncio.gather(*running, return_exceptions=True)


def _redo(database: Database, lineup: Lineup, rows: history.Listing) -> tuple[int, int]:
    """Returns how many flights were done, and how many could not be read."""

    def stages(frames: FrameBatch) -> list[DetectionBatch]:
        return [found for features in compute_features(frames) for found in classify(features, lineup)]

    sieve = Sieve("reclassify")
    frames = database.call(history.frames_of, rows)
    detections = [found for block in split(frames, BLOCK_BYTES) for found in sieve.apply(stages, block)]
    with database.transaction() as connection:
        if detections:
            answers.replace(connection, detections)
        dead_letters.add(connection, sieve.letters.records)
    return sieve.passed, len(sieve.letters)
