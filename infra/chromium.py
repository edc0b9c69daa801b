"""A Chromium for the dashboard's tests. `python -m infra.chromium` prints its path."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Nothing but loopback can be reached, by a page or by Chromium itself.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chromium_path() -> str:
    """TRAPNET_TEST_CHROMIUM, or the one on PATH, or else Debian's, which is installed on first use."""
    if given := os.environ.get("TRAPNET_TEST_CHROMIUM"):
        if found := shutil.which(given):
            return found
        raise RuntimeError(
            f"TRAPNET_TEST_CHROMIUM is {given!r}, which is not a program; give a Chromium's path"
        )
    if found := next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    ):
        return found
    if not (shutil.which("apt-get") and os.geteuid() == 0):
        raise RuntimeError(
            "the dashboard's tests need Chromium, and none is on PATH; install it (on Debian:"
            " sudo apt-get install chromium), or set TRAPNET_TEST_CHROMIUM to its path"
        )
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for arguments in (
        ["update"],
        ["install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"],
    ):
        subprocess.run(
            ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", *arguments], env=environment, check=True
        )
    return "/usr/bin/chromium"


@contextmanager
def chromium() -> Iterator[Browser]:
    path = chromium_path()
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=path, args=_FLAGS)) as browser,
    ):
        yield browser


if __name__ == "__main__":
    print(chromium_path())
