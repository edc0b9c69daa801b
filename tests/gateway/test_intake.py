from zoneinfo import ZoneInfo

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.runtime.samples import accepted
from tests.platforms import JUNE
from trapnet.client.recordings import recording_item
from trapnet.core.runtime.batches import FrameBatch
from trapnet.core.runtime.flights import flight_id, to_us
from trapnet.core.runtime.keys import Sender
from trapnet.core.runtime.stages import compute_features
from trapnet.gateway.intake import Intake
from trapnet.v1.ingest_pb2 import Item, UploadRequest

times = st.one_of(
    st.text(max_size=30), st.datetimes().map(str), st.just(JUNE.isoformat()), st.integers().map(str)
)
readings = st.none() | st.floats(width=32)
recordings = st.builds(
    lambda form, data, **fields: {"recording": {form: data, **fields}},
    st.sampled_from(["pcm16", "float32", "audio_file"]),
    st.binary(max_size=60).map(lambda data: data * 40),
    sample_rate_hz=st.sampled_from([0, 3_999, 4_000, 9_603, 250_000]),
    kind=st.integers(0, 3),
    own_from_s=st.just(0) | st.floats(),
    own_to_s=st.none() | st.floats(),
)
others = st.one_of(
    st.builds(
        dict, classified_flight=st.builds(dict, sender_id=st.text(), label=st.text(), confidence=readings)
    ),
    st.builds(dict, heartbeat=st.builds(dict, battery_v=readings, latitude=readings)),
    st.builds(dict, interval_count=st.builds(dict, end_time=times, count=st.integers(0, 2**32 - 1))),
)
any_item = st.builds(
    lambda content, **fields: Item(**content, **fields),
    recordings | others,
    time=times,
    temperature_c=readings,
)


@settings(max_examples=200)
@given(st.lists(any_item, min_size=1, max_size=5))
def test_any_item_is_either_refused_with_a_reason_or_readable_downstream(items):
    intake = Intake(UploadRequest(items=items), Sender(1, "trap", ""), ZoneInfo("Pacific/Apia"), to_us(JUNE))
    assert [result.accepted for result in intake.response.results] == [
        not r.error for r in intake.response.results
    ]
    sent = [type(batch).decode(batch.encode()) for batch in intake.batches]
    promised = sum(
        len(result.flight_ids) if item.HasField("recording") else result.accepted
        for item, result in zip(items, intake.response.results, strict=True)
    )
    assert sum(map(len, sent)) == promised
    for batch in sent:
        if isinstance(batch, FrameBatch):
            assert np.isfinite(compute_features(batch)[0].features["psd_db"]).all()


def test_identities_never_change():
    """Flights already stored would be counted again if these did."""
    samples = np.arange(1_024, dtype=np.int16)
    frames = accepted([recording_item(samples, 9_603, time) for time in ("2025-06-02T12:00", "0000-00-00")])
    call = accepted([Item(time=JUNE.isoformat(), classified_flight={"sender_id": "7", "label": "Aedes"})])
    rows = [row for batch in (frames, call) for row in batch.flights[["time_us", "digest", "claim"]].tolist()]
    assert [(flight_id(time_us, digest), claim) for time_us, digest, claim in rows] == [
        ("0006369580d910002bc2528f689a848d", 4015317356748348517),
        ("00000000000000002ffd72e8440b1d29", 0),
        ("0006369580d9100068cf025b7976eed9", 7552257692026728153),
    ]
