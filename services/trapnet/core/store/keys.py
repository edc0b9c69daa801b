"""Keys, stored as hashes."""

from typing import Any
from zoneinfo import ZoneInfo

from trapnet.core.errors import BadInput, NotFound, Unavailable
from trapnet.core.runtime.keys import Caller, Keyring, Role, Sender, hashed
from trapnet.core.runtime.polled import Polled
from trapnet.core.store import traps
from trapnet.core.store.database import Connection, Database
from trapnet.core.store.messages import checked_name
from trapnet.v1.registry_pb2 import Key

_LISTING = "SELECT k.*, t.name AS trap FROM keys k LEFT JOIN traps t ON t.id = k.trap_id"


def begin(connection: Connection, admin_secret: str) -> None:
    """Add an admin's key, unless it was added before. A revoked one stays revoked."""
    if not connection.execute(
        "SELECT id FROM keys WHERE secret_sha256 = %s", [hashed(admin_secret)]
    ).fetchone():
        create(connection, Key(name="admin", role=Role.ADMIN), admin_secret)


def create(connection: Connection, key: Key, secret: str) -> Any:
    role = key.role.lower() or (Role.TRAP if key.trap else "")
    if role not in list(Role):
        raise BadInput(f"a key's role is one of {', '.join(Role)}")
    if (role == Role.TRAP) != bool(key.trap):
        raise BadInput("a trap's key must name its trap, and a person's key must not name one")
    trap_id = traps.ids_of(connection, [key.trap])[0] if key.trap else None
    (made,) = connection.execute(
        "INSERT INTO keys (secret_sha256, name, role, trap_id) VALUES (%s, %s, %s, %s) RETURNING id",
        [hashed(secret), checked_name(key.name or key.trap, "a key"), str(role), trap_id],
    )
    return _one(connection, made.id)


def rotate(connection: Connection, key_id: int, secret: str, grace_s: int) -> Any:
    old = _one(connection, key_id)
    if old.revoked_at:
        raise BadInput(f"key {key_id} has been revoked or rotated already; add a new one")
    new = create(connection, Key(name=old.name, role=old.role, trap=old.trap), secret)
    revoke(connection, key_id, grace_s)
    return new


def revoke(connection: Connection, key_id: int, grace_s: int = 0) -> Any:
    admins = connection.execute(
        "SELECT id FROM keys WHERE role = 'admin' AND revoked_at IS NULL ORDER BY id FOR NO KEY UPDATE"
    )
    if [row.id for row in admins] == [key_id]:
        raise BadInput("this is the last admin key; add another before revoking it")
    connection.execute(
        "UPDATE keys SET revoked_at = least(revoked_at, now() + %s * INTERVAL '1 second') WHERE id = %s",
        [grace_s, key_id],
    )
    return _one(connection, key_id)


def page(connection: Connection, after_id: int, size: int) -> list[Any]:
    return connection.execute(
        f"{_LISTING} WHERE k.id > %s ORDER BY k.id LIMIT %s", [after_id, size]
    ).fetchall()


def polled_keyring(database: Database) -> Polled[Keyring]:
    def load(last: Keyring | None) -> Keyring:
        with database.transaction() as connection:
            head = connection.execute("SELECT keyring_version, time_zone FROM programme").fetchone()
            if head is None:
                raise Unavailable("the database is not set up; run `trapnet setup`")
            if last and last.version == head.keyring_version:
                return last
            # Keys before traps, so that the trap of every key read is there to be read too.
            keys = connection.execute(
                "SELECT * FROM keys WHERE revoked_at IS NULL OR revoked_at > clock_timestamp()"
            ).fetchall()
            senders = {
                row.id: Sender(*row) for row in connection.execute("SELECT id, name, sensor_type FROM traps")
            }
        callers = {
            k.secret_sha256: Caller(k.id, k.name, Role(k.role), senders.get(k.trap_id), k.revoked_at)
            for k in keys
        }
        by_name = {sender.name.casefold(): sender for sender in senders.values()}
        return Keyring(head.keyring_version, ZoneInfo(head.time_zone), callers, by_name)

    return Polled("keys", load)


def _one(connection: Connection, key_id: int) -> Any:
    if (row := connection.execute(f"{_LISTING} WHERE k.id = %s", [key_id]).fetchone()) is None:
        raise NotFound(f"there is no key {key_id}; `trapnet keys list` shows their ids")
    return row
