"""The `TRAPNET_*` variables that only the dashboard reads."""

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from trapnet.core.errors import BadInput


class DashboardSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRAPNET_", env_ignore_empty=True)

    #: The query service.
    server: str = "127.0.0.1:7400"
    #: Default: the same as `server`.
    wing_image: str = ""
    #: Where traps send by HTTP, for the examples on the first page.
    gateway_url: str = ""
    #: Seals cookies. Default: random, so that a restart signs everyone out.
    dashboard_secret: SecretStr | None = Field(None, min_length=16)
    dashboard_session_hours: float = Field(7 * 24, gt=0)
    #: None by default, since each request for a tile tells its server where the traps are.
    map_tiles: str = Field("", pattern=r"^$|^https?://[\w.{}:-]+/\S*\{z\}\S*$")
    map_attribution: str = ""


def read_dashboard_settings(**overrides: str) -> DashboardSettings:
    try:
        return DashboardSettings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        cures = {"map_tiles": "give an address such as https://tiles.example.org/{z}/{x}/{y}.png"}
        faults = ((str(fault["loc"][0]), fault["msg"]) for fault in error.errors())
        raise BadInput(
            "; ".join(f"TRAPNET_{name.upper()}: {cures.get(name, cause)}" for name, cause in faults)
        ) from None
