"""A real kube-apiserver on loopback. It has no controllers and no nodes, so no pod runs."""

import json
import os
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx

from infra.ports import free_port
from infra.tools import tool
from tests.deploy.certificates import self_signed
from tests.platforms import eventually
from trapnet.core.runtime.tether import Tethered


@contextmanager
def api_server(folder):
    """Yields an HTTP client for it, and the environment in which helm reaches it."""
    certificate, key = self_signed(folder)
    token, port = secrets.token_hex(16), free_port()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    etcd, peer, server = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        f"https://127.0.0.1:{port}",
    )
    programs = {
        "etcd": {
            "data-dir": folder / "etcd",
            **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], etcd),
            **dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], peer),
            "initial-cluster": f"default={peer}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            **dict.fromkeys(["bind-address", "advertise-address"], "127.0.0.1"),
            "secure-port": port,
            "tls-cert-file": certificate,
            **dict.fromkeys(
                ["tls-private-key-file", "service-account-key-file", "service-account-signing-key-file"], key
            ),
            "service-account-issuer": server,
            "token-auth-file": folder / "tokens.csv",
            "service-cluster-ip-range": "10.0.0.0/24",
            "endpoint-reconciler-type": "none",
            "disable-admission-plugins": "ServiceAccount",
        },
    }
    config = {
        "clusters": [
            {"name": "test", "cluster": {"server": server, "certificate-authority": str(certificate)}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(json.dumps(config))
    (folder / "config").chmod(0o600)
    with ExitStack() as stack:
        for name, flags in programs.items():
            journal = stack.enter_context((folder / f"{name}.log").open("wb"))
            command = [tool(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            stack.callback(Tethered(command, stdout=journal, stderr=subprocess.STDOUT).kill)
        trusted = ssl.create_default_context(cafile=certificate)
        headers = {"Authorization": f"Bearer {token}"}
        client = stack.enter_context(
            httpx.Client(base_url=server, verify=trusted, headers=headers, trust_env=False, timeout=30)
        )

        def ready():
            with suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        eventually(ready)
        yield client, os.environ | {"KUBECONFIG": str(folder / "config"), "HELM_CACHE_HOME": str(folder)}
