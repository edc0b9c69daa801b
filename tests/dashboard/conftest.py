from contextlib import closing

import pytest
from playwright.sync_api import expect

from infra.chromium import chromium
from tests.dashboard.town import Person, populate
from tests.platforms import Standalone

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright holds the thread's event loop while it runs."""
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("TRAPNET_ALERT_INTERVAL_S", "1")
        environment.delenv("TRAPNET_MAP_TILES", raising=False)
        platform = Standalone(tmp_path_factory.mktemp("town") / "data").start()
    with closing(platform):
        platform.dashboard = platform.address("dashboard", "dashboard")
        yield platform


@pytest.fixture(scope="module")
def town(empty):
    populate(empty)
    return empty


@pytest.fixture
def arrive(browser):
    """Brings a person with this role, or with none and not signed in."""
    people = []

    def arrive(platform, role="admin", **options):
        people.append(person := Person(browser, platform, **options))
        if role:
            person.key = platform.query.add_key(name=f"the {role}", role=role)
            person.sign_in(person.key.secret)
        return person

    yield arrive
    for person in people:
        person.context.close()
        assert not person.faults
