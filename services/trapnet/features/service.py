"""The feature service, a Faust app."""

from contextlib import AbstractAsyncContextManager

from trapnet.core.runtime.batches import FrameBatch
from trapnet.core.runtime.faust_stage import Stage, faust_stage
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.stages import compute_features


def service(process: Process) -> AbstractAsyncContextManager[None]:
    async def stage() -> Stage[FrameBatch]:
        return compute_features

    return faust_stage(process, "features", FrameBatch, stage)
