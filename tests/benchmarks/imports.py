"""Importing collections through gRPC, beside reading the same rows and making one INSERT of each."""

import csv
import gzip
import io
from datetime import date, timedelta

import psycopg

from tests.benchmarks.city import query_client
from tests.benchmarks.processes import usage
from tests.benchmarks.results import budget, cost, growth, seconds
from tests.platforms import scratch_database
from trapnet.core.surveillance.archive import csv_bytes

_TAXA = ("Cx pipiens", "Cx tarsalis", "Ae vexans", "Cs inornata")


def run(bench):
    files = {f"{rows:,} rows": _simulated(bench.rng, rows) for rows in (20_000, 200_000)}
    if bench.real:
        folder = bench.real / "collections"
        files["real, VectorSurv"] = (folder / "vectorsurv/sample_collections.csv").read_bytes()
        files["real, NEON"] = _neon(folder / "neon.csv.gz")
    ours, peak_mb = {}, 0
    for title, data in files.items():
        with scratch_database(bench.database_url) as url, query_client(url) as client:
            ours[title] = seconds(lambda data=data: client.import_collections(data))
            assert next(client.collections())
            peak_mb = max(peak_mb, usage()[1]["query"])
            yield cost(
                f"import, {title}", "s", ours[title], seconds(lambda data=data, url=url: _plain(data, url))
            )
    yield growth("import", ours["20,000 rows"], ours["200,000 rows"])
    yield budget("import: memory", "MB", peak_mb, 1_000)


def _simulated(rng, count):
    rows = [
        (date(2020, 1, 1) + timedelta(bag // 50), f"site {bag % 50}", taxon, int(rng.poisson(9)))
        for bag in range(count // len(_TAXA))
        for taxon in _TAXA
    ]
    return csv_bytes([("date", "site", "taxon", "count"), *rows])


def _neon(path):
    """As the plain CSV. NEON gives counts for each trap-hour."""
    with gzip.open(path, "rt") as file:
        rows = [
            (
                *(row[name] for name in ("unique_sample_id", "taxon_name", "sex", "location_id")),
                *(
                    row["observation_datetime"],
                    row["trapHours"],
                    round(float(row["value"]) * float(row["trapHours"])),
                ),
            )
            for row in csv.DictReader(file)
            if {row["value"], row["trapHours"]}.isdisjoint(["", "NA", "Inf"])
        ]
    return csv_bytes([("collection", "taxon", "sex", "site", "date", "hours", "count"), *rows])


def _plain(data, url):
    """It checks nothing, and commits once."""
    header, *rows = csv.reader(io.StringIO(data.decode()))
    with psycopg.connect(url) as connection:
        columns = [f"c{place}" for place in range(len(header))]
        connection.execute(
            f"CREATE TABLE plain ({' text, '.join(columns)} text, UNIQUE ({', '.join(columns[:4])}))"
        )
        insert = f"INSERT INTO plain VALUES ({', '.join(['%s'] * len(columns))}) ON CONFLICT DO NOTHING"
        for row in rows:
            connection.execute(insert, row)
