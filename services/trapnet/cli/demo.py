"""A simulated city that sends flights to a throwaway standalone instance, through the real gateway."""

import asyncio
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from trapnet.cli.detections import TABLE_COLUMNS, detection_rows
from trapnet.cli.output import print_rows, say
from trapnet.cli.standalone import run_standalone
from trapnet.client import Client
from trapnet.client.instance import DataFolder
from trapnet.client.recordings import recording_item
from trapnet.core.errors import TrapnetError
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.settings import Settings
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1.ingest_pb2 import Heartbeat, Item

_TRAPS = ("harbour", "old-town", "market", "cemetery", "river-park", "allotments", "station", "marsh")
_FLIGHTS_PER_S = 3


def run_demo(settings: Settings, seconds: float | None) -> None:
    async def city(process: Process) -> None:
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, process.stopping.set)
        await asyncio.to_thread(_simulate, folder, process)

    with tempfile.TemporaryDirectory(prefix="trapnet-demo-") as path:
        folder = DataFolder(Path(path))
        run_standalone(folder, settings, city)


def _simulate(folder: DataFolder, process: Process) -> None:
    rng = np.random.default_rng()
    with Client.local(folder.path) as client:
        for name in _TRAPS:
            latitude, longitude = rng.normal((43.6, 3.88), 0.02).round(5)
            client.add_trap(name, latitude, longitude, simulated=True)
            list(client.upload([Item(time=datetime.now(UTC).isoformat(), heartbeat=Heartbeat())], trap=name))
        say(f"Every flight here is simulated. In another terminal, try: trapnet counts --data {folder.path}")
        rows = detection_rows(client, client.follow())

        def show() -> None:
            with suppress(TrapnetError, ValueError, BrokenPipeError):  # The stream ends with its channel.
                print_rows(rows, TABLE_COLUMNS[:-1], "table", live=True)

        threading.Thread(target=show, daemon=True).start()
        while not process.stopping.is_set():
            temperature_c = round(rng.normal(26, 2), 1)
            (samples,) = simulate_flights(1, rng, temperature_c=temperature_c).samples
            now = datetime.now(UTC).replace(microsecond=0)
            item = recording_item(samples, RATE_HZ, now, temperature_c=temperature_c)
            list(client.upload([item], trap=rng.choice(_TRAPS)))
            time.sleep(min(1, rng.exponential(1 / _FLIGHTS_PER_S)))
