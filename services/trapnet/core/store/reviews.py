"""People's answers. A review overrides the machine's answer in every figure, and erases nothing."""

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.runtime.flights import flight_key
from trapnet.core.store import rollups
from trapnet.core.store.database import Connection
from trapnet.core.surveillance.taxa import UNKNOWN, Rank, canonical, canonical_sex, rank_of
from trapnet.v1.detections_pb2 import ReviewDetectionsRequest

MAX_REVIEWED = 10_000
MAX_NOTE_LENGTH = 2_000


def add(connection: Connection, request: ReviewDetectionsRequest, key_id: int) -> int:
    given = dict(zip(("taxon", "rank", "sex"), given_answer(request), strict=True))
    keys = list({flight_key(text) for text in request.ids})
    arguments = rollups.chosen_keys(keys) | given
    arguments |= {"verdict": request.verdict, "note": request.note, "key": key_id, "sampled": request.sampled}
    with rollups.recounting(connection, arguments):
        connection.execute(
            f"UPDATE reviews SET in_force = false WHERE in_force AND {rollups.CHOSEN}", arguments
        )
        added = connection.execute(
            f"""
            INSERT INTO reviews (flown_at, digest, in_force, verdict, taxon, rank, sex, note, key_id, trap_id, sampled)
            SELECT flown_at, digest, true, %(verdict)s, coalesce(%(taxon)s, machine_taxon),
                coalesce(%(rank)s, machine_rank), coalesce(%(sex)s, machine_sex), %(note)s, %(key)s, trap_id,
                %(sampled)s OR EXISTS (
                    SELECT FROM reviews r WHERE (r.flown_at, r.digest) = (d.flown_at, d.digest) AND r.sampled
                )
            FROM detections d WHERE {rollups.CHOSEN}
            """,
            arguments,
        ).rowcount
    if added != len(keys):
        raise NotFound(f"{len(keys) - added} of the ids name no detection, so none was reviewed")
    return added


def given_answer(request: ReviewDetectionsRequest) -> tuple[str | None, str | None, str | None]:
    """Check a review, and give its taxon, rank and sex; None where the machine's answer is taken."""
    if not 0 < len(request.ids) <= MAX_REVIEWED:
        raise BadInput(f"a review takes from 1 to {MAX_REVIEWED:,} ids")
    if len(request.note) > MAX_NOTE_LENGTH:
        raise BadInput(f"a note may have at most {MAX_NOTE_LENGTH:,} characters")
    taxon = canonical(request.taxon)
    if request.verdict == "corrected" and taxon:
        return taxon, rank_of(taxon).value, canonical_sex(request.sex)
    if request.verdict == "confirmed" and not (taxon or request.sex):
        return None, None, None
    if request.verdict == "rejected" and not (taxon or request.sex):
        return UNKNOWN, Rank.NONE.value, ""
    raise BadInput("a verdict is `confirmed` or `rejected` alone, or `corrected` with a taxon")
