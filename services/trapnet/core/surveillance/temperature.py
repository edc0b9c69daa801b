"""Air temperature at a trap. Wingbeats speed up with it, so a wrong one changes the answer."""

from trapnet.core.errors import BadInput

MIN_TEMPERATURE_C = -40.0
MAX_TEMPERATURE_C = 60.0


def checked_temperature(temperature_c: float | None) -> float | None:
    """`temperature_c`, if it can be an air temperature in Celsius."""
    if temperature_c is not None and not MIN_TEMPERATURE_C <= temperature_c <= MAX_TEMPERATURE_C:
        raise BadInput(
            f"the temperature {temperature_c:g} is outside {MIN_TEMPERATURE_C:g} to {MAX_TEMPERATURE_C:g} °C; "
            "give it in Celsius"
        )
    return temperature_c
