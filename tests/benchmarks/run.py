"""`make bench`: times each feature beside its baseline, on inputs from a fresh seed. A higher ratio is better."""

import json
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np

from infra.kafka import Kafka
from infra.timescale import timescale

SUITES = {
    "pipeline": lambda suite, rng, servers: suite.run(rng, servers),
    "wing_upload": lambda suite, rng, servers: suite.run(rng, servers),
    "wingbeat": lambda suite, rng, _servers: suite.run(rng),
    "surveillance": lambda suite, rng, servers: suite.run(rng, servers.database_url),
    "dashboard": lambda suite, rng, servers: suite.run(rng, servers.database_url),
}
RESULTS = Path("build/bench.json")


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--seed", type=int)
def main(suites, seed):
    seed = np.random.SeedSequence(seed).entropy
    print(f"seed {seed}")
    results = []
    RESULTS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as path, closing(timescale(Path(path) / "timescale")) as database:
        database.start()
        (kafka := Kafka(Path(path) / "kafka")).start()
        servers = SimpleNamespace(folder=Path(path), kafka=kafka.address, database_url=database.url())
        try:
            for name in suites or SUITES:
                suite = import_module(f"tests.benchmarks.{name}")
                for result in SUITES[name](suite, np.random.default_rng(seed), servers):
                    line = "{name:28} {ours:12,.3f} {unit:9} baseline {baseline:10,.3f}  ratio {ratio:6.1f}"
                    print(line.format_map(result), flush=True)
                    results.append(result)
                    RESULTS.write_text(json.dumps(results, indent=1))
        finally:
            kafka.kill()


if __name__ == "__main__":
    main()
