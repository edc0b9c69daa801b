import asyncio

import pytest

from trapnet.core.errors import Overloaded, Unavailable
from trapnet.core.runtime.batches import TelemetryBatch
from trapnet.gateway.outbox import Outbox
from trapnet.v1.topics_pb2 import Telemetry


def upload(trap_id):
    return [TelemetryBatch([Telemetry(trap_id=trap_id)])]


def test_uploads_share_a_batch_wait_for_the_sink_and_are_refused_when_it_is_full():
    async def scenario():
        delivered, durable = [], asyncio.Event()

        async def sink(batches):
            await durable.wait()
            delivered.extend(map(len, batches))

        outbox = Outbox(sink, capacity_bytes=40_000, lanes=1)
        running = asyncio.create_task(outbox.run())
        waiting = [asyncio.create_task(outbox.put(upload(trap))) for trap in range(10)]
        await asyncio.sleep(0.02)
        assert not any(task.done() for task in waiting)
        with pytest.raises(Overloaded):
            await outbox.put(upload(10))
        # A sender that hangs up does not take the others with it.
        waiting.pop().cancel()
        durable.set()
        await asyncio.gather(*waiting)
        await outbox.put(upload(11))
        running.cancel()
        return delivered

    assert asyncio.run(scenario()) == [10, 1]


def test_an_outage_is_passed_on_and_frees_the_room():
    async def scenario():
        async def sink(_batches):
            raise Unavailable("down")

        outbox = Outbox(sink, capacity_bytes=1, lanes=1)
        running = asyncio.create_task(outbox.run())
        for _ in range(2):
            with pytest.raises(Unavailable, match="down; keep the items"):
                await outbox.put(upload(1))
        running.cancel()

    asyncio.run(scenario())
