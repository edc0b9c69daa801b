"""Programs that the checks use: `python -m infra.tools NAME ARGUMENT...` runs one."""

import os
import sys
from pathlib import Path

from infra.debian import debian_programs
from trapnet.core.runtime.programs import conda_programs

_PROMETHEUS = ("prometheus", "promtool")
#: The conda-forge package that holds each program.
_PACKAGES = {
    "buf": "buf 1.*",
    "docker-compose": "docker-compose 5.*",
    "etcd": "etcd 3.*",
    "grpcurl": "grpcurl 1.*",
    "helm": "kubernetes-helm 3.*",
    "kube-apiserver": "kubernetes-server 1.34.*",
}


def tool(name: str) -> Path:
    """The program, which is installed on first use."""
    if name in _PROMETHEUS:
        return debian_programs("prometheus", _PROMETHEUS, [f"usr/bin/{each}" for each in _PROMETHEUS]) / name
    package = _PACKAGES[name]
    return conda_programs(package.split()[0], [package]) / name


if __name__ == "__main__":
    os.execv(tool(sys.argv[1]), sys.argv[1:])
