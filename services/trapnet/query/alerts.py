"""`AlertService`."""

from dataclasses import dataclass

from trapnet.core.runtime.keys import ADMINS, ENTOMOLOGISTS, VIEWERS, Caller
from trapnet.core.runtime.rpc import open_to
from trapnet.core.store import alerts
from trapnet.core.store.database import Database
from trapnet.core.store.messages import as_message, id_after, next_token, page_size
from trapnet.v1 import alerts_pb2 as pb


@dataclass
class Alerts:
    database: Database

    @open_to(VIEWERS)
    def list_alerts(self, request: pb.ListAlertsRequest, _caller: Caller) -> pb.ListAlertsResponse:
        size = page_size(request.page_size)
        rows = self.database.call(alerts.page, request, id_after(request.page_token), size)
        token = next_token(rows, size, lambda row: row.id)
        return pb.ListAlertsResponse(
            alerts=[as_message(pb.Alert, row) for row in rows], next_page_token=token
        )

    @open_to(ENTOMOLOGISTS)
    def update_alert(self, request: pb.UpdateAlertRequest, caller: Caller) -> pb.UpdateAlertResponse:
        row = self.database.call(alerts.set_state, request.id, request.state, caller.name)
        return pb.UpdateAlertResponse(alert=as_message(pb.Alert, row))

    @open_to(VIEWERS)
    def list_alert_rules(
        self, _request: pb.ListAlertRulesRequest, caller: Caller
    ) -> pb.ListAlertRulesResponse:
        rows = self.database.call(alerts.rules)
        if caller.role not in ADMINS:
            rows = [row._replace(emails=[], webhook_url="") for row in rows]
        return pb.ListAlertRulesResponse(rules=[as_message(pb.AlertRule, row) for row in rows])

    @open_to(ADMINS)
    def update_alert_rule(
        self, request: pb.UpdateAlertRuleRequest, _caller: Caller
    ) -> pb.UpdateAlertRuleResponse:
        row, secret = self.database.call(alerts.put_rule, request.rule)
        return pb.UpdateAlertRuleResponse(rule=as_message(pb.AlertRule, row), webhook_secret=secret)

    @open_to(ADMINS)
    def delete_alert_rule(
        self, request: pb.DeleteAlertRuleRequest, _caller: Caller
    ) -> pb.DeleteAlertRuleResponse:
        self.database.call(alerts.delete_rule, request.name)
        return pb.DeleteAlertRuleResponse()
