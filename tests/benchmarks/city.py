"""A simulated city of 500 traps and five years, and the query service on a database."""

import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from infra.stack import Service
from tests.benchmarks.backlogs import TRAPS
from trapnet.client import Client
from trapnet.core.store import packs, programme, simulated
from trapnet.core.store.database import Database
from trapnet.core.store.setup import set_up
from trapnet.core.surveillance.city import City

KEY = "the simulated city benchmark key"
DETECTIONS, DAYS = 20_000_000, 1_826


def big_city(bench, detections=DETECTIONS):
    """The address of a database that holds the city. Suites share it, so the first to ask builds it."""
    url = make_conninfo(bench.database_url, dbname=(name := f"city_{detections}"))
    with psycopg.connect(bench.database_url, autocommit=True) as connection:
        if connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            return url
        connection.execute(f"CREATE DATABASE {name}")
    with Database(url) as database:
        set_up(database, time_zone="UTC", admin_key=KEY)
        with database.transaction() as connection:
            city = City(
                bench.rng, programme.today(connection), TRAPS, DAYS, detections * 1.004 / TRAPS / DAYS
            )
            connection.execute("SET LOCAL work_mem = '256MB'; SET LOCAL maintenance_work_mem = '512MB'")
            simulated.load(connection, city, datetime.now(UTC), heartbeat_interval_s=43_200)
            simulated.add_fieldwork(connection, city)
        database.call(packs.settle)
    with psycopg.connect(url, autocommit=True) as connection:
        # Autovacuum would otherwise do this while something is timed.
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    return url


@contextmanager
def query_client(url):
    with Database(url) as database:
        set_up(database, time_zone="UTC", admin_key=KEY)
    with tempfile.TemporaryDirectory() as folder:
        service = Service("query", {"TRAPNET_DATABASE_URL": url}, Path(folder))
        service.start()
        try:
            service.wait_ready()
            with Client(service.address("grpc"), KEY) as client:
                yield client
        finally:
            service.stop()
