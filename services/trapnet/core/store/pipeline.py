"""Every stage in turn, with no Kafka between them. Standalone runs on it, and so does replaying."""

from collections.abc import Sequence
from functools import partial

from trapnet.core.runtime.batches import Batch, FeatureBatch, FrameBatch, split
from trapnet.core.runtime.dead_letters import FloodGuard, Sieve
from trapnet.core.runtime.stages import BLOCK_BYTES, Lineup, classify, compute_features
from trapnet.core.store.database import Database
from trapnet.core.store.writing import STAGE, Writer


class Pipeline:
    def __init__(self, database: Database, dead_letter_limit: int) -> None:
        self._writer = Writer(database, dead_letter_limit)
        self._guards = {stage: FloodGuard(dead_letter_limit) for stage in ("features", "classifier")}

    def run(self, batches: Sequence[Batch], lineup: Lineup) -> int:
        """Take batches of any topic to the database. Returns how many dead letters that made."""
        first, second, last = Sieve("features"), Sieve("classifier"), Sieve(STAGE)
        blocks = (
            block for batch in batches if isinstance(batch, FrameBatch) for block in split(batch, BLOCK_BYTES)
        )
        features = [found for block in blocks for found in first.apply(compute_features, block)]
        features += [batch for batch in batches if isinstance(batch, FeatureBatch)]
        detections = [
            found for batch in features for found in second.apply(partial(classify, lineup=lineup), batch)
        ]
        for sieve in (first, second):
            self._guards[sieve.stage].check(sieve)
        stored = [batch for batch in batches if not isinstance(batch, FeatureBatch)]
        self._writer.write([*stored, *detections, first.letters, second.letters], last)
        return len(first.letters) + len(second.letters) + len(last.letters)
