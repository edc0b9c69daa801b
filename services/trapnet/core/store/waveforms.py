"""Stores waveforms. They are nearly all of the bytes, so they go by COPY, and are written once."""

from collections.abc import Sequence

import numpy as np

from trapnet.core.runtime.batches import FrameBatch
from trapnet.core.store.columns import Columns, blobs, copy_rows, timestamps
from trapnet.core.store.database import Connection, written_afresh


def add(connection: Connection, frames: Sequence[FrameBatch]) -> None:
    blocks: list[Columns] = [
        {
            "flown_at": timestamps(batch.flights["time_us"][rows]),
            "digest": batch.flights["digest"][rows],
            "sample_rate_hz": batch.waveforms.sample_rate_hz[rows],
            "sample_bytes": batch.waveforms.sample_bytes[rows].astype(np.int16),
            "samples": blobs(samples),
        }
        for batch in frames
        for rows, samples, _ in batch.waveforms.blocks()
    ]
    if not written_afresh(connection, lambda: copy_rows(connection, "waveforms", *blocks)):
        # Some are repeats, which COPY cannot skip, so they go through a table and are written twice.
        connection.execute(
            "CREATE TEMP TABLE new_waveforms (LIKE waveforms INCLUDING STORAGE) WITH (toast_tuple_target = 8160)"
        )
        copy_rows(connection, "new_waveforms", *blocks)
        connection.execute(
            "INSERT INTO waveforms SELECT * FROM new_waveforms ORDER BY flown_at, digest ON CONFLICT DO NOTHING;"
            " DROP TABLE new_waveforms"
        )
