"""CPU time and peak memory of processes, on Linux."""

import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from infra.stack import TRAPNET
from tests.benchmarks.results import cost, growth

_NAMES = {"postgres": "PostgreSQL", "kafka.Kafka": "Kafka", " up ": "standalone"}
_ROOT = Path(__file__).parents[2]

#: A child starts with its parent's peak memory, so a small process stands between this one and the command.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def timed(*command, repeats=1, **variables):
    """The fastest run of a command, with as many threads as it likes."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}

    def once():
        arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(arguments, cwd=_ROOT, env=inherited | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return Run(*map(float, done.stdout.split()))

    return min(once() for _ in range(repeats))


def trapnet(*arguments, **options):
    return timed(*TRAPNET, *arguments, **options)


def script(name, *arguments, **options):
    """Time one of the baselines."""
    return timed(sys.executable, "-m", f"tests.benchmarks.baselines.{name}", *arguments, **options)


def compared(name, ours, baseline):
    yield cost(name, "s", ours.seconds, baseline.seconds)
    yield cost(f"{name}: memory", "MB", ours.peak_mb, baseline.peak_mb)


def grown(name, small, large):
    yield growth(name, small.seconds, large.seconds)
    yield growth(f"{name}: memory", small.peak_mb, large.peak_mb)


def peak_mb(pid):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1_024 if found else 0


def usage():
    """CPU seconds so far and peak megabytes, for this process as "sender" and for each program under it."""
    me = psutil.Process()
    seconds, peaks = Counter(sender=sum(me.cpu_times()[:2])), Counter()
    for process in me.children(recursive=True):
        with suppress(psutil.Error, OSError):
            words = " ".join(process.cmdline())
            name = next((name for word, name in _NAMES.items() if word in words), words.rpartition(" ")[2])
            # With its children that have ended, such as PostgreSQL's backends.
            seconds[name] += sum(process.cpu_times()[:4])
            peaks[name] = max(peaks[name], peak_mb(process.pid))
    return seconds, peaks
