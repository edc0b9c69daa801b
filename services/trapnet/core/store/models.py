"""Model files, and which of them are in use."""

from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from psycopg.types.json import Jsonb

from trapnet.core.errors import AlreadyExists, BadInput, NotFound, Unavailable
from trapnet.core.learning.onnx_file import open_session, read_metadata
from trapnet.core.runtime.polled import Polled
from trapnet.core.runtime.stages import ANY_SENSOR, Lineup
from trapnet.core.store.database import Connection, Database
from trapnet.core.store.messages import checked_name
from trapnet.core.store.traps import checked_sensor_type
from trapnet.core.wingbeat.model import KIND, Model

if TYPE_CHECKING:
    from trapnet.core.wings.model import WingModel

WINGBEAT = KIND
WING = "wing"
#: What detections name as their model when the sensor gave the answer.
SENSOR_NAME = "sensor"

_LISTING = """
    SELECT id, name, kind, note, simulated, registered_at, class_taxa,
        scores::text AS scores_json, encode(sha256, 'hex') AS sha256,
        ARRAY(SELECT trim(taxon || ' ' || sex) FROM unnest(class_taxa, class_sexes) c (taxon, sex)) AS classes,
        ARRAY(SELECT coalesce(nullif(sensor_type, ''), '*') FROM active_models WHERE model_id = m.id ORDER BY 1)
            AS active_for,
        ARRAY(SELECT coalesce(nullif(sensor_type, ''), '*') FROM trials WHERE model_id = m.id ORDER BY 1)
            AS trial_for
    FROM models m
"""


@dataclass(frozen=True)
class ModelFile:
    """A file that has been opened and tried, of either kind."""

    data: bytes
    kind: str
    name: str
    classes: tuple[tuple[str, str], ...]
    scores: dict[str, Any]
    note: str
    simulated: bool


@dataclass(frozen=True)
class ActiveWingModel:
    id: int = 0
    name: str = ""
    #: None while no wing model is active.
    model: "WingModel | None" = None


def opened(data: bytes) -> ModelFile:
    try:
        read_metadata(open_session(data), WING)
    except BadInput:
        info = Model(data).info
        return ModelFile(data, WINGBEAT, info.name, info.classes, info.scores, info.note, info.simulated)
    from trapnet.core.wings.model import WingModel

    wing = WingModel(data).info
    classes = tuple((taxon, "") for taxon in wing.classes)
    return ModelFile(data, WING, wing.name, classes, wing.scores, wing.note, wing.simulated)


def begin(connection: Connection, starter: bytes) -> None:
    """Make the starter model active in a database that has no wingbeat model."""
    if not connection.execute("SELECT id FROM models WHERE kind = %s", [WINGBEAT]).fetchone():
        activate(connection, register(connection, opened(starter), "starter").name, ANY_SENSOR)


def register(connection: Connection, file: ModelFile, name: str) -> Any:
    """Without `name`, the file's own is used, with the start of its hash if another model has that."""
    digest = sha256(file.data).digest()
    _take_turn(connection)
    if same := connection.execute(f"{_LISTING} WHERE m.sha256 = %s", [digest]).fetchone():
        if name and name.strip() != same.name:
            raise AlreadyExists(f"this file is already registered, as {same.name!r}")
        return same
    taken = {SENSOR_NAME, *(row.name for row in connection.execute("SELECT name FROM models"))}
    own = f"{file.name[:90]}-{digest.hex()[:8]}" if file.name in taken else file.name[:100]
    if (name := checked_name(name or own, "a model")) in taken:
        raise AlreadyExists(f"the model name {name!r} is taken; choose another")
    taxa, sexes = map(list, zip(*file.classes, strict=True))
    connection.execute(
        "INSERT INTO models (name, kind, sha256, class_taxa, class_sexes, scores, note, simulated, file)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %b)",
        [name, file.kind, digest, taxa, sexes, Jsonb(file.scores), file.note, file.simulated, file.data],
    )
    return named(connection, name)


def named(connection: Connection, name: str) -> Any:
    if (row := connection.execute(f"{_LISTING} WHERE name = %s", [name]).fetchone()) is None:
        raise NotFound(f"there is no model named {name[:100]!r}; `trapnet models list` shows them")
    return row


