"""CPU time and peak memory of this process and its children, on Linux."""

import re
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_NAMES = {"postgres": "postgres", "kafka.Kafka": "kafka", " up ": "standalone"}


def peak_mb(pid):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1_024 if found else 0


@contextmanager
def cost_per_frame(name, frames):
    """Print what each program spent on a frame meanwhile, and its peak memory."""
    before, _ = _usage()
    yield
    seconds, peaks = _usage()
    costs = {program: (spent - before[program]) * 1e6 / frames for program, spent in seconds.items()}
    each = [
        f"{program} {cost:.1f} µs ({peaks[program]:.0f} MB)" for program, cost in costs.items() if cost > 0.2
    ]
    print(f"{name}: {sum(costs.values()):.0f} µs of CPU a frame: {', '.join(each)}", file=sys.stderr)


def _usage():
    me = psutil.Process()
    seconds, peaks = Counter(sender=sum(me.cpu_times()[:2])), Counter(sender=peak_mb(me.pid))
    for process in me.children(recursive=True):
        with suppress(psutil.Error, OSError):
            words = " ".join(process.cmdline())
            name = next((name for word, name in _NAMES.items() if word in words), words.rpartition(" ")[2])
            # With its children that have ended, such as PostgreSQL's backends.
            seconds[name] += sum(process.cpu_times()[:4])
            peaks[name] = max(peaks[name], peak_mb(process.pid))
    return seconds, peaks
