"""Binary COPY from NumPy columns, with no Python per row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapnet.core.store.database import Connection

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_EPOCH_US = 946_684_800_000_000
_REAL_OID = 700


def timestamps(time_us: NDArray[np.int64]) -> NDArray[np.int64]:
    """A `timestamptz` column: PostgreSQL counts from the year 2000."""
    return time_us - _EPOCH_US


def blobs(rows: NDArray[Any]) -> NDArray[np.void]:
    """A `bytea` column holding each row of an array as it lies in memory."""
    flat = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
    return flat.view(f"V{flat.shape[1]}").ravel()


def real_arrays(values: NDArray[np.float32]) -> NDArray[np.void]:
    """A `real[]` column holding each row of a matrix."""
    count, width = values.shape
    words = np.empty((count, 5 + 2 * width), ">i4")
    words[:, :5] = (1, 0, _REAL_OID, width, 1)
    words[:, 5::2] = 4
    words.view(">f4")[:, 6::2] = values
    return blobs(words)


def copy_rows(connection: Connection, table: str, *blocks: Mapping[str, NDArray[Any]]) -> None:
    """Append to `table`. Each block has the same columns, whose NumPy types are as wide as the table's."""
    statement = f"COPY {table} ({', '.join(blocks[0])}) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.write(_HEADER)
        for columns in blocks:
            copy.write(_tuples(columns).view(np.uint8).data)
        copy.write(_TRAILER)


def _tuples(columns: Mapping[str, NDArray[Any]]) -> NDArray[np.void]:
    layout: list[tuple[str, Any]] = [("fields", ">i2")]
    for name, values in columns.items():
        layout += [(f"{name} size", ">i4"), (name, values.dtype.newbyteorder(">"))]
    tuples = np.empty(len(next(iter(columns.values()))), layout)
    tuples["fields"] = len(columns)
    for name, values in columns.items():
        tuples[f"{name} size"], tuples[name] = values.itemsize, values
    return tuples
