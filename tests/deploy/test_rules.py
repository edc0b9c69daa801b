import re
import subprocess
from pathlib import Path

from infra.tools import tool

ROOT = Path(__file__).parents[2]
RULES = (ROOT / "infra/prometheus/rules.yml").read_text()


def test_promtool_finds_that_the_rules_fire_when_they_should():
    done = subprocess.run(
        [tool("promtool"), "test", "rules", ROOT / "tests/deploy/rules_test.yml"], check=False
    )
    assert done.returncode == 0


def test_every_rule_is_tested_has_a_runbook_entry_and_reads_declared_metrics():
    alerts = re.findall(r"alert: (\w+)", RULES)
    assert re.findall(r"^## (Trapnet\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == alerts
    assert re.findall(r'alertname="(\w+)"', (ROOT / "tests/deploy/rules_test.yml").read_text()) == alerts
    catalogue = (ROOT / "services/trapnet/core/runtime/metrics.py").read_text()
    assert all(f'"{name.removesuffix("_total")}"' in catalogue for name in re.findall(r"trapnet_\w+", RULES))
