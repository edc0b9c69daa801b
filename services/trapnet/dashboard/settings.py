"""The `TRAPNET_*` variables that only the dashboard reads."""

from pydantic import Field, SecretStr

from trapnet.core.runtime.settings import Variables


class DashboardSettings(Variables):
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
    map_tiles: str = Field(
        "",
        pattern=r"^$|^https?://[\w.{}:-]+/\S*\{z\}\S*$",
        description="give an address such as https://tiles.example.org/{z}/{x}/{y}.png",
    )
    map_attribution: str = ""
