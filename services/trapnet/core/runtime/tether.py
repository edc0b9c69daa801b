"""Child processes that never outlive their parent, even one that is killed."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# The shell becomes the command. Its background job sees the pipe close when the parent ends.
_SCRIPT = 'exec 9<&0; (cat <&9; kill -"$0" $$) >/dev/null 2>&1 & exec "$@" 9<&- </dev/null'


class Tethered:
    def __init__(
        self, command: Sequence[str | Path], *, stop_signal: signal.Signals = signal.SIGTERM, **options: Any
    ) -> None:
        self._stop_signal = stop_signal
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, stop_signal.name.removeprefix("SIG"), *command],
            stdin=subprocess.PIPE,
            start_new_session=True,
            **options,
        )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def stop(self, timeout_s: float = 30) -> None:
        """Ask it to stop, and kill it if it has not after `timeout_s`."""
        self.process.send_signal(self._stop_signal)
        try:
            self.process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()

    def kill(self) -> None:
        self.process.kill()
        self.stop()