def page(connection: Connection, after_id: int, size: int) -> list[Any]:
    return connection.execute(f"{_LISTING} WHERE id > %s ORDER BY id LIMIT %s", [after_id, size]).fetchall()


def activate(connection: Connection, name: str, sensor_type: str) -> Any:
    _take_turn(connection)
    model, sensor_type = named(connection, name), checked_sensor_type(sensor_type)
    if sensor_type and model.kind != WINGBEAT:
        raise BadInput("only wingbeat models are assigned by sensor type")
    if (sensor_type or "*") not in model.active_for:
        arguments = [model.id, sensor_type]
        connection.execute("INSERT INTO activations (model_id, sensor_type) VALUES (%s, %s)", arguments)
        connection.execute("DELETE FROM trials WHERE (model_id, sensor_type) = (%s, %s)", arguments)
    return named(connection, name)


def roll_back(connection: Connection, kind: str, sensor_type: str) -> Any:
    """Undo the last activation. Returns the model that answers now, if there is one."""
    _take_turn(connection)
    sensor_type = checked_sensor_type(sensor_type)
    undone = connection.execute(
        "UPDATE activations SET rolled_back_at = now() WHERE id ="
        " (SELECT activation_id FROM active_models WHERE (kind, sensor_type) = (%s, %s))",
        [kind, sensor_type],
    )
    active = active_ids(connection, kind)
    if not undone.rowcount or (kind == WINGBEAT and ANY_SENSOR not in active):
        raise BadInput(f"there is no activation of a {kind[:20]} model to roll back")
    model_id = active.get(sensor_type, active.get(ANY_SENSOR))
    return connection.execute(f"{_LISTING} WHERE id = %s", [model_id]).fetchone()


def set_trial(connection: Connection, name: str, sensor_type: str) -> None:
    _take_turn(connection)
    sensor_type = checked_sensor_type(sensor_type)
    connection.execute("DELETE FROM trials WHERE sensor_type = %s", [sensor_type])
    if name:
        if (model := named(connection, name)).kind != WINGBEAT:
            raise BadInput("only wingbeat models can be put on trial")
        connection.execute("INSERT INTO trials VALUES (%s, %s)", [sensor_type, model.id])


def active_ids(connection: Connection, kind: str) -> dict[str, int]:
    """Model ids by sensor type."""
    query = "SELECT sensor_type, model_id FROM active_models WHERE kind = %s"
    return dict(connection.execute(query, [kind]).fetchall())


def file_of(connection: Connection, model_id: int) -> bytes:
    (row,) = connection.execute("SELECT file FROM models WHERE id = %s", [model_id], binary=True)
    data: bytes = row.file
    return data


def polled_lineup(database: Database) -> Polled[Lineup]:
    def load(last: Lineup | None) -> Lineup:
        held = last.models if last else {}
        with database.transaction() as connection:
            active = active_ids(connection, WINGBEAT)
            trial = dict(connection.execute("SELECT sensor_type, model_id FROM trials").fetchall())
            needed = {*active.values(), *trial.values()}
            files = {key: file_of(connection, key) for key in needed - held.keys()}
        try:
            return Lineup(active, trial, {key: held.get(key) or Model(files[key]) for key in needed})
        except BadInput as error:
            raise Unavailable(f"a model in use cannot be loaded: {error}") from error

    return Polled("models", load)


def polled_wing_model(database: Database) -> Polled[ActiveWingModel]:
    from trapnet.core.wings.model import WingModel

    def load(last: ActiveWingModel | None) -> ActiveWingModel:
        with database.transaction() as connection:
            if (model_id := active_ids(connection, WING).get(ANY_SENSOR)) is None:
                return ActiveWingModel()
            if last and last.id == model_id:
                return last
            (row,) = connection.execute("SELECT name FROM models WHERE id = %s", [model_id])
            data = file_of(connection, model_id)
        return ActiveWingModel(model_id, row.name, WingModel(data))

    return Polled("the wing model", load)


def _take_turn(connection: Connection) -> None:
    connection.execute("LOCK TABLE activations IN SHARE ROW EXCLUSIVE MODE")
