import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trapnet.core.runtime.flights import LATEST_US, from_us
from trapnet.core.store.columns import gathered, timestamps, ungathered, unnested

LAYOUT = np.dtype([("at", "M8[us]"), ("large", "i8"), ("small", "i2"), ("share", "f4"), ("flag", "?")])
ROWS = st.tuples(
    st.integers(0, LATEST_US),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(2**15), 2**15 - 1),
    st.floats(width=32, allow_nan=False),
    st.booleans(),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(ROWS, max_size=20))
def test_columns_reach_the_database_and_come_back_unchanged(database, rows):
    sent = np.array(rows, LAYOUT)
    columns = {name: sent[name] for name in LAYOUT.names} | {"at": timestamps(sent["at"].astype(np.int64))}
    with database.transaction() as connection:
        seen = connection.execute(
            f"SELECT * FROM {unnested(columns, 'sent')}", columns, binary=True
        ).fetchall()
        query = f"SELECT {gathered(LAYOUT)} AS data FROM {unnested(columns, 'sent')}"
        (back,) = connection.execute(query, columns, binary=True)
    assert seen == [(from_us(time_us), *rest) for time_us, *rest in rows]
    assert ungathered(back.data, LAYOUT).tolist() == sent.tolist()
