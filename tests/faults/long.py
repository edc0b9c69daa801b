"""The long runs: `python -m tests.faults.long faults` and `... soak`."""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import psutil

from tests.faults.ledger import Ledger
from tests.faults.site import Site

FAULTS = {
    "kill_service": 5,
    "kill_kafka": 0.5,
    "lose_one_broker": 1,
    "kill_database": 1,
    "freeze_consumer": 1.5,
    "add_and_remove_replica": 1.5,
    "cut_connections": 1.5,
    "fill_disk": 1,
    "send_poison": 1,
}


@click.group()
def main():
    pass


@main.command()
@click.option("--count", default=100)
@click.option("--frames", default=1_000_000)
@click.option("--frames-per-s", default=1_000)
@click.option("--seed", default=lambda: random.getrandbits(32), type=int)
def faults(count, frames, frames_per_s, seed):
    """Random faults under load, on three brokers. After each, new frames must get through unaided."""
    chance = random.Random(seed)
    names = chance.choices(list(FAULTS), list(FAULTS.values()), k=count)
    print(f"seed {seed}: {dict(Counter(names))}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="trapnet-faults-"))
    print(f"logs are in {folder}", flush=True)
    with Site(folder, brokers=3) as site:
        ledger = Ledger(site.platform, frames_per_s, seed, frames_per_request=200)
        for number, name in enumerate(names, 1):
            getattr(site, name)(chance)
            ended = time.monotonic()
            site.wait_for_progress(600)
            print(
                f"{number} {name}: recovered in {time.monotonic() - ended:.1f} s; {len(ledger.flights):,} frames",
                flush=True,
            )
        while len(ledger.flights) < frames and not ledger.failure:
            time.sleep(1)
        _finish(site, ledger)


@main.command()
@click.option("--minutes", default=30)
@click.option("--frames-per-s", default=100)
def soak(minutes, frames_per_s):
    """Steady load. Each service's memory must end within 10% of where it stood after the first fifth."""
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        ledger = Ledger(site.platform, frames_per_s, frames_per_request=20)
        processes = {
            name: psutil.Process(service.child.process.pid) for name, service in site.services.items()
        }
        readings = []
        for minute in range(1, minutes + 1):
            for _ in range(12):
                time.sleep(5)
                next(site.platform.query.detections(newest_first=True))
            readings.append({name: process.memory_info().rss >> 20 for name, process in processes.items()})
            print(f"minute {minute}, MB: {readings[-1]}", flush=True)
        _finish(site, ledger)
    assert all(readings[-1][name] <= 1.1 * early for name, early in readings[minutes // 5].items())


def _finish(site, ledger):
    ledger.stop()
    site.settle(1_800)
    wrong = ledger.audit(site.database.url())
    letters = site.ask("SELECT count(*) FROM dead_letters")
    print(
        f"{len(ledger.flights):,} frames; {letters} dead letters of {site.poisoned}; wrong: {wrong or 'nothing'}"
    )
    assert not wrong
    assert letters == site.poisoned


if __name__ == "__main__":
    main()
