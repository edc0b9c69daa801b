"""The `TRAPNET_*` variables that only the alerts service reads."""

from typing import Literal

from pydantic import Field, SecretStr

from trapnet.core.runtime.settings import Variables


class AlertSettings(Variables):
    alert_interval_s: float = Field(default=30, ge=0.1, le=300)
    smtp_host: str = ""
    smtp_port: int = Field(default=587, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str = ""
    smtp_password: SecretStr = SecretStr("")
    smtp_from: str = "trapnet@localhost"
