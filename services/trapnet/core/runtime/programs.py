"""Programs that are downloaded on first use."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from trapnet.core.errors import TrapnetError


def tools_folder() -> Path:
    """Where downloaded servers live. Root's home is closed to the user that PostgreSQL then runs as."""
    return (platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path)("trapnet")


def installed(name: str, install: Callable[[Path], None]) -> Path:
    """The tools subfolder `name`, after `install` has filled it once. Safe to interrupt and to race."""
    folder = tools_folder() / name
    if not (folder / ".complete").exists():
        with _shared_umask():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with (folder.parent / f"{name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (folder / ".complete").exists():
                    from trapnet.core.runtime.logs import log  # It would be a third of a command's start-up.

                    log.info("installing, once", tool=name, folder=str(folder))
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                    install(folder)
                    (folder / ".complete").touch()
    return folder


def conda_programs(name: str, packages: Sequence[str]) -> Path:
    """The `bin` folder of these conda-forge packages."""

    async def fetch(folder: Path) -> None:
        import rattler

        try:
            found = await rattler.solve(
                ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
            )
            await rattler.install(found, folder, cache_dir=tools_folder() / "packages", show_progress=False)
        except Exception as error:  # Its errors share no narrower base class.
            raise TrapnetError(
                f"cannot download {name} from conda-forge; check the network ({error})"
            ) from error

    return installed(name, lambda folder: asyncio.run(fetch(folder))) / "bin"


@contextmanager
def _shared_umask() -> Iterator[None]:
    """Programs that root installs must be readable by the user that runs them."""
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)
