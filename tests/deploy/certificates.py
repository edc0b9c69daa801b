"""A throwaway self-signed certificate for loopback."""

import subprocess


def self_signed(folder, names="IP:127.0.0.1,DNS:localhost"):
    """The paths of the certificate, which is its own authority, and of its key."""
    folder.mkdir(parents=True, exist_ok=True)
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "2",
        "-subj",
        "/CN=trapnet test",
    ]
    command += ["-addext", f"subjectAltName={names}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
