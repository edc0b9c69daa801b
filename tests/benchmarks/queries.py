"""Each query and export through gRPC, beside plain SQL on the raw rows where that can give the figure."""

import csv
import os
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

import psycopg

from tests.benchmarks.city import DETECTIONS, big_city, query_client
from tests.benchmarks.processes import usage
from tests.benchmarks.results import budget, cost, growth, seconds
from trapnet.v1.detections_pb2 import GetDetectionRequest

#: A page that answers within this feels instant.
_BUDGET_MS = 200
_TRAP = "harbour-1"
#: These read one table and work out no effort, interval or review, so they flatter the baseline.
_RAW = {
    "query": """
        SELECT date_trunc('week', flown_at), count(*) FROM answers
        WHERE counts AND sex = 'female' AND rank IN ('species', 'genus', 'mosquito') GROUP BY 1 ORDER BY 1
    """,
    "query, counts by week": "SELECT date_trunc('week', flown_at), taxon, sex, count(*) FROM answers GROUP BY 1, 2, 3",
    "query, sex ratio": """
        SELECT date_trunc('week', flown_at), sex, count(*) FROM answers WHERE taxon LIKE 'Aedes%' GROUP BY 1, 2
    """,
}


def run(bench):
    with query_client(big_city(bench, DETECTIONS // 10)) as client:
        small = {name: _best_ms(work) for name, work in _queries(client).items()}
    url = big_city(bench)
    with query_client(url) as client, psycopg.connect(url, autocommit=True) as raw:
        for name, work in _queries(client).items():
            ours = _best_ms(work)
            if name in _RAW:
                yield cost(name, "ms", ours, _best_ms(lambda name=name: raw.execute(_RAW[name]), 2))
            else:
                yield budget(name, "ms", ours, _BUDGET_MS)
            yield growth(name, small[name], ours)
        yield from _exports(client, raw)
        yield budget("query and export: memory", "MB", usage()[1]["query"], 1_000)


def _best_ms(work, repeats=5):
    return 1e3 * seconds(work, repeats)


def _last(client, days):
    last = date.fromisoformat(client.methods().methods[0].last_day)
    return {"since": str(last - timedelta(days - 1)), "until": str(last)}


def _queries(client):
    week, year = _last(client, 7), _last(client, 365)
    females = {"methods": ["sensor"], "sex": "female"}
    checked = {"taxa": ["Aedes"], "corrected": True, "anomaly": True, **females}
    one = GetDetectionRequest(id=next(client.detections()).id)
    others = {
        "five years, corrected, with anomalies": lambda: client.abundance(**checked),
        "a year, corrected, with anomalies": lambda: client.abundance(**checked, **year),
        "a year by zone": lambda: client.abundance(per="zone", **year, **females),
        "a week by zone, with anomalies": lambda: client.abundance(
            per="zone", anomaly=True, **week, **females
        ),
        "a week by trap": lambda: client.abundance(per="trap", **week, **females),
        "one trap by day": lambda: client.abundance(by="day", traps=[_TRAP], **year, **females),
        "sex ratio": lambda: client.sex_ratio(taxa=["Aedes"], methods=["sensor"]),
        "activity": lambda: client.activity(sex="female"),
        "presence": lambda: client.presence(taxa=["Aedes aegypti"]),
        "treatment effect": lambda: client.treatment_effect(client.treatments()[0].id),
        "counts by week": lambda: client.counts(by="week"),
        "counts of one trap by day": lambda: client.counts(traps=[_TRAP]),
        "counts of a week by hour": lambda: client.counts(by="hour", **week),
        "a page of detections": lambda: list(islice(client.detections(newest_first=True), 1_000)),
        "a page of one trap's detections": lambda: list(islice(client.detections(traps=[_TRAP]), 1_000)),
        "a page of a rare taxon": lambda: list(islice(client.detections(taxa=["Aedes aegypti"]), 1_000)),
        "a page of a common taxon": lambda: list(
            islice(client.detections(taxa=["Culex"], newest_first=True), 1_000)
        ),
        "a page of reviewed flights": lambda: list(islice(client.detections(reviewed=True), 1_000)),
        "one detection": lambda: client.detection_api.GetDetection(one),
        "trap health": lambda: list(client.traps()),
        "methods": client.methods,
        "collections": lambda: list(client.collections()),
        "bag against sensor": lambda: client.bag_comparison(_TRAP),
        "review queue": client.review_queue,
        "doubtful calls": lambda: client.review_queue(reason="doubtful"),
        "random sample": lambda: client.review_queue(reason="sample"),
    }
    return {
        "query": lambda: client.abundance(**females),
        **{f"query, {name}": others[name] for name in others},
    }


def _exports(client, raw):
    def plain(span):
        query = "SELECT * FROM detections WHERE flown_at >= %(since)s ORDER BY flown_at"
        with Path(os.devnull).open("w") as file:
            csv.writer(file).writerows(raw.execute(query, span))

    per_row_ms = []
    for days in (7, 70):
        span, parts = _last(client, days), []
        ours = _best_ms(
            lambda span=span, parts=parts: parts.append(b"".join(client.export("detections", **span))), 2
        )
        yield cost(
            f"export, {days} days of detections", "ms", ours, _best_ms(lambda span=span: plain(span), 2)
        )
        per_row_ms.append(ours / parts[0].count(b"\n"))
    # The seasons differ, so ten times the days are not ten times the rows.
    yield growth("export", per_row_ms[0], 10 * per_row_ms[1])
    archive_ms = [
        _best_ms(lambda days=days: list(client.export("dwca", **_last(client, days))), 1) for days in (7, 70)
    ]
    yield budget("export, 70 days as Darwin Core", "ms", archive_ms[1], 10_000)
    yield growth("export, Darwin Core", *archive_ms)
