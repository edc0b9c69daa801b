"""Published wingbeat frequencies, which the starter model and the simulator share."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

REFERENCE_C = 18.0
_RISE_PER_C = 0.03

_Degrees = TypeVar("_Degrees", float, NDArray[np.float64])


class Bell(NamedTuple):
    """The normal distribution of one class's fundamental at 18 °C."""

    taxon: str
    sex: str
    mean_hz: float
    sd_hz: float


#: Table 1 of the lidar paper.
LIDAR_TABLE = (
    Bell("Aedes albopictus", "female", 456, 41),
    Bell("Aedes albopictus", "male", 681, 59),
    Bell("Aedes aegypti", "female", 425, 24),
    Bell("Aedes aegypti", "male", 628, 54),
    Bell("Culex", "female", 344, 20),
    Bell("Culex", "male", 541, 34),
)


def warming(temperature_c: _Degrees) -> _Degrees:
    """How many times faster wings beat at `temperature_c` than at 18 °C."""
    return 1 + _RISE_PER_C * (temperature_c - REFERENCE_C)
