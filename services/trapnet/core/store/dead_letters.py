"""Stores what a stage could not read."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from trapnet.core.store.database import Connection
from trapnet.v1.topics_pb2 import DeadLetter


def add(connection: Connection, letters: Sequence[DeadLetter]) -> None:
    rows = [
        (each.stage, each.topic, sha256(each.payload).digest(), each.reason.replace("\0", ""), each.payload)
        for each in letters
    ]
    connection.cursor().executemany(
        "INSERT INTO dead_letters (stage, topic, payload_sha256, reason, payload) VALUES (%s, %s, %s, %s, %b)"
        " ON CONFLICT DO NOTHING",
        sorted(rows),
    )


def page(
    connection: Connection, after_id: int, ids: Sequence[int] = (), *, payloads: bool = False
) -> list[Any]:
    """The next dead letters, of those with these ids if any are given."""
    return connection.execute(
        f"SELECT id, stored_at, stage, topic, reason, octet_length(payload) AS bytes {', payload' * payloads}"
        " FROM dead_letters WHERE id > %(after)s AND (%(all)s OR id = ANY(%(ids)s::bigint[]))"
        " ORDER BY id LIMIT %(size)s",
        {"after": after_id, "all": not ids, "ids": list(ids), "size": 20 if payloads else 1_000},
        binary=True,
    ).fetchall()


def delete(connection: Connection, ids: Sequence[int]) -> int:
    return connection.execute("DELETE FROM dead_letters WHERE id = ANY(%s::bigint[])", [list(ids)]).rowcount
