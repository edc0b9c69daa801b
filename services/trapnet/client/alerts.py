"""The client's methods for alerts and their rules."""

from collections.abc import Iterator, Sequence
from typing import Any

from trapnet.client.paging import pages
from trapnet.v1 import alerts_pb2 as pb
from trapnet.v1.alerts_pb2_grpc import AlertServiceStub


class AlertCalls:
    alert_api: AlertServiceStub

    def alerts(self, *, states: Sequence[str] = (), trap: str = "") -> Iterator[pb.Alert]:
        """Newest first."""
        for page in pages(self.alert_api.ListAlerts, pb.ListAlertsRequest(states=states, trap=trap)):
            yield from page.alerts

    def set_alert(self, alert_id: int, state: str) -> pb.Alert:
        """`state` is `acknowledged` or `resolved`."""
        return self.alert_api.UpdateAlert(pb.UpdateAlertRequest(id=alert_id, state=state)).alert

    def alert_rules(self) -> Sequence[pb.AlertRule]:
        return self.alert_api.ListAlertRules(pb.ListAlertRulesRequest()).rules

    def set_alert_rule(self, name: str, kind: str, **fields: Any) -> pb.UpdateAlertRuleResponse:
        """`fields` are the other fields of `AlertRule`. A new webhook's secret cannot be had again."""
        return self.alert_api.UpdateAlertRule(
            pb.UpdateAlertRuleRequest(rule=pb.AlertRule(name=name, kind=kind, **fields))
        )

    def delete_alert_rule(self, name: str) -> None:
        self.alert_api.DeleteAlertRule(pb.DeleteAlertRuleRequest(name=name))
