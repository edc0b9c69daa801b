import asyncio
from zoneinfo import ZoneInfo

import pytest

from trapnet.core.errors import Unauthenticated, Unavailable
from trapnet.core.runtime.keys import ADMINS, Caller, Keyring, Role, authenticate, hashed
from trapnet.core.runtime.polled import Polled


def test_during_an_outage_known_keys_work_and_others_are_unavailable_not_wrong():
    outage = False

    def load(_last):
        if outage:
            raise Unavailable("down")
        return Keyring(1, ZoneInfo("UTC"), {hashed("good"): Caller(1, "admin", Role.ADMIN)}, {})

    async def scenario():
        nonlocal outage
        keys = Polled("keys", load)
        with pytest.raises(Unauthenticated):
            await authenticate(keys, "Bearer other", ADMINS)
        outage = True
        with pytest.raises(Unavailable):
            await authenticate(keys, "Bearer other", ADMINS)
        return await authenticate(keys, "bearer good", ADMINS)

    assert asyncio.run(scenario()).name == "admin"
