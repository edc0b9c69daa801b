"""The data folder of a standalone instance, through which commands on the same machine reach it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from trapnet.core.errors import AlreadyExists, Unavailable


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def at(cls, path: Path | str | None) -> "DataFolder":
        return cls(Path(path) if path else platformdirs.user_data_path("trapnet"))

    @property
    def key_file(self) -> Path:
        return self.path / "admin.key"

    @property
    def _address_file(self) -> Path:
        # Locked for as long as the address is good, so that a stale one is never sent the admin's key.
        return self.path / "address"

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Be the only instance on this folder."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.path / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise AlreadyExists(
                    f"trapnet is already running on {self.path}; use that one, or stop it"
                ) from None
            yield

    @contextmanager
    def announcing(self, address: str) -> Iterator[None]:
        draft = self._address_file.with_suffix(".new")
        with draft.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            print(address, file=file, flush=True)
            draft.replace(self._address_file)
            yield

    def address(self) -> str:
        """Where the running instance serves gRPC."""
        try:
            with self._address_file.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return file.read().strip()
        except FileNotFoundError:
            pass
        raise Unavailable(
            f"trapnet is not running on {self.path}; start it with `trapnet up`, or give --server"
        )

    def is_running(self) -> bool:
        try:
            return bool(self.address())
        except Unavailable:
            return False

    def admin_key(self) -> str:
        return self.key_file.read_text().strip()

    def save_admin_key(self, secret: str) -> None:
        draft = self.key_file.with_suffix(".new")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            print(secret, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self.key_file)
