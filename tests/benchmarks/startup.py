"""How soon commands answer, and what an idle standalone instance costs."""

import time
from contextlib import closing

import psutil

from tests.benchmarks.processes import trapnet
from tests.benchmarks.results import budget, seconds
from tests.platforms import Standalone

_IDLE_S = 65


def run(bench):
    yield budget("start-up, --help", "s", trapnet("--help", repeats=5).seconds, 0.3)
    Standalone(bench.folder / "installing").start().close()
    for title in ("a new folder", "an existing folder"):
        with closing(Standalone(bench.folder / "data")) as platform:
            yield budget(f"start-up, up on {title}", "s", seconds(platform.start), 5)
    with closing(platform.start()):
        listing = trapnet("traps", "list", repeats=5, **platform.environment())
        yield budget("start-up, traps list", "s", listing.seconds, 0.5)
        parent = psutil.Process(platform.child.process.pid)
        before = _cpu_s(parent)
        time.sleep(_IDLE_S)
        yield budget("idle standalone: CPU", "% of core", 100 * (_cpu_s(parent) - before) / _IDLE_S, 1)
        # Proportional sizes, since PostgreSQL's processes share most of theirs.
        held = sum(each.memory_full_info().pss for each in (parent, *parent.children(recursive=True)))
        yield budget("idle standalone: memory, with PostgreSQL", "MB", held / 2**20, 400)


def _cpu_s(parent):
    return sum(sum(each.cpu_times()[:4]) for each in (parent, *parent.children(recursive=True)))
