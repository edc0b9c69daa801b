"""The client's methods for surveillance figures. In each, `scope` are the fields of `Scope`."""

from collections.abc import Sequence
from typing import Any

from trapnet.v1 import surveillance_pb2 as pb
from trapnet.v1.detections_pb2 import DetectionFilter
from trapnet.v1.surveillance_pb2_grpc import SurveillanceServiceStub


class FigureCalls:
    surveillance_api: SurveillanceServiceStub

    def methods(self) -> pb.ListMethodsResponse:
        return self.surveillance_api.ListMethods(pb.ListMethodsRequest())

    def abundance(
        self,
        *,
        by: str = "week",
        calendar: str = "",
        per: str = "",
        anomaly: bool = False,
        corrected: bool = False,
        **scope: Any,
    ) -> Sequence[pb.Abundance]:
        request = pb.GetAbundanceRequest(
            scope=pb.Scope(**scope), by=by, calendar=calendar, per=per, anomaly=anomaly, corrected=corrected
        )
        return self.surveillance_api.GetAbundance(request).rows

    def sex_ratio(
        self, *, by: str = "week", calendar: str = "", per: str = "", **scope: Any
    ) -> Sequence[pb.SexRatio]:
        return self.surveillance_api.GetSexRatio(
            pb.GetSexRatioRequest(scope=pb.Scope(**scope), by=by, calendar=calendar, per=per)
        ).rows

    def activity(self, **scope: Any) -> pb.GetActivityResponse:
        return self.surveillance_api.GetActivity(pb.GetActivityRequest(scope=pb.Scope(**scope)))

    def presence(self, **scope: Any) -> pb.GetPresenceResponse:
        return self.surveillance_api.GetPresence(pb.GetPresenceRequest(scope=pb.Scope(**scope)))

    def add_treatment(self, zone: str, first_day: str, **fields: Any) -> pb.Treatment:
        """`fields` are `last_day`, `product` and `note`."""
        request = pb.CreateTreatmentRequest(treatment=pb.Treatment(zone=zone, first_day=first_day, **fields))
        return self.surveillance_api.CreateTreatment(request).treatment

    def treatments(self) -> Sequence[pb.Treatment]:
        return self.surveillance_api.ListTreatments(pb.ListTreatmentsRequest()).treatments

    def treatment_effect(
        self, treatment_id: int, *, days: int = 0, **scope: Any
    ) -> pb.GetTreatmentEffectResponse:
        """The scope's zones are the controls."""
        return self.surveillance_api.GetTreatmentEffect(
            pb.GetTreatmentEffectRequest(id=treatment_id, days=days, scope=pb.Scope(**scope))
        )

    def review_queue(self, *, reason: str = "", size: int = 0, **wanted: Any) -> pb.ListReviewQueueResponse:
        """`wanted` are the fields of `DetectionFilter`."""
        return self.surveillance_api.ListReviewQueue(
            pb.ListReviewQueueRequest(reason=reason, size=size, filter=DetectionFilter(**wanted))
        )
