import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.errors import Unavailable
from trapnet.core.runtime.batches import TelemetryBatch
from trapnet.core.runtime.dead_letters import Flood, FloodGuard, Sieve
from trapnet.v1.topics_pb2 import Telemetry


def sifted(values):
    """Sift a batch with a stage that cannot read 0."""
    sieve = Sieve("test")
    batch = TelemetryBatch([Telemetry(trap_id=value, time_us=row) for row, value in enumerate(values)])
    return sieve, sieve.apply(lambda part: [1 / record.trap_id for record in part.records], batch)


@given(st.lists(st.integers(0, 4), min_size=1))
def test_only_the_unreadable_items_are_set_aside_each_alone(values):
    sieve, results = sifted(values)
    assert results == [1 / value for value in values if value]
    letters = [TelemetryBatch.decode(letter.payload).records for letter in sieve.letters.records]
    assert [record.time_us for (record,) in letters] == [row for row, value in enumerate(values) if not value]
    assert all("division by zero" in letter.reason for letter in sieve.letters.records)


def test_an_outage_is_never_a_dead_letter():
    def stage(_batch):
        raise Unavailable("down")

    sieve = Sieve("test")
    with pytest.raises(Unavailable):
        sieve.apply(stage, TelemetryBatch([Telemetry()]))
    assert not sieve.letters


def test_a_flood_is_many_dead_letters_in_a_minute_that_are_most_of_the_input():
    times = iter([0, 100, 200, 201])
    guard = FloodGuard(5, clock=lambda: next(times))
    guard.check(sifted([0] * 9 + [1] * 10)[0])
    guard.check(sifted([0] * 4)[0])
    guard.check(sifted([0] * 4)[0])
    with pytest.raises(Flood, match="8 unreadable"):
        guard.check(sifted([0] * 4)[0])
