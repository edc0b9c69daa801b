"""`make bench`: times each feature beside its baseline, on inputs from a fresh seed."""

import json
import tempfile
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import click
import numpy as np

from infra.kafka import Kafka
from infra.timescale import timescale
from tests.platforms import REFERENCE_DATA

SUITES = (
    *("pipeline", "ingest", "features", "classify", "train", "wing"),
    *("startup", "backup", "imports", "queries", "dashboard"),
)
RESULTS = Path("build/bench.json")


@dataclass(frozen=True)
class Bench:
    """What a suite's `run` is given. It yields results."""

    rng: np.random.Generator
    #: Its own, and removed after it.
    folder: Path
    kafka: Kafka
    database_url: str
    #: None when the real data is not there.
    real: Path | None


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--seed", type=int)
def main(suites, seed):
    seed = np.random.SeedSequence(seed).entropy
    print(f"seed {seed}")
    if not (real := REFERENCE_DATA if REFERENCE_DATA.is_dir() else None):
        print(
            f"no reference data at {REFERENCE_DATA}, so the real inputs are left out; set TRAPNET_REFERENCE_DATA"
        )
    results = []
    RESULTS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as path, closing(timescale(Path(path) / "timescale")) as database:
        database.start()
        for name in suites or SUITES:
            with tempfile.TemporaryDirectory() as folder, closing(Kafka(Path(folder) / "kafka")) as kafka:
                bench = Bench(np.random.default_rng(seed), Path(folder), kafka, database.url(), real)
                for result in import_module(f"tests.benchmarks.{name}").run(bench):
                    print(
                        "{:76} {:9} {:10,.2f}  baseline {:10,.2f}  ratio {:6.2f}".format(*result), flush=True
                    )
                    results.append(result._asdict())
                    RESULTS.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
