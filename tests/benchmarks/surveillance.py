"""Surveillance queries, import and export through gRPC, beside plain SQL on the raw rows.

python -m tests.benchmarks.surveillance SERVER_URL [DETECTIONS]

The city is built once, in a database of its own on that server, and kept for later runs.
"""

import csv
import io
import json
import os
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import psycopg
from psycopg.conninfo import make_conninfo

from infra.stack import Service
from tests.platforms import scratch_database
from trapnet.client import Client
from trapnet.core.store import packs, programme, simulated
from trapnet.core.store.database import Database
from trapnet.core.store.schema import set_up
from trapnet.core.surveillance.city import City

KEY = "the simulated city benchmark key"
DETECTIONS, TRAPS, DAYS = 20_000_000, 500, 1_826

#: It reads one table and works out no effort, interval or review, so it flatters the baseline.
_RAW_WEEKLY = """
    SELECT date_trunc('week', flown_at), count(*) FROM answers
    WHERE counts AND sex = 'female' AND rank IN ('species', 'genus', 'mosquito') GROUP BY 1 ORDER BY 1
"""


def big_city(rng, server_url, detections=DETECTIONS):
    """The address of a database that holds the city, with KEY as its admin's key. Drop it to build it anew."""
    name = "surveillance_benchmark" + f"_{detections}" * (detections != DETECTIONS)
    with psycopg.connect(server_url, autocommit=True) as connection:
        if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            connection.execute(f"CREATE DATABASE {name}")
    with Database(url := make_conninfo(server_url, dbname=name)) as database:
        set_up(database, time_zone="UTC", admin_key=KEY)
        with database.transaction() as connection:
            city = City(rng, programme.today(connection), TRAPS, DAYS, detections * 1.004 / TRAPS / DAYS)
            if not connection.execute("SELECT FROM traps").rowcount:
                connection.execute("SET LOCAL work_mem = '256MB'; SET LOCAL maintenance_work_mem = '512MB'")
                simulated.load(connection, city, datetime.now(UTC), heartbeat_interval_s=43_200)
            if not connection.execute("SELECT FROM treatments").rowcount:
                simulated.add_fieldwork(connection, city)
        database.call(packs.settle)
    return url


@contextmanager
def query_client(url):
    with tempfile.TemporaryDirectory() as folder:
        service = Service("query", {"TRAPNET_DATABASE_URL": url}, Path(folder))
        service.start()
        try:
            service.wait_ready()
            with Client(service.address("grpc"), KEY) as client:
                yield client
        finally:
            service.stop()


def best_ms(work, repeats=5):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - began))
    return min(times)


def run(rng, database_url, detections=DETECTIONS, report=lambda result: None):
    """Where there is no other way to compare with, the baseline is the 200 ms at which a page feels instant."""
    results = []

    def add(name, ours, baseline=200):
        results.append(
            {"name": name, "unit": "ms", "ours": ours, "baseline": baseline, "ratio": baseline / ours}
        )
        report(results[-1])

    url = big_city(rng, database_url, detections)
    with query_client(url) as client, psycopg.connect(url, autocommit=True) as raw:
        last = date.fromisoformat(client.methods().methods[0].last_day)
        week, year = ({"since": str(last - timedelta(days)), "until": str(last)} for days in (6, 364))
        females = {"methods": ["sensor"], "sex": "female"}
        trap = "harbour-1"
        add(
            "query",
            best_ms(lambda: client.abundance(**females), 9),
            best_ms(lambda: raw.execute(_RAW_WEEKLY), 1),
        )
        for name, work in {
            "five years, corrected, with anomalies": lambda: client.abundance(
                taxa=["Aedes"], corrected=True, anomaly=True, **females
            ),
            "a year, corrected, with anomalies": lambda: client.abundance(
                taxa=["Aedes"], corrected=True, anomaly=True, **year, **females
            ),
            "a year by zone": lambda: client.abundance(per="zone", **year, **females),
            "a week by zone, with anomalies": lambda: client.abundance(
                per="zone", anomaly=True, **week, **females
            ),
            "a week by trap": lambda: client.abundance(per="trap", **week, **females),
            "one trap by day": lambda: client.abundance(by="day", traps=[trap], **year, **females),
            "sex ratio": lambda: client.sex_ratio(taxa=["Aedes"], methods=["sensor"]),
            "activity": lambda: client.activity(sex="female"),
            "presence": lambda: client.presence(taxa=["Aedes aegypti"]),
            "treatment effect": lambda: client.treatment_effect(client.treatments()[0].id),
            "trap health": lambda: list(client.traps()),
            "methods": client.methods,
            "bag against sensor": lambda: client.bag_comparison(trap),
            "review queue": client.review_queue,
            "doubtful calls": lambda: client.review_queue(reason="doubtful"),
            "random sample": lambda: client.review_queue(reason="sample"),
        }.items():
            add(f"query: {name}", best_ms(work, 3))

        def plain_export():
            rows = raw.execute(
                "SELECT * FROM detections WHERE flown_at >= %s ORDER BY flown_at", [week["since"]]
            )
            with Path(os.devnull).open("w") as file:
                csv.writer(file).writerows(rows)

        add(
            "export: a week of detections",
            best_ms(lambda: list(client.export("detections", **week)), 2),
            best_ms(plain_export, 1),
        )
    add("import: 50,000 rows", *_import(rng, database_url))
    return results


def _import(rng, server_url):
    """Beside one INSERT for each row."""
    rows = [
        (date(2020, 1, 1) + timedelta(bag // 50), f"site {bag % 50}", taxon, int(rng.poisson(9)))
        for bag in range(12_500)
        for taxon in ("Cx pipiens", "Cx tarsalis", "Ae vexans", "Cs inornata")
    ]
    csv.writer(file := io.StringIO()).writerows([("date", "site", "taxon", "count"), *rows])
    with scratch_database(server_url) as url:
        with Database(url) as database:
            set_up(database, time_zone="UTC", admin_key=KEY)
        with query_client(url) as client:
            ours = best_ms(lambda: client.import_collections(file.getvalue().encode()), 1)
        with closing(psycopg.connect(url)) as connection:
            connection.execute(
                "CREATE TABLE plain (day date, site text, taxon text, count integer, UNIQUE (day, site, taxon))"
            )
            insert = "INSERT INTO plain VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING"
            return ours, best_ms(lambda: [connection.execute(insert, row) for row in rows], 1)


if __name__ == "__main__":
    run(
        np.random.default_rng(),
        sys.argv[1],
        *map(int, sys.argv[2:]),
        report=lambda result: print(json.dumps(result), flush=True),
    )
