"""The wing-image service as a process of its own. Photos go to the database, and answers to Kafka."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trapnet.core.runtime.http import http_server, new_application
from trapnet.core.runtime.kafka import Publisher
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.rpc import grpc_server
from trapnet.core.store.database import Database
from trapnet.core.store.keys import polled_keyring
from trapnet.v1 import wings_pb2
from trapnet.wing_image.photos import Photos
from trapnet.wing_image.routes import routes

WING_IMAGE_SERVICE = wings_pb2.DESCRIPTOR.services_by_name["WingImageService"]


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    publisher = Publisher(process.settings)
    with Database(process.settings.database_url.get_secret_value()) as database:
        keys = polled_keyring(database)
        photos = Photos(database, publisher.publish)
        async with (
            process.running(publisher.run(process.health)),
            process.running(keys.poll(process.health.report)),
            http_server(process, new_application(routes(photos, keys))),
            grpc_server(process, keys, {WING_IMAGE_SERVICE: photos}),
        ):
            yield
