"""NumPy columns to and from PostgreSQL's binary forms, with no Python per row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.adapt import Dumper

Columns = Mapping[str, NDArray[Any]]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_TIME = np.dtype("M8[us]")
#: PostgreSQL counts time from the year 2000.
_EPOCH_US = 946_684_800_000_000
_TYPES = {
    np.dtype(kind): psycopg.postgres.types[name]
    for kind, name in {
        "?": "bool",
        "i2": "int2",
        "i4": "int4",
        "i8": "int8",
        "f4": "float4",
        _TIME.str: "timestamptz",
    }.items()
}


class ArrayDumper(Dumper):
    """Lets a one-dimensional array be a query's argument. The query must cast it, as in `%s::real[]`."""

    format = psycopg.pq.Format.BINARY

    def dump(self, values: NDArray[Any]) -> memoryview:
        return _arrays(values[None]).ravel().data


def timestamps(time_us: NDArray[np.int64]) -> NDArray[np.datetime64]:
    """A `timestamptz` column."""
    return time_us.astype(_TIME)


def blobs(rows: NDArray[Any]) -> NDArray[np.void]:
    """A `bytea` column holding each row of an array as it lies in memory."""
    flat = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
    return flat.view(f"V{flat.shape[1]}").ravel()


def real_arrays(values: NDArray[np.float32]) -> NDArray[np.void]:
    """A `real[]` column holding each row of a matrix."""
    return blobs(_arrays(values))


def unnested(columns: Columns, alias: str) -> str:
    """A FROM item that holds these columns, when they are also among the query's arguments."""
    # In a select list, unnest hands over row by row. In FROM, it would first store each column.
    each = (
        f"unnest(%({name})s::{_TYPES[values.dtype].name}[]) AS {name}" for name, values in columns.items()
    )
    return f"(SELECT {', '.join(each)}) AS {alias}"


def copy_rows(connection: psycopg.Connection[Any], table: str, *blocks: Columns) -> None:
    """Append to `table`. Each block has the same columns, whose NumPy types are as wide as the table's."""
    statement = f"COPY {table} ({', '.join(blocks[0])}) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        copy.write(_HEADER)
        for columns in blocks:
            copy.write(_tuples(columns).view(np.uint8).data)
        copy.write(_TRAILER)


def gathered(layout: np.dtype[np.void]) -> str:
    """The aggregate that packs the columns named in `layout`, none of them null, for `ungathered`."""
    sends = {
        name: _TYPES[layout[name]].name.replace("timestamptz", "timestamptz_") for name in layout.names or ()
    }
    return (
        f"coalesce(string_agg({' || '.join(f'{kind}send({name})' for name, kind in sends.items())}, ''), '')"
    )


def ungathered(data: bytes, layout: np.dtype[np.void]) -> NDArray[np.void]:
    rows = np.frombuffer(data, layout.newbyteorder(">")).astype(layout)
    for name in layout.names or ():
        if layout[name] == _TIME:
            rows[name] += np.timedelta64(_EPOCH_US, "us")
    return rows


def _sent(values: NDArray[Any]) -> NDArray[Any]:
    return values.view(np.int64) - _EPOCH_US if values.dtype == _TIME else values


def _arrays(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """Each row of a matrix as a one-dimensional array."""
    count, width = rows.shape
    values = _sent(rows)
    element = np.dtype([("size", ">i4"), ("value", values.dtype.newbyteorder(">"))])
    arrays = np.empty((count, 20 + width * element.itemsize), np.uint8)
    arrays[:, :20].view(">i4")[:] = (1, 0, _TYPES[rows.dtype].oid, width, 1)
    elements = arrays[:, 20:].view(element)
    elements["size"], elements["value"] = values.itemsize, values
    return arrays


def _tuples(given: Columns) -> NDArray[np.void]:
    columns = {name: _sent(values) for name, values in given.items()}
    layout: list[tuple[str, Any]] = [("fields", ">i2")]
    for name, values in columns.items():
        layout += [(f"{name} size", ">i4"), (name, values.dtype.newbyteorder(">"))]
    tuples = np.empty(len(next(iter(columns.values()))), layout)
    tuples["fields"] = len(columns)
    for name, values in columns.items():
        tuples[f"{name} size"], tuples[name] = values.itemsize, values
    return tuples
