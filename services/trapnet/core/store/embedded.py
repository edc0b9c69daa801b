"""A private PostgreSQL server, installed on first use and run as a child of this process."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg

from trapnet.core.errors import TrapnetError
from trapnet.core.runtime.programs import conda_programs
from trapnet.core.runtime.tether import Tethered

_START_S = 300
_OPTIONS = {"max_wal_size": "2GB", "work_mem": "32MB", "random_page_cost": 1.1, "log_checkpoints": "off"}


class Postgres:
    """A server on `folder`. It listens on a socket in a private folder, and on no port."""

    def __init__(self, programs: Path, folder: Path, options: Mapping[str, object] | None = None) -> None:
        self._programs, self._folder = programs, folder.absolute()
        self._options = dict(options or {})
        self._server: Tethered | None = None
        # A socket's path is limited to about 100 bytes, so it cannot go in the data folder.
        self._sockets = Path(tempfile.mkdtemp(prefix="trapnet-", dir="/tmp"))
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._give(self._sockets)

    @property
    def alive(self) -> bool:
        return self._server is not None and self._server.alive

    @property
    def socket(self) -> Path:
        return self._sockets / ".s.PGSQL.5432"

    @property
    def pid(self) -> int:
        assert self._server
        return self._server.process.pid

    def url(self) -> str:
        return _url(self._sockets)

    def start(self) -> None:
        """Returns once it takes connections."""
        if not self._folder.exists():
            self._initialise()
        options = {"listen_addresses": "", "unix_socket_directories": self._sockets, **self._options}
        command = [*self._command("postgres"), *(f"--{name}={value}" for name, value in options.items())]
        journal = self._folder.with_suffix(".log")
        deadline = time.monotonic() + _START_S
        attempts = 0
        while time.monotonic() < deadline:
            if not self.alive:
                # A server whose parent was killed may hold the folder for some seconds more.
                if (attempts := attempts + 1) > 40:
                    break
                self.stop()
                time.sleep(0.5 * (attempts > 1))
                with journal.open("ab") as output:
                    launch = self._launch(self._folder) | {"stdout": output, "stderr": output}
                    self._server = Tethered(command, stop_signal=signal.SIGINT, **launch)
            try:
                psycopg.connect(self.url()).close()
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        last_words = journal.read_text(errors="replace").strip().splitlines()[-3:]
        raise TrapnetError(f"PostgreSQL did not start; {journal} ends with: {' '.join(last_words)}")

    def stop(self) -> None:
        if self._server:
            self._server.stop(120)

    def kill(self) -> None:
        if self._server:
            self._server.kill()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._sockets, ignore_errors=True)

    def _initialise(self) -> None:
        # Built aside and renamed, so that an interrupted first start leaves nothing half made.
        draft = self._folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700, parents=True)
        self._give(draft)
        flags = ["--username=trapnet", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8"]
        command = [*self._command("initdb"), *flags, "--no-locale", "--data-checksums"]
        done = subprocess.run(command, capture_output=True, text=True, **self._launch(draft))
        if done.returncode:
            raise TrapnetError(f"PostgreSQL cannot make a database in {draft}: {done.stderr.strip()}")
        draft.rename(self._folder)

    def _command(self, program: str) -> list[str]:
        # Named by way of the working directory, the folder can be reached without any right to its parents.
        return [str(self._programs / program), "-D", "/proc/self/cwd" if self._owner else "."]

    def _launch(self, folder: Path) -> dict[str, Any]:
        options: dict[str, Any] = {"cwd": folder, "env": {"LC_ALL": "C", "PATH": os.defpath}}
        if self._owner:
            # PostgreSQL refuses to run as root.
            options |= {"user": self._owner.pw_uid, "group": self._owner.pw_gid, "extra_groups": []}
        return options

    def _give(self, folder: Path) -> None:
        if self._owner:
            os.chown(folder, self._owner.pw_uid, self._owner.pw_gid)


def postgres_programs() -> Path:
    return conda_programs("postgresql-17", ["postgresql 17.*"])


def embedded_postgres(data_folder: Path) -> Postgres:
    """The server of a standalone instance, not yet started."""
    return Postgres(postgres_programs(), data_folder / "postgres", _OPTIONS)


def running_url(data_folder: Path) -> str:
    """The address of the server that another process runs for this standalone instance."""
    return _url(Path((data_folder / "postgres/postmaster.pid").read_text().splitlines()[4]))


def _url(sockets: Path) -> str:
    return f"postgresql://trapnet@/postgres?host={quote(str(sockets))}"
