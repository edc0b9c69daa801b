"""TLS for the servers and for Kafka. A renewed certificate is picked up with no restart."""

import asyncio
import ssl
from contextlib import suppress
from pathlib import Path

import grpc

from trapnet.core.errors import BadInput
from trapnet.core.runtime.settings import Settings

_RENEW_EVERY_S = 30


def server_context(settings: Settings) -> ssl.SSLContext | None:
    """None when no certificate is set."""
    if settings.tls_cert_file is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _load_pair(context, settings.tls_cert_file, settings.tls_key_file, "TRAPNET_TLS")
    return context


async def keep_renewed(context: ssl.SSLContext | None, settings: Settings) -> None:
    while context and settings.tls_cert_file:
        await asyncio.sleep(_RENEW_EVERY_S)
        # Tried on a context of its own first, since the two files are not replaced at the same instant.
        with suppress(BadInput):
            server_context(settings)
            _load_pair(context, settings.tls_cert_file, settings.tls_key_file, "TRAPNET_TLS")


def grpc_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if server_context(settings) is None:
        return None

    def read() -> grpc.ServerCertificateConfiguration:
        assert settings.tls_cert_file
        pair = (
            (settings.tls_key_file or settings.tls_cert_file).read_bytes(),
            settings.tls_cert_file.read_bytes(),
        )
        return grpc.ssl_server_certificate_configuration([pair])

    return grpc.dynamic_ssl_server_credentials(read(), read)


def kafka_context(settings: Settings) -> ssl.SSLContext | None:
    """A password or a certificate turns TLS on, unless TRAPNET_KAFKA_TLS turns it off."""
    implied = bool(settings.kafka_username or settings.kafka_ca_file or settings.kafka_cert_file)
    if not (implied if settings.kafka_tls is None else settings.kafka_tls):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
    except OSError as error:
        raise BadInput(f"TRAPNET_KAFKA_CA_FILE is not a PEM certificate that can be read ({error})") from None
    if settings.kafka_cert_file:
        _load_pair(context, settings.kafka_cert_file, settings.kafka_key_file, "TRAPNET_KAFKA")
    return context


def _load_pair(context: ssl.SSLContext, certificate: Path, key: Path | None, prefix: str) -> None:
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput(
            f"{prefix}_CERT_FILE and {prefix}_KEY_FILE are not a readable PEM pair ({error})"
        ) from None
