"""Surveillance through the commands and the API, in both ways to run."""

import pytest

from tests.platforms import unique
from trapnet.client import Client
from trapnet.core.errors import Forbidden


def test_a_file_of_catches_becomes_abundance_and_a_viewer_gets_no_exact_position(platform, trap, tmp_path):
    method = unique("co2")
    (path := tmp_path / "bags.csv").write_text(
        f"date,trap,method,nights,taxon,sex,count\n2026-01-02,{trap},{method},2,Cx pipiens,F,8\n"
    )
    platform.run("import", "collections", path)
    shown = platform.run(
        "abundance", "--calendar", "mmwr", "--method", method, "--taxon", "Culex", "--format", "csv"
    )
    assert shown.stdout.splitlines()[1].startswith("2025,53,True,8,2,4.0,")
    assert "43.61," in platform.run("export", "collections", "--trap", trap).stdout
    with Client(
        platform.address("query", "grpc"), platform.query.add_key(name="a viewer", role="viewer").secret
    ) as viewer:
        seen = [*viewer.sites(), *viewer.deployments(trap), *viewer.traps(), *viewer.collections(trap=trap)]
        seen += [part for kind in ("collections", "traps", "geojson") for part in viewer.export(kind)]
        assert "43.61" in str(seen)
        assert "43.612" not in str(seen)
        with pytest.raises(Forbidden):
            list(viewer.export("geojson", exact_positions=True))
