"""Zones' shapes, and positions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from trapnet.core.errors import BadInput

MAX_ZONES = 10_000
#: Blurred positions are good to about a kilometre: traps get vandalised, and many stand in private gardens.
BLURRED_DECIMALS = 2
BLURRED_UNCERTAINTY_M = 800

_NAME_PROPERTIES = ("name", "zone", "zone_name", "nom", "nombre", "nome", "label", "id")


def blurred(degrees: float) -> float:
    """Rounding, unlike noise, gives the same answer each time, so asking again reveals no more."""
    return round(degrees, BLURRED_DECIMALS)


def check_position(latitude: float | None, longitude: float | None) -> None:
    if latitude is None or longitude is None:
        if latitude != longitude:
            raise BadInput("a position needs both a latitude and a longitude")
    elif not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise BadInput("latitude runs from -90 to 90 and longitude from -180 to 180; are they swapped?")


def read_zones(data: bytes, name_property: str) -> dict[str, str]:
    """Each zone's geometry as GeoJSON, by name. Features that share a name are joined."""
    import shapely

    try:
        document = json.loads(data)
        features = document.get("features", [document])
        properties = [
            {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
            for feature in features
        ]
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise BadInput("the file is not GeoJSON; export the zones as a GeoJSON FeatureCollection") from None
    if not 0 < len(features) <= MAX_ZONES:
        raise BadInput(f"the file must hold from 1 to {MAX_ZONES:,} features")
    choices = [name_property.lower()] if name_property else _NAME_PROPERTIES
    key = next((key for key in choices if all(each.get(key) not in (None, "") for each in properties)), None)
    if key is None:
        offered = ", ".join(list(properties[0])[:20]) or "none"
        raise BadInput(
            f"not every feature has a name; say which property holds it (the first has: {offered})"
        )
    names: dict[str, str] = {}
    parts: dict[str, list[Any]] = {}
    for feature, own in zip(features, properties, strict=True):
        name = str(own[key]).strip()
        parts.setdefault(names.setdefault(name.casefold(), name), []).append(_area(name[:100], feature))
    return {name: shapely.to_geojson(shapely.union_all(shapes)) for name, shapes in parts.items()}


def locate(positions: Sequence[tuple[float, float]], geometries: Mapping[int, str]) -> list[int | None]:
    """The zone of each latitude and longitude. Where zones overlap, the smallest has it."""
    found: list[int | None] = [None] * len(positions)
    if positions and geometries:
        import shapely

        ids, shapes = list(geometries), shapely.from_geojson(list(geometries.values()))
        points = shapely.points([position[::-1] for position in positions])
        pairs = shapely.STRtree(shapes).query(points, "intersects").T.tolist()
        for point, zone in sorted(pairs, key=lambda pair: (-shapes[pair[1]].area, ids[pair[1]])):
            found[point] = ids[zone]
    return found


def _area(name: str, feature: dict[str, Any]) -> Any:
    import shapely

    try:
        shape = shapely.from_geojson(json.dumps(feature.get("geometry")))
    except shapely.errors.ShapelyError:
        raise BadInput(f"the zone {name!r} has no geometry that can be read") from None
    if not shape.area:
        raise BadInput(f"the zone {name!r} is a {shape.geom_type} with no area; a zone must be a polygon")
    west, south, east, north = shape.bounds
    if max(-west, east) > 180 or max(-south, north) > 90:
        raise BadInput(f"the zone {name!r} is not in degrees of longitude and latitude; export it as WGS 84")
    return shapely.make_valid(shapely.force_2d(shape), method="structure")
