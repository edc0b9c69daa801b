from contextlib import closing

import psutil

from tests.faults.ledger import Ledger
from tests.platforms import Standalone, eventually
from trapnet.core.store.embedded import running_url


def test_killing_standalone_or_its_database_loses_nothing(tmp_path):
    def sends_more():
        before = len(ledger.flights)
        eventually(lambda: len(ledger.flights) > before + 200)

    def database():
        return psutil.Process(int((tmp_path / "data/postgres/postmaster.pid").read_text().split()[0]))

    with closing(Standalone(tmp_path / "data").start()) as platform:
        ledger = Ledger(platform, frames_per_s=1_000)
        sends_more()
        orphan = database()
        platform.child.kill()
        platform.start()
        sends_more()
        assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
        database().kill()
        sends_more()
        ledger.stop()
        assert not ledger.audit(running_url(platform.folder))
