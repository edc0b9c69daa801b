"""Wing photos, their answers and their reviews."""

import re
from collections.abc import Sequence
from typing import Any

from trapnet.core.errors import BadInput, NotFound
from trapnet.core.runtime.flights import from_us
from trapnet.core.store import reviews, traps
from trapnet.core.store.database import Connection
from trapnet.core.store.messages import as_message
from trapnet.core.surveillance.taxa import UNKNOWN, canonical
from trapnet.v1 import wings_pb2 as pb
from trapnet.v1.detections_pb2 import Review, ReviewDetectionsRequest
from trapnet.v1.topics_pb2 import Identification

_LISTING = """
    SELECT w.*, encode(w.sha256, 'hex') AS id, t.name AS trap, m.name AS model, m.note AS model_note,
        r.sex, r.note, r.reviewed_at, k.name AS reviewer
    FROM (SELECT * FROM wings WHERE {where}) w
    LEFT JOIN traps t ON t.id = w.trap_id
    LEFT JOIN models m ON m.id = w.model_id
    LEFT JOIN wing_reviews r ON r.id = w.review_id
    LEFT JOIN keys k ON k.id = r.key_id
"""


def add_photo(
    connection: Connection,
    digest: bytes,
    upload: pb.WingUpload,
    quality: str,
    media_type: str,
    prepared_png: bytes,
) -> None:
    connection.execute(
        "INSERT INTO wing_photos (sha256, file_name, collection, specimen, quality, media_type, prepared_png, original)"
        " VALUES (%s, %s, '', '', %s, %s, %b, %b) ON CONFLICT DO NOTHING",
        [digest, upload.file_name, quality, media_type, prepared_png, upload.photo],
    )
    tie(connection, digest, upload)


def tie(connection: Connection, digest: bytes, upload: pb.WingUpload) -> Any:
    """Give a photo the upload's trap, collection and specimen, where it names them. None if it is not stored."""
    trap_id = traps.ids_of(connection, [upload.trap])[0] if upload.trap else None
    connection.execute(
        "UPDATE wing_photos SET trap_id = coalesce(%s, trap_id), collection = coalesce(nullif(%s, ''), collection),"
        " specimen = coalesce(nullif(%s, ''), specimen) WHERE sha256 = %s",
        [trap_id, upload.collection.strip(), upload.specimen.strip(), digest],
    )
    return _find(connection, digest)


def add_answers(connection: Connection, records: Sequence[Identification]) -> None:
    for record in sorted(records, key=lambda record: (record.photo_sha256, record.model_id)):
        answer = record.answer
        added = connection.execute(
            """
            INSERT INTO wing_answers AS old SELECT id, %s, %s, %s, %s, %s, %s, %s, %s, %b
            FROM wing_photos WHERE sha256 = %s
            ON CONFLICT (photo_id, model_id) DO UPDATE
            SET identified_at = greatest(old.identified_at, excluded.identified_at)
            """,
            [
                *(record.model_id, from_us(record.identified_us), answer.taxon, answer.confidence),
                *(
                    answer.best_taxon,
                    answer.runner_up,
                    answer.runner_up_confidence,
                    list(answer.probabilities),
                ),
                *(record.evidence.SerializeToString(), record.photo_sha256),
            ],
        )
        if not added.rowcount:
            raise BadInput(f"the photo {record.photo_sha256[:32].hex()} is not in this database")


def page(
    connection: Connection, wanted: pb.WingFilter, after_id: int, size: int, *, newest_first: bool
) -> list[Any]:
    where, arguments = _conditions(connection, wanted, "review_id IS NOT NULL")
    beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
    if after_id:
        where += f" AND photo_id {beyond} {after_id:d}"
    query = _LISTING.format(where=f"{where} ORDER BY photo_id {order} LIMIT {size:d}")
    return connection.execute(f"{query} ORDER BY w.photo_id {order}", arguments).fetchall()


