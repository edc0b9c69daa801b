"""Generates the Python for the protos: `python -m infra.protos [FOLDER]`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def generate(folder: Path) -> None:
    """Write the `trapnet.v1` package under `folder`."""
    outputs = [f"--{kind}_out={folder}" for kind in ("python", "mypy", "grpc_python", "mypy_grpc")]
    protos = sorted(str(path.relative_to(ROOT / "proto")) for path in (ROOT / "proto").rglob("*.proto"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *protos]
    subprocess.run(command, cwd=ROOT / "proto", env={**os.environ, "PATH": path}, check=True)
    for stub in folder.glob("trapnet/v1/*_pb2_grpc.py*"):
        if "service " not in (ROOT / "proto/trapnet/v1" / f"{stub.name.split('_pb2')[0]}.proto").read_text():
            stub.unlink()


if __name__ == "__main__":
    generate(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "services")
