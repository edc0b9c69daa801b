import json
import subprocess
import time
from pathlib import Path

import pytest

from infra.tools import tool
from tests.deploy.cluster import api_server
from tests.deploy.containers import pass_a_frame, pods, run_once
from tests.platforms import eventually, scratch_database, unique
from trapnet.cli.serve import SERVICES
from trapnet.core.runtime.keys import new_secret

CHART = Path(__file__).parents[2] / "charts/trapnet"
EXAMPLE = ["--values", CHART / "examples/values.yaml"]
EVERYTHING = {
    "tls": {"secretName": "pods-tls"},
    "ingress": {
        "enabled": True,
        "host": "trapnet.example",
        "grpcHost": "api.trapnet.example",
        "tlsSecretName": "tls",
    },
    "networkPolicy": {"egress": [{"ports": [{"port": 5432}]}]},
    "autoscaling": {"enabled": True},
    "monitoring": {"serviceMonitor": True, "prometheusRule": True, "labels": {"release": "metrics"}},
    "settings": {"TRAPNET_WAVEFORM_RETENTION_DAYS": 365},
    "services": {"alerts": {"env": [{"name": "TZ", "value": "UTC"}]}},
}
# The operators' own schemas are not to be had here, so these take any fields.
OPERATOR_KINDS = {
    "keda.sh/v1alpha1": ["ScaledObject", "TriggerAuthentication"],
    "monitoring.coreos.com/v1": ["ServiceMonitor", "PrometheusRule"],
}
JOB = "/apis/batch/v1/namespaces/city/jobs/trapnet-setup"


def define(api, api_version, kind):
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": f"{kind.lower()}s.{group}"}, "spec": spec}
    api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition).raise_for_status()


def command_of(workload, secrets):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    environment = {}
    for variable in container["env"]:
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        environment[variable["name"]] = (
            secrets[source["name"], source["key"]] if source else variable["value"]
        )
    return container["args"], environment


def release(api, environment, values, run_job):
    """Install or upgrade, standing in for the Job controller. Returns what helm said."""
    command = [
        tool("helm"),
        "upgrade",
        "--install",
        "trapnet",
        CHART,
        "--namespace",
        "city",
        *EXAMPLE,
        "--values",
        "-",
    ]
    helm = subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    with helm:
        helm.stdin.write(json.dumps(values).encode())
        helm.stdin.close()
        eventually(lambda: helm.poll() is not None or api.get(JOB).is_success)
        if helm.poll() is None:
            try:
                run_job(api.get(JOB).json())
            finally:
                now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
                status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
                merge = {"Content-Type": "application/merge-patch+json"}
                api.patch(f"{JOB}/status", json={"status": status}, headers=merge).raise_for_status()
        said = helm.stdout.read().decode()
    assert helm.returncode == 0, said
    return said


def test_the_chart_installs_runs_and_upgrades_with_no_warning(tmp_path, kafka_servers, database_server):
    kafka = {
        "servers": kafka_servers,
        "topicPrefix": unique("chart") + ".",
        "replication": 1,
        "partitions": 2,
    }
    values = {"kafka": kafka | {"tls": {"enabled": False, "caSecretName": ""}, "sasl": {"username": ""}}}
    with api_server(tmp_path / "cluster") as (api, environment), scratch_database(database_server) as url:
        secrets = {("trapnet", name): new_secret() for name in ("admin-key", "dashboard-secret")}
        secrets["trapnet-db-app", "uri"] = url
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        api.post(
            "/api/v1/namespaces", json={"metadata": {"name": "city", "labels": labels}}
        ).raise_for_status()
        for api_version, kinds in OPERATOR_KINDS.items():
            for kind in kinds:
                define(api, api_version, kind)

        said = release(api, environment, values, lambda job: run_once(*command_of(job, secrets)))
        deployments = api.get("/apis/apps/v1/namespaces/city/deployments").json()["items"]
        with pods(
            {each["metadata"]["name"]: command_of(each, secrets) for each in deployments}, tmp_path
        ) as running:
            assert running.keys() == set(SERVICES)
            pass_a_frame(running, secrets["trapnet", "admin-key"])
        said += release(api, environment, EVERYTHING, lambda _job: None)
        assert "REVISION: 2" in said
        assert "warning" not in said.lower()
        assert len(api.get("/apis/keda.sh/v1alpha1/namespaces/city/scaledobjects").json()["items"]) == 3

        # The same server does object to a pod that breaks the rules.
        del deployments[0]["spec"]["template"]["spec"]["securityContext"]
        careless = {"metadata": {"name": "careless"}, "spec": deployments[0]["spec"]}
        assert (
            "PodSecurity"
            in api.post("/apis/apps/v1/namespaces/city/deployments", json=careless).headers["warning"]
        )


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        ("kafka.servers=", "set kafka.servers"),
        ("kafka.sasl.secretName=", "needs kafka.sasl.secretName"),
        ("ingress.enabled=true,ingress.host=a,ingress.grpcHost=b", "ingress.tlsSecretName"),
        ("autoscaling.enabled=true,autoscaling.maxReplicas=9", "kafka.partitions"),
        ("services.gatway.replicas=2", "gatway"),
    ],
)
def test_a_bad_combination_fails_to_render_and_says_how_to_mend_it(change, cure):
    done = subprocess.run(
        [tool("helm"), "template", CHART, *EXAMPLE, "--set", change], capture_output=True, text=True
    )
    assert done.returncode
    assert cure in done.stderr
