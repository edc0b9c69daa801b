"""Batches as the gateway and the stages make them."""

import time
from functools import cache
from zoneinfo import ZoneInfo

from trapnet.core.runtime.keys import Sender
from trapnet.core.runtime.stages import Lineup, classify, compute_features
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.starter import starter_model
from trapnet.gateway.intake import Intake
from trapnet.v1.ingest_pb2 import UploadRequest


def accepted(items, trap_id=1, now_us=None):
    """The one batch that the gateway makes of these items."""
    now_us = now_us or time.time_ns() // 1_000
    (batch,) = Intake(
        UploadRequest(items=items), Sender(trap_id, "trap", ""), ZoneInfo("UTC"), now_us
    ).batches
    return batch


@cache
def _starter():
    return Model(starter_model())


def detected(frames, active=1, trial=None):
    """The starter's answers, given under these model ids."""
    lineup = Lineup({"": active}, {"": trial} if trial else {}, {active: _starter(), trial: _starter()})
    (detections,) = classify(*compute_features(frames), lineup)
    return detections
