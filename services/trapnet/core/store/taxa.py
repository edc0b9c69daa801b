"""The programme's own entries in the taxon list."""

from trapnet.core.errors import BadInput
from trapnet.core.store.database import Connection
from trapnet.core.surveillance.taxa import canonical
from trapnet.core.surveillance.taxonomy import Taxon, Taxonomy

MAX_ALIASES = 50


def taxonomy(connection: Connection) -> Taxonomy:
    rows = connection.execute("SELECT * FROM taxa ORDER BY name")
    return Taxonomy(Taxon(row.name, row.parent, tuple(row.aliases), row.watched) for row in rows)


def put(connection: Connection, given: Taxon) -> Taxon:
    known = taxonomy(connection)
    aliases = tuple(sorted({canonical(alias) for alias in given.aliases} - {""}))
    taxon = Taxon(known.accepted(given.name), known.accepted(given.parent), aliases, given.watched)
    if (
        not taxon.name
        or not "".join([taxon.name, taxon.parent, *aliases]).isprintable()
        or len(aliases) > MAX_ALIASES
    ):
        raise BadInput(f"a taxon needs a printable name, and may have {MAX_ALIASES} aliases")
    if taxon.name in known.lineage(taxon.parent):
        raise BadInput(f"{taxon.parent} is under {taxon.name}, so it cannot be its parent")
    for alias in aliases:
        if (other := known.accepted(alias)) != taxon.name and other in known.taxa:
            raise BadInput(f"{alias!r} already means {other}")
    connection.execute(
        "INSERT INTO taxa VALUES (%s, %s, %s, %s, %s) ON CONFLICT (name) DO UPDATE"
        " SET parent = excluded.parent, aliases = excluded.aliases, watched = excluded.watched",
        [taxon.name, taxon.rank, taxon.parent, list(aliases), taxon.watched],
    )
    return taxon


def counted_by_hand(connection: Connection) -> list[str]:
    """Every taxon in the catches. It hops along the index, since there are few taxa and many rows."""
    rows = connection.execute(
        """
        WITH RECURSIVE seen AS (
            SELECT min(taxon) AS taxon FROM catches
            UNION ALL SELECT (SELECT min(taxon) FROM catches WHERE taxon > seen.taxon) FROM seen WHERE taxon IS NOT NULL
        ) SELECT taxon FROM seen WHERE taxon IS NOT NULL
        """
    )
    return [row.taxon for row in rows]
