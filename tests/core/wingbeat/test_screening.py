import numpy as np
import pytest

from trapnet.core.wingbeat.screening import faults
from trapnet.core.wingbeat.waveforms import Waveforms

GOOD = np.sin(np.arange(1_024, dtype=np.float32))


@pytest.mark.parametrize(
    ("samples", "rate_hz", "cause"),
    [
        (GOOD[:0], 9_603, "empty"),
        (GOOD[:90], 9_603, "too short"),
        (np.resize(GOOD, 100_000), 9_603, "too long"),
        (np.zeros(1_024, np.int16), 9_603, "silent"),
        (np.full(1_024, 0.3, np.float32), 9_603, "silent"),
        (np.r_[GOOD[1:], np.float32("nan")], 9_603, "NaN"),
        (np.full(1_024, -np.inf, np.float32), 9_603, "infinite"),
        (GOOD * 20_000, 9_603, "full scale"),
        (GOOD, 0, "sample rate"),
        (GOOD, 250_001, "sample rate"),
    ],
)
def test_a_fault_is_named_and_spares_its_batch_mates(samples, rate_hz, cause):
    found = faults(Waveforms.of([GOOD, samples, GOOD], [9_603, rate_hz, 9_603]))
    assert list(found) == [1]
    assert cause in found[1]
