"""The map of zones and sites. It needs no tiles."""

import bisect
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nicegui import ui
from nicegui.elements import leaflet

from trapnet.dashboard.figures import describe, value_of
from trapnet.dashboard.visit import Visit, address
from trapnet.dashboard.week import Week
from trapnet.dashboard.wording import amount, counted, day, number
from trapnet.v1.places_pb2 import Site, Zone
from trapnet.v1.registry_pb2 import Trap
from trapnet.v1.surveillance_pb2 import Presence

Key = list[tuple[str, str, str]]

#: It darkens steadily, so its order survives colour blindness and grey print.
_RAMP = ("#fde9a9", "#fbbf5e", "#ec7f3b", "#c03f3c", "#6e1a4b")
_ROUND_NUMBERS = [step * 10.0**power for power in range(-3, 7) for step in (1, 2, 5)]
_PRESENCE = {"found": "#d55e00", "not found": "#56b4e9", "not sampled": ""}


class SiteMap(ui.element, component="static/site_map.js"):
    def __init__(self, visit: Visit, zones: Sequence[Zone]) -> None:
        super().__init__()
        self.add_resource(Path(leaflet.__file__).parent / "dist")
        self._zones = [zone for zone in zones if zone.geometry_json]
        self.props.update(
            tiles=visit.settings.map_tiles,
            attribution=visit.settings.map_attribution,
            # As text, NiceGUI and Vue need not watch every corner of every shape for changes.
            shapes=f"[{','.join(zone.geometry_json for zone in self._zones)}]",
            marks='{"zones": [], "sites": []}',
        )

    def show_abundance(self, week: Week, sites: Sequence[Site], traps: Sequence[Trap]) -> Key:
        """Returns the legend."""
        subject = week.subject
        # The scale comes from the whole year, so that a colour means the same in each week.
        peak = max(filter(None, map(value_of, week.city)), default=1)
        top = min(max(bisect.bisect(_ROUND_NUMBERS, peak), 3), len(_ROUND_NUMBERS) - 1)
        edges = _ROUND_NUMBERS[top - 3 : top + 1]

        def colour(value: float | None) -> str:
            return "" if value is None else _RAMP[bisect.bisect(edges, value)] if value else "#ffffff"

        zones = []
        for zone in self._zones:
            row = week.zones.get(zone.name, [None])[-1]
            label = "no value" if (value := value_of(row)) is None else number(value)
            zones.append(
                {"name": zone.name, "colour": colour(value), "label": label, "tip": describe(row, subject)}
            )
        standing = defaultdict(list)
        for trap in traps:
            if trap.health != "not deployed" and trap.simulated == subject.method.simulated:
                standing[trap.site].append(trap)
        by_sensor, is_now = subject.method.name in ("sensor", "counter"), week.end >= week.visit.today
        points = []
        for site in sites:
            row, here = week.sites.get(site.name), standing[site.name]
            if site.HasField("latitude") and (row or bool(here) == by_sensor):
                silent = by_sensor and is_now and bool(here) and all(trap.health == "silent" for trap in here)
                tip = (
                    describe(row, subject)
                    + "\nSilent now" * silent
                    + "\nThe position is blurred" * site.blurred
                )
                points.append(
                    {
                        "name": site.name,
                        "at": [site.latitude, site.longitude],
                        "colour": "" if silent else colour(value_of(row)),
                        "value": value_of(row) or 0,
                        "tip": tip,
                        "links": [[trap.name, address("/trap", name=trap.name)] for trap in here],
                    }
                )
        self._mark(zones, sorted(points, key=lambda point: point["value"]))
        spans = [
            f"< {edges[0]:g}",
            *(f"{low:g}–{edges[at + 1]:g}" for at, low in enumerate(edges[:-1])),
            f"{edges[-1]:g}+",
        ]
        return [
            ("Silent or no value", "cross", ""),
            ("Zero", "dot", "#ffffff"),
            *((span, "dot", shade) for span, shade in zip(spans, _RAMP, strict=True)),
        ]

    def show_presence(self, presence: Mapping[str, Presence]) -> Key:
        zones = []
        for zone in self._zones:
            found = presence.get(zone.name, Presence(state="not sampled"))
            lines = [f"{found.state.capitalize()}, in {counted(found.trap_nights, 'trap-night')}"]
            if found.first_record:
                lines.append(f"First found on {day(found.first_record)}")
            if found.machine_calls:
                lines.append(f"Machine calls that await review: {amount(found.machine_calls)}")
            label = found.state + f", {amount(found.machine_calls)} to review" * bool(found.machine_calls)
            zones.append(
                {"name": zone.name, "colour": _PRESENCE[found.state], "label": label, "tip": "\n".join(lines)}
            )
        self._mark(zones, [])
        return [
            ("Found by a person", "dot", _PRESENCE["found"]),
            ("Sampled, not found", "dot", _PRESENCE["not found"]),
            ("Not sampled", "blank", ""),
        ]

    def _mark(self, zones: Sequence[Any], sites: Sequence[Any]) -> None:
        self.props["marks"] = json.dumps({"zones": zones, "sites": sites})
