"""Stores what a stage could not read."""

from collections.abc import Sequence
from hashlib import sha256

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