def unreviewed(
    connection: Connection, watched: list[str], doubtful_below: float | None, size: int
) -> list[Any]:
    """The newest unreviewed wings of watched taxa or, given a confidence, the doubtful among the others."""
    wanted = "taxon = ANY(%(watched)s)"
    if doubtful_below is not None:
        wanted = f"NOT {wanted} AND (taxon = '{UNKNOWN}' OR confidence < %(below)s)"
    query = _LISTING.format(where=f"review_id IS NULL AND {wanted} ORDER BY photo_id DESC LIMIT {size:d}")
    arguments = {"watched": watched, "below": doubtful_below}
    return connection.execute(f"{query} ORDER BY w.photo_id DESC", arguments).fetchall()


def specimens(connection: Connection, wanted: pb.WingFilter, after_id: int, size: int) -> list[Any]:
    where, arguments = _conditions(connection, wanted, "reviewed")
    return connection.execute(
        "SELECT s.*, t.name AS trap FROM specimens s LEFT JOIN traps t ON t.id = trap_id"
        f" WHERE {where} AND first_photo_id > {after_id:d} ORDER BY first_photo_id LIMIT {size:d}",
        arguments,
    ).fetchall()


def one(connection: Connection, wing_id: str) -> Any:
    if (row := _find(connection, _digest(wing_id))) is None:
        raise NotFound(f"there is no wing {wing_id}")
    return row


def pictures(connection: Connection, wing: Any) -> Any:
    """`original`, `prepared_png` and `evidence`."""
    return connection.execute(
        "SELECT original, prepared_png, evidence FROM wing_photos p"
        " LEFT JOIN wing_answers a ON (a.photo_id, a.model_id) = (p.id, %s) WHERE p.id = %s",
        [wing.model_id, wing.photo_id],
        binary=True,
    ).fetchone()


def outdated(connection: Connection, model_id: int) -> list[Any]:
    """The `photo_id`, `model_id` and `file_name` of each photo whose answer is not this model's."""
    query = "SELECT photo_id, model_id, file_name FROM wings WHERE model_id IS DISTINCT FROM %s ORDER BY 1"
    return connection.execute(query, [model_id]).fetchall()


def review(connection: Connection, request: ReviewDetectionsRequest, key_id: int) -> int:
    taxon, _, sex = reviews.given_answer(request)
    digests = list({_digest(text) for text in request.ids})
    added = connection.execute(
        "INSERT INTO wing_reviews (photo_id, verdict, taxon, sex, note, key_id)"
        " SELECT photo_id, %s, coalesce(%s, machine_taxon, %s), %s, %s, %s FROM wings WHERE sha256 = ANY(%s)"
        " RETURNING taxon",
        [request.verdict, taxon, UNKNOWN, sex or "", request.note, key_id, digests],
    ).fetchall()
    if len(added) != len(digests):
        raise NotFound(f"{len(digests) - len(added)} of the ids name no wing, so none was reviewed")
    if taxon is None and any(row.taxon == UNKNOWN for row in added):
        raise BadInput(
            "the machine named no taxon for a wing, so there is none to confirm; correct it instead"
        )
    return len(added)


def as_wing(row: Any) -> pb.Wing:
    wing = as_message(pb.Wing, row)
    if row.model_id:
        wing.answer.CopyFrom(as_message(pb.WingAnswer, row._replace(taxon=row.machine_taxon)))
    if row.review_id:
        wing.review.CopyFrom(as_message(Review, row))
    return wing


def _find(connection: Connection, digest: bytes) -> Any:
    return connection.execute(_LISTING.format(where="sha256 = %s"), [digest]).fetchone()


def _digest(wing_id: str) -> bytes:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", wing_id):
        raise BadInput(f"{wing_id[:70]!r} is not a wing's id")
    return bytes.fromhex(wing_id)


def _conditions(connection: Connection, wanted: pb.WingFilter, reviewed: str) -> tuple[str, dict[str, Any]]:
    arguments: dict[str, Any] = {
        name: value for name in ("collection", "specimen") if (value := getattr(wanted, name))
    }
    if wanted.trap:
        (arguments["trap_id"],) = traps.ids_of(connection, [wanted.trap])
    conditions = ["true", *(f"{name} = %({name})s" for name in arguments)]
    if wanted.taxon:
        arguments["taxon"] = canonical(wanted.taxon)
        conditions.append("%(taxon)s IN (taxon, split_part(taxon, ' ', 1))")
    if wanted.HasField("reviewed"):
        conditions.append(f"({reviewed}) = {wanted.reviewed}")
    return " AND ".join(conditions), arguments
