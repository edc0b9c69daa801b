"""Programs from conda-forge that the checks use: `python -m infra.tools NAME ARGUMENT...` runs one."""

import os
import sys
from pathlib import Path

from trapnet.core.store.embedded import conda_programs

#: The package that holds each program.
_PACKAGES = {"buf": "buf 1.*", "grpcurl": "grpcurl 1.*"}


def tool(name: str) -> Path:
    """The program, which is installed on first use."""
    package = _PACKAGES[name]
    return conda_programs(package.split()[0], [package]) / name


if __name__ == "__main__":
    os.execv(tool(sys.argv[1]), sys.argv[1:])
