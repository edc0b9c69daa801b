"""Programs from Debian 13, unpacked into a folder of their own with no change to the system."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from trapnet.core.runtime.programs import installed

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def debian_programs(name: str, packages: Sequence[str], programs: Sequence[str]) -> Path:
    """The folder of `programs`, which are paths in `packages`. They are installed on first use."""
    return (installed(name, partial(_unpack, packages, programs)) / programs[0]).parent


def _unpack(packages: Sequence[str], programs: Sequence[str], root: Path) -> None:
    if not (shutil.which("apt-get") and _KEYRING.exists()):
        raise RuntimeError(
            f"{packages[-1]} needs apt-get and Debian's keyring (debian-archive-keyring);"
            " on other systems set TRAPNET_TEST_DATABASE_URL to a server of your own"
        )
    apt = root / "apt"
    for name in ("lists/partial", "cache/archives/partial", "empty"):
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} trixie main\n")
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "empty",
        "State::Lists": "lists",
        "State::status": "status",
        "State::extended_states": "extended_states",
        "Cache": "cache",
    }
    command = ["apt-get", "-qq", "-y", *(f"-oDir::{name}={apt / path}" for name, path in places.items())]
    # The system's hooks would refresh or clean the system's own files.
    hooks = ("APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success", "APT::Update::Pre-Invoke")
    (apt / "apt.conf").write_text("".join(f"#clear {hook};\n" for hook in hooks))
    command += ["-c", str(apt / "apt.conf"), "-oDebug::NoLocking=1", "-oAcquire::Retries=3"]
    subprocess.run([*command, "update"], check=True)
    wanted = ["--download-only", "--no-install-recommends", *packages]
    subprocess.run([*command, "install", *wanted], check=True)
    for package in (apt / "cache/archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    shutil.rmtree(apt)
    # The programs need Debian 13's C library, so each starts through the loader that came with them.
    loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux*"))
    for program in (root / path for path in programs):
        real = program.rename(program.with_suffix(".real"))
        start = shlex.join(map(str, [loader, "--library-path", loader.parent, "--argv0", program, real]))
        program.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        program.chmod(0o755)


def _mirror() -> str:
    """The mirror that this system takes Debian's packages from."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)"]
    sources = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    for uri, _, component in (line.partition(" ") for line in sources):
        if uri.rstrip("/").endswith("/debian") and component == "main":
            return uri
    raise RuntimeError("apt has no Debian mirror; set TRAPNET_TEST_DATABASE_URL to a server of your own")
