"""The query service as a process of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from google.protobuf.descriptor import ServiceDescriptor

from trapnet.core.runtime.process import Process
from trapnet.core.runtime.rpc import grpc_server
from trapnet.core.store.database import Database
from trapnet.core.store.keys import polled_keyring
from trapnet.query.alerts import Alerts
from trapnet.query.collections import Collections
from trapnet.query.detections import Detections
from trapnet.query.models import Models
from trapnet.query.places import Places
from trapnet.query.registry import Registry
from trapnet.query.surveillance import Surveillance
from trapnet.query.wings import Wings
from trapnet.v1 import (
    alerts_pb2,
    collections_pb2,
    detections_pb2,
    models_pb2,
    places_pb2,
    registry_pb2,
    surveillance_pb2,
    wings_pb2,
)

POOL_SIZE = 12


def query_services(process: Process, database: Database) -> dict[ServiceDescriptor, object]:
    return {
        registry_pb2.DESCRIPTOR.services_by_name["RegistryService"]: Registry(database),
        detections_pb2.DESCRIPTOR.services_by_name["DetectionService"]: Detections(
            database, process.stopping
        ),
        models_pb2.DESCRIPTOR.services_by_name["ModelService"]: Models(database),
        wings_pb2.DESCRIPTOR.services_by_name["WingService"]: Wings(database),
        places_pb2.DESCRIPTOR.services_by_name["PlaceService"]: Places(database),
        collections_pb2.DESCRIPTOR.services_by_name["CollectionService"]: Collections(database),
        surveillance_pb2.DESCRIPTOR.services_by_name["SurveillanceService"]: Surveillance(database),
        alerts_pb2.DESCRIPTOR.services_by_name["AlertService"]: Alerts(database),
    }


@asynccontextmanager
async def service(process: Process) -> AsyncIterator[None]:
    with Database(process.settings.database_url.get_secret_value(), size=POOL_SIZE) as database:
        keys = polled_keyring(database)
        async with (
            process.running(keys.poll(process.health.report)),
            grpc_server(process, keys, query_services(process, database)),
        ):
            yield
