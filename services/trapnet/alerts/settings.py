"""The `TRAPNET_*` variables that only the alerts service reads."""

from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from trapnet.core.errors import BadInput


class AlertSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRAPNET_", env_ignore_empty=True)

    alert_interval_s: float = Field(default=30, ge=0.1, le=300)
    smtp_host: str = ""
    smtp_port: int = Field(default=587, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str = ""
    smtp_password: SecretStr = SecretStr("")
    smtp_from: str = "trapnet@localhost"


def read_alert_settings() -> AlertSettings:
    try:
        return AlertSettings()
    except ValidationError as error:
        raise BadInput(
            "; ".join(f"TRAPNET_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
        ) from None
