from datetime import timedelta

import pytest

from tests.programmes import DAY, HOUR, MONDAY, Programme
from trapnet.core.store import detections, packs, programme, reviews
from trapnet.core.store.filters import select
from trapnet.v1.detections_pb2 import DetectionFilter, ReviewDetectionsRequest


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_of_one_taxon_hold_what_a_plain_filter_finds(database, newest_first):
    town = Programme(database)
    database.call(programme.set_time_zone, "America/Havana")
    trap = town.trap()
    town.fly(trap, [MONDAY + step * 7 * HOUR for step in range(400)], "Culex pipiens female")
    rare = town.fly(
        trap,
        [MONDAY + step * 13 * DAY + step * HOUR / 2 + HOUR / 60 for step in range(30)],
        "Aedes aegypti male",
    )
    # In the first of two hours that both begin at midnight.
    town.fly(trap, [MONDAY.replace(year=2024, month=11, day=3, hour=4, minute=30)], "Aedes")
    town.fly(trap, [MONDAY - 900 * DAY], "Aedes aegypti", doubtful=b"ahead")
    (missed,) = town.fly(trap, [MONDAY - 50 * DAY], "Culex")
    for flight, taxon in ((missed, "Aedes aegypti"), (rare[3], "Culex")):
        database.call(reviews.add, ReviewDetectionsRequest(ids=[flight], verdict="corrected", taxon=taxon), 1)
    database.call(packs.settle)
    town.fly(trap, [MONDAY - 300 * DAY + timedelta(seconds=step) for step in range(9)], "Aedes female")

    def listed(size, *, plain=False, **wanted):
        found = []
        with database.transaction() as connection:
            chosen = select(connection, DetectionFilter(taxa=["Aedes"], **wanted))
            assert chosen.sought
            chosen.sought *= not plain
            while page := detections.page(
                connection, chosen, "".join(found[-1:]), size, newest_first=newest_first
            ):
                found += map(detections.id_of, page)
        return found

    assert len(listed(4)) == 41
    for wanted in (
        {},
        {"sex": "male"},
        {"since": "2025-06-20", "until": "2026-01-01T12:00"},
        {"until": "2020-01-01"},
    ):
        assert listed(4, **wanted) == listed(100, plain=True, **wanted)
