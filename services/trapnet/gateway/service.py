"""The gateway as a process of its own, in front of Kafka."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trapnet.core.runtime import lag
from trapnet.core.runtime.http import http_server, new_application
from trapnet.core.runtime.kafka import Publisher
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.rpc import grpc_server
from trapnet.core.store.database import Database
from trapnet.core.store.keys import polled_keyring
from trapnet.gateway.ingest import Ingest
from trapnet.gateway.outbox import Outbox
from trapnet.gateway.routes import routes
from trapnet.v1 import ingest_pb2

INGEST_SERVICE = ingest_pb2.DESCRIPTOR.services_by_name["IngestService"]


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    publisher = Publisher(process.settings)
    with Database(process.settings.database_url.get_secret_value(), size=1) as database:
        keys = polled_keyring(database)
        outbox = Outbox(publisher.publish, capacity_bytes=process.settings.gateway_buffer_mb << 20, lanes=2)
        ingest = Ingest(keys, outbox)
        async with (
            process.running(publisher.run(process.health)),
            process.running(keys.poll(process.health.report)),
            process.running(lag.export(process.settings)),
            process.running(outbox.run()),
            http_server(process, new_application(routes(ingest))),
            grpc_server(process, keys, {INGEST_SERVICE: ingest}),
        ):
            yield
