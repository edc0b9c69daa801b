"""The classifier service, a Faust app. It follows the database's choice of models, with no restart."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from trapnet.core.runtime.batches import FeatureBatch
from trapnet.core.runtime.faust_stage import Stage, faust_stage
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.stages import classify
from trapnet.core.store.database import Database
from trapnet.core.store.models import polled_lineup


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    async def stage() -> Stage[FeatureBatch]:
        return partial(classify, lineup=await lineup.current())

    with Database(process.settings.database_url.get_secret_value(), size=1) as database:
        lineup = polled_lineup(database)
        async with (
            process.running(lineup.poll(process.health.report)),
            faust_stage(process, "classifier", FeatureBatch, stage),
        ):
            yield
