"""Makes a database ready for the services."""

from trapnet.core.errors import BadInput
from trapnet.core.runtime.keys import MIN_SECRET_LENGTH
from trapnet.core.store import keys, models, programme
from trapnet.core.store.database import Database
from trapnet.core.store.schema import migrate
from trapnet.core.wingbeat.starter import starter_model


def set_up(database: Database, *, time_zone: str, admin_key: str | None) -> None:
    """Migrate, and give a new database its time zone, the starter model and `admin_key`. Safe to repeat.

    It is one transaction under one lock, so replicas may start together and a crash leaves nothing half done.
    """
    if admin_key is not None and len(admin_key) < MIN_SECRET_LENGTH:
        raise BadInput(f"TRAPNET_ADMIN_KEY needs {MIN_SECRET_LENGTH} characters; try `openssl rand -hex 24`")
    with database.transaction() as connection:
        migrate(connection)
        programme.begin(connection, time_zone)
        models.begin(connection, starter_model())
        if admin_key:
            keys.begin(connection, admin_key)
