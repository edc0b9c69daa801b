"""TimescaleDB, from Debian 13."""

from collections.abc import Mapping
from pathlib import Path

from infra.debian import debian_programs
from trapnet.core.store.embedded import Postgres

_OPTIONS = {
    "shared_preload_libraries": "timescaledb",
    "timescaledb.telemetry_level": "off",
    "timescaledb.max_background_workers": 0,
    "shared_buffers": "512MB",
    "work_mem": "32MB",
    "random_page_cost": 1.1,
}


def timescale(folder: Path, options: Mapping[str, object] | None = None) -> Postgres:
    """A server on `folder`, not yet started."""
    paths = [f"usr/lib/postgresql/17/bin/{name}" for name in ("postgres", "initdb")]
    programs = debian_programs("timescaledb-17", ["postgresql-17", "postgresql-17-timescaledb"], paths)
    return Postgres(programs, folder, {**_OPTIONS, **(options or {})})
