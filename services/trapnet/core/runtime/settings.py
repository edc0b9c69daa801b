"""The `TRAPNET_*` variables that the services share."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from trapnet.core.errors import BadInput


class Variables(BaseSettings):
    """Fields that are read from `TRAPNET_*` variables. A field's description says how to mend a bad value."""

    model_config = SettingsConfigDict(env_prefix="TRAPNET_", env_ignore_empty=True)

    @classmethod
    def read(cls, **overrides: Any) -> Self:
        try:
            return cls(**overrides)
        except ValidationError as error:
            faults = {str(fault["loc"][0]): fault["msg"] for fault in error.errors()}
        cures = (
            f"TRAPNET_{name.upper()}: {cls.model_fields[name].description or faults[name]}" for name in faults
        )
        raise BadInput("; ".join(cures))


class Settings(Variables):
    host: str = "127.0.0.1"
    grpc_port: int = Field(7400, ge=0, le=65535)
    http_port: int = Field(7401, ge=0, le=65535)
    ops_port: int = Field(7409, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    #: PEM files. With them, gRPC and HTTP speak TLS only.
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None
    #: Calls a second for each key, on each replica.
    rate_limit: float = Field(1_000, ge=0.1)

    database_url: SecretStr = SecretStr("postgresql://127.0.0.1/trapnet")
    #: The first admin's key and the first time zone. Only `setup` reads them.
    admin_key: SecretStr | None = None
    time_zone: str = "UTC"

    kafka_servers: str = "127.0.0.1:9092"
    #: Default: on when a user name or a certificate is set.
    kafka_tls: bool | None = None
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_username: str = ""
    kafka_password: SecretStr = SecretStr("")
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    topic_prefix: str = Field("trapnet.", pattern=r"^[\w.-]{1,100}$")
    topic_partitions: int = Field(6, ge=1)
    #: Default: three, or as many brokers as there are.
    topic_replication: int | None = Field(None, ge=1)
    topic_retention_days: int = Field(14, ge=1)
    #: How long a dead consumer keeps its partitions.
    kafka_session_timeout_s: float = Field(10, ge=1, le=30)

    #: Bytes that the gateway holds while they wait to become durable.
    gateway_buffer_mb: int = Field(64, ge=1)
    #: Default: waveforms are kept for ever. Those of reviewed flights always are.
    waveform_retention_days: int | None = Field(None, ge=1)
    #: A stage stops when, within a minute, more items than this and most of its input are unreadable.
    dead_letter_limit: int = Field(1_000, ge=0)
