"""A simulated city in a throwaway instance: years of history, then live flights through the real gateway."""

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
from trapnet.client.recordings import recording_item
from trapnet.core.errors import TrapnetError
from trapnet.core.runtime.data_folder import DataFolder
from trapnet.core.runtime.process import Process
from trapnet.core.runtime.settings import Settings
from trapnet.core.store import programme, simulated
from trapnet.core.store.database import Database
from trapnet.core.surveillance.city import City
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights

#: A few quickly, to show how it works, then slowly, so that they do not swamp the history.
_FIRST_FLIGHTS, _FIRST_GAP_S, _LATER_GAP_S = 8, 0.3, 15
#: The link is said again before the table can push it off the screen.
_LINK_EVERY = 16


def run_demo(settings: Settings, seconds: float | None) -> None:
    rng = np.random.default_rng()
    live: list[str] = []

    def seed(database: Database) -> None:
        say("Simulating five years of a city...")
        city = City(rng, database.call(programme.today), traps=12, daily_flights=3)
        database.call(simulated.load, city, datetime.now(UTC))
        database.call(simulated.add_fieldwork, city)
        # A name for each flight of a day, so that live flights favour the traps that are busy.
        live.extend(city.names[trap] for trap in city.flights(city.days - 1, city.days).trap)

    async def run(process: Process, link: str) -> None:
        if seconds is not None:
            asyncio.get_running_loop().call_later(seconds, process.stopping.set)
        await asyncio.to_thread(_simulate, folder, process, link, live, rng)

    with tempfile.TemporaryDirectory(prefix="trapnet-demo-") as path:
        folder = DataFolder(Path(path))
        run_standalone(folder, settings, run, seed)


def _simulate(
    folder: DataFolder, process: Process, link: str, traps: list[str], rng: np.random.Generator
) -> None:
    with Client.local(folder.path) as client:
        say(
            f"Every flight here is simulated. Elsewhere, try: trapnet abundance --per zone --data {folder.path}"
        )
        rows = detection_rows(client, client.follow())

        def show() -> None:
            with suppress(TrapnetError, ValueError, BrokenPipeError):  # The stream ends with its channel.
                print_rows(rows, TABLE_COLUMNS[:-1], "table", live=True)

        threading.Thread(target=show, daemon=True).start()
        sent, due = 0, 0.0
        while not process.stopping.is_set():
            if time.monotonic() < due:
                time.sleep(0.1)
                continue
            temperature_c = round(rng.normal(26, 2), 1)
            (samples,) = simulate_flights(1, rng, temperature_c=temperature_c).samples
            now = datetime.now(UTC).replace(microsecond=0)
            item = recording_item(samples, RATE_HZ, now, temperature_c=temperature_c)
            list(client.upload([item], trap=rng.choice(traps)))
            sent += 1
            if sent % _LINK_EVERY == _FIRST_FLIGHTS + 1:
                say(f"The dashboard: {link}")
            due = time.monotonic() + (_FIRST_GAP_S if sent < _FIRST_FLIGHTS else _LATER_GAP_S)
