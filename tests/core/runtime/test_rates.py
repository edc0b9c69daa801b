from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.errors import Overloaded
from trapnet.core.runtime.rates import BURST_S, RateLimit


@given(st.integers(1, 8), st.integers(0, 60))
def test_a_key_gets_its_burst_and_then_its_rate(rate, seconds):
    now, admitted = [0.0], 0
    limit = RateLimit(rate, clock=lambda: now[0])
    for now[0] in range(seconds + 1):
        with suppress(Overloaded):
            while True:
                limit.admit(1)
                admitted += 1
    assert rate * (BURST_S + seconds) - admitted in (0, 1)
    limit.admit(2)
