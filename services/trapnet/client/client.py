"""The client's methods for everyday work. The generated stubs beside them reach every other call."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from trapnet.client.alerts import AlertCalls
from trapnet.client.channel import KeyedChannel
from trapnet.client.figures import FigureCalls
from trapnet.client.paging import REQUEST_BYTES, chunks, pages
from trapnet.client.places import PlaceCalls
from trapnet.client.records import RecordCalls
from trapnet.core.errors import Unavailable
from trapnet.core.runtime.data_folder import DataFolder
from trapnet.core.runtime.status import MAX_MESSAGE_BYTES
from trapnet.v1 import detections_pb2, ingest_pb2, models_pb2, registry_pb2, wings_pb2
from trapnet.v1.alerts_pb2_grpc import AlertServiceStub
from trapnet.v1.collections_pb2_grpc import CollectionServiceStub
from trapnet.v1.detections_pb2_grpc import DetectionServiceStub
from trapnet.v1.ingest_pb2_grpc import IngestServiceStub
from trapnet.v1.models_pb2_grpc import ModelServiceStub
from trapnet.v1.places_pb2_grpc import PlaceServiceStub
from trapnet.v1.registry_pb2_grpc import RegistryServiceStub
from trapnet.v1.surveillance_pb2_grpc import SurveillanceServiceStub
from trapnet.v1.wings_pb2_grpc import WingImageServiceStub, WingServiceStub

T = TypeVar("T")

_REQUEST_ITEMS = 2_000
_REQUESTS_AT_ONCE = 4


class Client(PlaceCalls, FigureCalls, RecordCalls, AlertCalls):
    """One server and one key. A failed call raises an error from `trapnet.core.errors`.

    >>> with Client("127.0.0.1:7400", key) as client:  # doctest: +SKIP
    ...     for detection in client.detections(taxa=["Aedes"], since="2026-06-01"):
    ...         print(detection.trap, detection.sex)
    """

    def __init__(self, server: str, key: str, *, retry_s: float = 60) -> None:
        """`retry_s` is how long uploads and live streams outlast an outage."""
        channel: Any = KeyedChannel(server, key.strip())
        self._channel, self._retry_s = channel, retry_s
        self.ingest_api: IngestServiceStub = IngestServiceStub(channel)
        self.registry_api: RegistryServiceStub = RegistryServiceStub(channel)
        self.detection_api: DetectionServiceStub = DetectionServiceStub(channel)
        self.model_api: ModelServiceStub = ModelServiceStub(channel)
        self.wing_image_api: WingImageServiceStub = WingImageServiceStub(channel)
        self.wing_api: WingServiceStub = WingServiceStub(channel)
        self.place_api = PlaceServiceStub(channel)
        self.collection_api = CollectionServiceStub(channel)
        self.surveillance_api = SurveillanceServiceStub(channel)
        self.alert_api = AlertServiceStub(channel)
        #: The caveats of the models whose answers this client has been given, by name.
        self.model_notes: dict[str, str] = {}

    @classmethod
    def local(cls, data: Path | str | None = None, *, key: str | None = None) -> Self:
        """The standalone instance on a data folder (default: the user's), as its admin unless given a key."""
        folder = DataFolder.at(data)
        return cls(folder.address(), key or folder.admin_key())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def upload(self, items: Iterable[ingest_pb2.Item], *, trap: str = "") -> Iterator[ingest_pb2.ItemResult]:
        """Send items as the results are read, in batches, and again after an outage. One result for each."""

        def send(batch: Sequence[ingest_pb2.Item]) -> Sequence[ingest_pb2.ItemResult]:
            request = ingest_pb2.UploadRequest(trap=trap, items=batch)
            if len(batch) == 1 and request.ByteSize() > MAX_MESSAGE_BYTES:
                return [
                    ingest_pb2.ItemResult(
                        error=f"the item is over {MAX_MESSAGE_BYTES >> 20} MiB; send it in parts"
                    )
                ]
            return self.retrying(lambda: self.ingest_api.Upload(request).results)

        for results in _overlapped(send, _batches(items)):
            yield from results

    def programme(self) -> registry_pb2.Programme:
        return self.registry_api.GetProgramme(registry_pb2.GetProgrammeRequest()).programme

    def add_trap(self, name: str, latitude: float, longitude: float, **fields: Any) -> registry_pb2.Trap:
        """`fields` are the other fields of `Trap`."""
        trap = registry_pb2.Trap(name=name, latitude=latitude, longitude=longitude, **fields)
        return self.registry_api.CreateTrap(registry_pb2.CreateTrapRequest(trap=trap)).trap

    def traps(self) -> Iterator[registry_pb2.Trap]:
        for page in pages(self.registry_api.ListTraps, registry_pb2.ListTrapsRequest()):
            yield from page.traps

    def add_key(self, *, name: str = "", role: str = "", trap: str = "") -> registry_pb2.CreateKeyResponse:
        """A key for a trap, or for a named person in a role. Its `secret` cannot be had again."""
        key = registry_pb2.Key(name=name, role=role, trap=trap)
        return self.registry_api.CreateKey(registry_pb2.CreateKeyRequest(key=key))

    def keys(self) -> Iterator[registry_pb2.Key]:
        for page in pages(self.registry_api.ListKeys, registry_pb2.ListKeysRequest()):
            yield from page.keys

    def detections(self, *, newest_first: bool = False, **wanted: Any) -> Iterator[detections_pb2.Detection]:
        """Every detection that matches. `wanted` are the fields of `DetectionFilter`."""
        request = detections_pb2.ListDetectionsRequest(
            filter=detections_pb2.DetectionFilter(**wanted), newest_first=newest_first
        )
        for page in pages(self.detection_api.ListDetections, request):
            self.model_notes.update(page.model_notes)
            yield from page.detections

    def follow(self, **wanted: Any) -> Iterator[detections_pb2.Detection]:
        """Each matching detection stored after this call returns, once, across reconnections too."""
        request = detections_pb2.WatchDetectionsRequest(filter=detections_pb2.DetectionFilter(**wanted))

        def connect() -> tuple[
            detections_pb2.WatchDetectionsResponse, Iterator[detections_pb2.WatchDetectionsResponse]
        ]:
            stream = self.detection_api.WatchDetections(request)
            if (first := next(stream, None)) is None:
                raise Unavailable("the server is stopping")
            return first, stream

        def each(
            response: detections_pb2.WatchDetectionsResponse,
            stream: Iterator[detections_pb2.WatchDetectionsResponse],
        ) -> Iterator[detections_pb2.Detection]:
            # What has been given since the last token, which a new connection would send again.
            given: set[str] = set()
            while True:
                self.model_notes.update(response.model_notes)
                yield from (found for found in response.detections if found.id not in given)
                given.update(found.id for found in response.detections)
                if response.resume_token:
                    request.resume_token = response.resume_token
                    given.clear()
                try:
                    response = next(stream)
                except (Unavailable, StopIteration):
                    response, stream = self.retrying(connect)

        return each(*connect())

    def counts(
        self, *, by: str = "day", per_trap: bool = False, **wanted: Any
    ) -> Sequence[detections_pb2.Count]:
        chosen = detections_pb2.DetectionFilter(**wanted)
        request = detections_pb2.CountDetectionsRequest(filter=chosen, by=by, per_trap=per_trap)
        return self.detection_api.CountDetections(request).counts

    def review(
        self,
        ids: Iterable[str],
        verdict: str,
        *,
        taxon: str = "",
        sex: str = "",
        note: str = "",
        sampled: bool = False,
    ) -> int:
        """`sampled` is for flights of the review queue's random sample."""
        request = detections_pb2.ReviewDetectionsRequest(
            ids=ids, verdict=verdict, taxon=taxon, sex=sex, note=note, sampled=sampled
        )
        return self.detection_api.ReviewDetections(request).reviewed

    def register_model(self, data: bytes, *, name: str = "") -> models_pb2.Model:
        pieces = (models_pb2.RegisterModelRequest(name=name, chunk=chunk) for chunk in chunks(data))
        return self.model_api.RegisterModel(pieces).model

    def models(self) -> Iterator[models_pb2.Model]:
        for page in pages(self.model_api.ListModels, models_pb2.ListModelsRequest()):
            yield from page.models

    def upload_wings(self, uploads: Iterable[wings_pb2.WingUpload]) -> Iterator[wings_pb2.WingResult]:
        """Send photos as the results are read, and again after an outage. One result for each."""

        def send(upload: wings_pb2.WingUpload) -> wings_pb2.WingResult:
            data, head = upload.photo, wings_pb2.WingUpload()
            head.CopyFrom(upload)
            head.ClearField("photo")
            pieces = [wings_pb2.UploadWingsRequest(upload=head, more=True)]
            pieces += (
                wings_pb2.UploadWingsRequest(upload=wings_pb2.WingUpload(photo=chunk), more=True)
                for chunk in chunks(data)
            )
            pieces[-1].more = False
            (response,) = self.retrying(lambda: list(self.wing_image_api.UploadWings(iter(pieces))))
            return response.result

        return _overlapped(send, uploads)

    def wings(self, *, newest_first: bool = False, **wanted: Any) -> Iterator[wings_pb2.Wing]:
        """Every stored wing that matches. `wanted` are the fields of `WingFilter`."""
        request = wings_pb2.ListWingsRequest(filter=wings_pb2.WingFilter(**wanted), newest_first=newest_first)
        for page in pages(self.wing_api.ListWings, request):
            self.model_notes.update(page.model_notes)
            yield from page.wings

    def specimens(self, **wanted: Any) -> Iterator[wings_pb2.Specimen]:
        request = wings_pb2.ListSpecimensRequest(filter=wings_pb2.WingFilter(**wanted))
        for page in pages(self.wing_api.ListSpecimens, request):
            yield from page.specimens

    def review_wings(
        self, ids: Iterable[str], verdict: str, *, taxon: str = "", sex: str = "", note: str = ""
    ) -> int:
        review = detections_pb2.ReviewDetectionsRequest(
            ids=ids, verdict=verdict, taxon=taxon, sex=sex, note=note
        )
        return self.wing_api.ReviewWings(wings_pb2.ReviewWingsRequest(review=review)).reviewed

    def retrying(self, call: Callable[[], T]) -> T:
        """Repeat a call that is safe to repeat while it meets an outage, for up to `retry_s`."""
        return Retrying(
            retry=retry_if_exception_type(Unavailable),
            wait=wait_random_exponential(multiplier=0.1, max=3),
            stop=stop_after_delay(self._retry_s),
            reraise=True,
        )(call)


def _overlapped(send: Callable[[Any], T], requests: Iterable[Any]) -> Iterator[T]:
    """Each request's answer, in order, with the next few already on their way."""
    sent: deque[Future[T]] = deque()
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        for request in requests:
            sent.append(pool.submit(send, request))
            if len(sent) == _REQUESTS_AT_ONCE:
                yield sent.popleft().result()
        while sent:
            yield sent.popleft().result()


def _batches(items: Iterable[ingest_pb2.Item]) -> Iterator[list[ingest_pb2.Item]]:
    batch: list[ingest_pb2.Item] = []
    size = 0
    for item in items:
        item_size = item.ByteSize()
        if batch and (size + item_size > REQUEST_BYTES or len(batch) == _REQUEST_ITEMS):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += item_size
    if batch:
        yield batch
