"""A simulated city: seasons of flights, a classifier that errs, an outage, a treatment and an invasion."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DAY_S = 86_400
ZONES = ("Harbour", "Old Town", "Marsh", "River Park", "Station", "Allotments")
TREATED_ZONE, INVADED_ZONE, RISING_ZONE = "Marsh", "Harbour", "River Park"
INVADER = "Aedes aegypti"

#: Taxon, sex, share of the flights, and the hours at which they peak.
KINDS = (
    ("Culex pipiens", "female", 0.44, (22.0, 4.0)),
    ("Culex pipiens", "male", 0.14, (21.0, 5.0)),
    ("Aedes albopictus", "female", 0.17, (18.5, 7.5)),
    ("Aedes albopictus", "male", 0.10, (18.0, 8.0)),
    ("other insect", "", 0.15, (14.0, 20.0)),
    (INVADER, "female", 0.0, (17.5, 8.0)),
)
#: What the simulated classifier can say: each kind, or that it cannot tell the genus.
LABELS = (*((taxon, sex) for taxon, sex, *_ in KINDS), ("mosquito", "female"))
_CONFUSION = np.array(
    [
        [0.86, 0.00, 0.06, 0.00, 0.01, 0.00, 0.07],
        [0.00, 0.92, 0.00, 0.07, 0.01, 0.00, 0.00],
        [0.07, 0.00, 0.84, 0.00, 0.01, 0.00, 0.08],
        [0.00, 0.08, 0.00, 0.91, 0.01, 0.00, 0.00],
        [0.02, 0.00, 0.01, 0.00, 0.97, 0.00, 0.00],
        [0.02, 0.00, 0.10, 0.00, 0.00, 0.80, 0.08],
    ]
)
_ZONE_DEGREES = 0.03


class Flights(NamedTuple):
    #: Seconds after the local midnight that begins the first day asked for, in order.
    offset_s: NDArray[np.float64]
    trap: NDArray[np.intp]
    #: Indices into LABELS.
    truth: NDArray[np.intp]
    called: NDArray[np.intp]


@dataclass
class City:
    """Its season is near its height on `today`, whatever the date, so that there is something to see."""

    rng: np.random.Generator
    today: date
    traps: int = 18
    days: int = 5 * 365 + 120
    #: Flights per trap and day, over the whole year.
    daily_flights: float = 4.0

    def __post_init__(self) -> None:
        self.first_day = self.today - timedelta(self.days - 1)
        self.treated_on = self.today - timedelta(24)
        self.zone = np.arange(self.traps) % len(ZONES)
        self.names = [
            f"{ZONES[zone].lower().replace(' ', '-')}-{index // len(ZONES) + 1}"
            for index, zone in enumerate(self.zone)
        ]
        origin = (-34.95, 138.55) if self.today.month in (11, 12, 1, 2, 3, 4) else (43.58, 3.82)
        self._corners = np.array([origin + _ZONE_DEGREES * np.array(divmod(zone, 3)) for zone in range(6)])
        inside = self.rng.uniform(0.12, 0.88, (self.traps, 2)) * _ZONE_DEGREES
        #: Latitude and longitude.
        self.positions = (self._corners[self.zone] + inside).round(5)

        ago = np.arange(self.days)[::-1, None]
        #: By day and trap. One zone lost power for nine days, and the last trap fell silent three days ago.
        self.alive = ~((self.zone == ZONES.index("Station")) & (ago >= 50) & (ago < 59))
        self.alive[-3:, -1] = False
        season = np.exp(1.5 * np.cos(2 * np.pi * (ago + 10) / 365.25)) / np.i0(1.5)
        years = self.rng.lognormal(0, 0.15, self.days // 365 + 2)[(ago + 180) // 365]
        places = self.rng.gamma(8, 1 / 8, self.traps)
        rate = season * years * places / (years.mean() * places.mean())
        rate = rate * np.where((self.zone == ZONES.index(TREATED_ZONE)) & (ago < 24), 0.3, 1)
        rate = rate * np.where((self.zone == ZONES.index(RISING_ZONE)) & (ago < 8), 3.5, 1)
        self._rate = rate * self.alive * self.daily_flights / (rate * self.alive).mean()
        self._invasion = (self.zone == ZONES.index(INVADED_ZONE)) * (1 - ago / 40).clip(0) * 0.12

    def zones(self) -> dict[str, Any]:
        """As GeoJSON."""
        ring = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * _ZONE_DEGREES
        features = [
            {
                "type": "Feature",
                "properties": {"name": name},
                "geometry": {"type": "Polygon", "coordinates": [(corner[::-1] + ring).round(5).tolist()]},
            }
            for name, corner in zip(ZONES, self._corners, strict=True)
        ]
        return {"type": "FeatureCollection", "features": features}

    def flights(self, start: int, stop: int) -> Flights:
        """The flights of these days, numbered from the first."""
        rate = self._rate[start:stop]
        shares = np.tile([share for _, _, share, _ in KINDS], (*rate.shape, 1))
        shares[..., -1] = self._invasion[start:stop]
        counts = self.rng.poisson((rate * self.rng.gamma(4, 1 / 4, rate.shape))[..., None] * shares)
        day, trap, truth = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
        peaks = np.array([peaks for *_, peaks in KINDS])[
            truth, (self.rng.random(len(day)) < 0.35).astype(int)
        ]
        offset_s = day * DAY_S + self.rng.normal(peaks, 1.6) % 24 * 3_600
        called = (self.rng.random((len(day), 1)) > _CONFUSION.cumsum(axis=1)[truth, :-1]).sum(axis=1)
        order = np.argsort(offset_s)
        return Flights(offset_s[order], trap[order], truth[order], called[order])
