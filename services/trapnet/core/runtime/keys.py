"""Keys, roles, and the traps that they may write for."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from zoneinfo import ZoneInfo

from trapnet.core.errors import BadInput, Forbidden, NotFound, Unauthenticated
from trapnet.core.runtime.polled import Polled

MIN_SECRET_LENGTH = 24


class Role(StrEnum):
    TRAP = "trap"
    VIEWER = "viewer"
    ENTOMOLOGIST = "entomologist"
    ADMIN = "admin"


#: The roles that a call can admit.
ADMINS = frozenset([Role.ADMIN])
ENTOMOLOGISTS = ADMINS | {Role.ENTOMOLOGIST}
VIEWERS = ENTOMOLOGISTS | {Role.VIEWER}
SENDERS = ADMINS | {Role.TRAP}


@dataclass(frozen=True, slots=True)
class Sender:
    """What the gateway needs to know of a trap."""

    id: int
    name: str
    sensor_type: str


@dataclass(frozen=True, slots=True)
class Caller:
    key_id: int
    name: str
    role: Role
    trap: Sender | None = None
    #: The end of a rotated key's grace period.
    expires_at: datetime | None = None


@dataclass(frozen=True)
class Keyring:
    version: int
    zone: ZoneInfo
    callers: dict[bytes, Caller]
    #: By name, case-folded.
    traps: dict[str, Sender]


def new_secret() -> str:
    return f"tn_{secrets.token_urlsafe(32)}"


def hashed(secret: str) -> bytes:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def authenticate(
    keys: Polled[Keyring], authorization: str, roles: frozenset[Role], *, fresh: bool = False
) -> Caller:
    """Who holds the key in an `authorization` header.

    A key that the last copy lacks is looked up again, so a new key works at once, and during an outage
    the answer is Unavailable rather than Unauthenticated: a trap must not drop its data.
    """
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("no key was given; send the header `authorization: Bearer KEY`")
    digest = hashed(secret.strip())
    known = None if fresh or keys.last is None else keys.last.callers.get(digest)
    caller = known or (await keys.fresh()).callers.get(digest)
    if caller is None or (caller.expires_at and caller.expires_at <= datetime.now(UTC)):
        raise Unauthenticated("the key is unknown or revoked; an admin can make one with `trapnet keys add`")
    if caller.role not in roles:
        raise Forbidden(f"this needs the role {' or '.join(sorted(roles))}, and the key's is {caller.role}")
    return caller


async def sender_for(keys: Polled[Keyring], caller: Caller, name: str) -> Sender:
    """The trap that `caller` is writing for."""
    if caller.trap:
        if name and name.casefold() != caller.trap.name.casefold():
            raise Forbidden(f"this key writes for the trap {caller.trap.name!r} only, not {name[:100]!r}")
        return caller.trap
    if not name:
        raise BadInput("no trap was named; name one, or use that trap's own key")
    trap = (await keys.current()).traps.get(name.casefold()) or (await keys.fresh()).traps.get(
        name.casefold()
    )
    if trap is None:
        raise unknown_trap(name)
    return trap


def unknown_trap(name: str) -> NotFound:
    return NotFound(f"there is no trap named {name[:100]!r}; register it with `trapnet traps add`")
