from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.runtime.samples import accepted, detected
from tests.platforms import JUNE, flight_items
from trapnet.client.recordings import recording_item
from trapnet.core.runtime.batches import joined, split
from trapnet.core.runtime.stages import compute_features
from trapnet.v1.ingest_pb2 import Item

KINDS = ("frames", "features", "detections", "telemetry")


@cache
def batch_of(kind):
    if kind == "telemetry":
        return accepted([Item(time=f"2025-06-02T12:{minute:02}Z", heartbeat={}) for minute in range(12)])
    noise = np.random.default_rng(0).normal(0, 0.1, 3_000).astype(np.float32)
    frames = accepted(
        [*flight_items(10), recording_item(noise, 44_100, JUNE), recording_item(noise[:99], 4_000, JUNE)]
    )
    return {"frames": frames, "features": compute_features(frames)[0], "detections": detected(frames, 1, 2)}[
        kind
    ]


def items(batch):
    return [batch.take(np.array([row])).encode() for row in range(len(batch))]


@pytest.mark.parametrize("kind", KINDS)
@given(st.permutations(range(12)), st.integers(1, 20_000))
def test_items_survive_any_splitting_sending_and_joining(kind, order, max_bytes):
    batch = batch_of(kind)
    parts = split(batch.take(np.array(order)), max_bytes)
    (whole,) = joined(type(batch).decode(part.encode()) for part in parts)
    every = items(batch)
    assert items(whole) == [every[row] for row in order]
    assert all(part.sizes[1:].sum() <= max_bytes for part in parts)


@pytest.mark.parametrize("kind", KINDS)
def test_sizes_err_high(kind):
    assert len(batch_of(kind).encode()) <= batch_of(kind).sizes.sum() + 600


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_message_cut_short_or_empty_is_never_half_read(kind):
    batch = batch_of(kind)
    for end in (0, 100, 1_500, -1):
        with pytest.raises(Exception, match=r"batch is empty|pars|column"):
            type(batch).decode(batch.encode()[:end])
