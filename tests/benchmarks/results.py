"""The rows of `build/bench.json`. A higher ratio is better, and 1 is level with the baseline."""

import time
from typing import NamedTuple


class Result(NamedTuple):
    name: str
    unit: str
    ours: float
    baseline: float
    ratio: float


def rate(name, ours, baseline, unit="frames/s"):
    return Result(name, unit, ours, baseline, ours / baseline)


def cost(name, unit, ours, baseline):
    return Result(name, unit, ours, baseline, baseline / ours)


def budget(name, unit, ours, limit):
    """For what has no alternative to compare with."""
    return cost(f"{name} (against its budget)", unit, ours, limit)


def growth(name, small, large):
    """What ten times the input costs, in multiples of the usual cost."""
    return cost(f"{name} (at ten times the size)", "times", large / small, 10)


def seconds(work, repeats=1):
    """The shortest of some runs."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
