from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.core.runtime.samples import accepted, detected
from tests.platforms import JUNE, flight_items
from trapnet.core.runtime.batches import FrameBatch
from trapnet.core.runtime.dead_letters import Sieve
from trapnet.core.runtime.flights import flight_id, to_us
from trapnet.core.runtime.stages import Lineup
from trapnet.core.store import history, reviews, traps
from trapnet.core.store.filters import select
from trapnet.core.store.retention import forget_old_waveforms
from trapnet.core.store.writing import Writer
from trapnet.v1.detections_pb2 import DetectionFilter, ReviewDetectionsRequest
from trapnet.v1.ingest_pb2 import Item
from trapnet.v1.registry_pb2 import Trap


@pytest.fixture
def write(database):
    database.call(traps.create, Trap(name="trap", latitude=43.6, longitude=3.9))
    with database.transaction() as connection:
        connection.execute(
            "INSERT INTO models (id, name, kind, sha256, class_taxa, class_sexes, scores, note, simulated, file)"
            " SELECT 2, 'other', kind, 'x', class_taxa, class_sexes, scores, note, simulated, file FROM models"
        )
    return lambda *batches: Writer(database, 100).write(batches, Sieve("writer"))


def ask(database, query):
    with database.transaction() as connection:
        return [tuple(row) for row in connection.execute(query)]


def test_writers_racing_with_repeats_in_any_order_store_each_flight_once(database, write):
    frames = accepted(flight_items(300, step_s=3_600))
    detections = detected(frames)
    write(frames.take(np.arange(1)), detections.take(np.arange(1)))

    def replica(seed):
        for rows in np.array_split(np.random.default_rng(seed).permutation(300), 5):
            write(*[frames.take(rows), detections.take(rows), detections.take(rows[:9])][seed % 2 :])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(replica, range(3)))
    tables = ("flights", "waveforms", "answers", "dead_letters")
    assert [ask(database, f"SELECT count(*) FROM {table}")[0][0] for table in tables] == [300, 300, 300, 0]
    assert ask(database, "SELECT sum(count) FROM daily_counts") == ask(
        database, "SELECT count(*) FROM detections WHERE rank <> 'none'"
    )


def test_a_replay_under_another_model_never_changes_which_answer_counts(database, write):
    frames = accepted(flight_items(5))
    write(detected(frames, active=1, trial=2))
    write(detected(frames, active=2), frames)
    assert ask(database, "SELECT model_id, counts, count(*) FROM answers GROUP BY 1, 2 ORDER BY 1") == [
        (1, True, 5),
        (2, False, 5),
    ]


def test_a_flight_that_came_from_the_future_stays_out_of_the_counts_when_sent_again(database, write):
    items = flight_items(1)
    write(accepted(items, now_us=to_us(JUNE.replace(year=2024))))
    write(detected(accepted(items)))
    assert ask(database, "SELECT doubtful_time FROM detections") == [(JUNE.isoformat(),)]
    assert not ask(database, "SELECT * FROM daily_counts")


def test_repeats_among_new_flights_cost_none_of_them(database, write):
    frames = accepted(flight_items(40))
    for rows in (np.arange(20, 25), np.r_[np.arange(40), 3, 3]):
        write(frames.take(rows), detected(frames.take(rows)))
    assert ask(database, "SELECT count(*) FROM detections JOIN waveforms USING (flown_at, digest)") == [(40,)]
    assert ask(database, "SELECT sum(flights), sum(answered) AS answered FROM life") == [(40, 40)]
    assert ask(database, "SELECT sum(cardinality(digest)) FROM arrivals") == [(40,)]


def test_history_is_read_whole_in_pages_across_years_and_ties_in_time(database, write, monkeypatch):
    monkeypatch.setattr(history, "_PAGE_FLIGHTS", 7)
    items = flight_items(60, start=JUNE.replace(year=2020), step_s=30 * 86_400)
    for item in items[:20]:
        item.time = "unset"
    write(frames := accepted(items), detected(frames))
    lineup, found = Lineup({"": 2}, {}, {}), []
    with database.transaction() as connection:
        chosen = select(connection, DetectionFilter())
        assert history.count_outdated(connection, chosen, lineup) == 60
        left = chosen.span
        while left["began"] < left["ended"]:
            groups, left = history.next_outdated(connection, chosen, lineup, left)
            found += [history.frames_of(connection, group) for group in groups]
    assert len(found) > 5

    def contents(batch):
        keys = batch.flights[["time_us", "digest"]].tolist()
        return sorted(zip(keys, map(bytes, batch.waveforms.data.reshape(len(batch), -1)), strict=True))

    assert contents(FrameBatch.join(found)) == contents(frames)


def test_the_planner_expects_each_flight_to_join_its_answer_and_waveform(database, write):
    """Expecting one row, it would compare every flight with every answer."""
    write(frames := accepted(flight_items(2_000, step_s=3_600)), detected(frames))
    with database.transaction() as connection:
        connection.execute("ANALYZE")
    query = "EXPLAIN (FORMAT json) SELECT * FROM detections JOIN waveforms USING (flown_at, digest)"
    assert 1_000 < ask(database, query)[0][0][0]["Plan"]["Plan Rows"] < 4_000


def test_a_row_that_cannot_be_stored_becomes_a_dead_letter_alone_and_once(database, write):
    frames = accepted(flight_items(9))
    flights = frames.flights.copy()
    flights["trap_id"][4] = 77
    for _ in range(2):
        write(replace(frames, flights=flights))
    assert ask(database, "SELECT count(*) FROM waveforms") == [(8,)]
    assert ask(database, "SELECT topic, reason FROM dead_letters") == [
        ("frames", "id 77 is not among this database's traps")
    ]


def test_a_revised_interval_count_replaces_the_old_and_a_replay_does_not_undo_it(database, write):
    def report(count, arrival, revision=0):
        content = {"end_time": "2025-06-02T12:15Z", "count": count, "revision": revision}
        return accepted([Item(time=JUNE.isoformat(), interval_count=content)], now_us=to_us(JUNE) + arrival)

    for reports, standing in [
        ([report(7, 1), report(9, 2)], 9),
        ([report(7, 1)], 9),
        ([report(4, 3, revision=1)], 4),
        ([report(5, 4)], 4),
    ]:
        write(*reports)
        assert ask(database, "SELECT count FROM interval_counts") == [(standing,)]


def test_retention_takes_only_old_unreviewed_waveforms_and_leaves_the_counts(database, write):
    old = accepted(flight_items(4), now_us=to_us(JUNE))
    late = accepted(flight_items(1, seed=1))
    write(old, detected(old.take(np.arange(3))), late, detected(late))
    first = flight_id(*old.flights[["time_us", "digest"]][0].tolist())
    database.call(reviews.add, ReviewDetectionsRequest(ids=[first], verdict="confirmed"), 1)
    assert [database.call(forget_old_waveforms, 30) for _ in range(2)] == [2, 0]
    assert ask(database, "SELECT count(*), (SELECT sum(count) FROM daily_counts) FROM waveforms") == [(3, 4)]
