"""Wing photos, in both ways to run. Every photo here is simulated.

A photo is identified by its hash, so no two tests use the same seed.
"""

import io
import json
from contextlib import suppress

import pytest
from PIL import Image

from tests.core.wings.simulated import model_file, pixel_bomb
from tests.platforms import Streaming, eventually, unique
from trapnet.client import Client
from trapnet.core.errors import BadInput, Forbidden
from trapnet.core.surveillance.manifest import read_entries
from trapnet.core.wings.photo import PHOTO_SUFFIXES
from trapnet.core.wings.simulator import TAXA, simulate_jpeg
from trapnet.v1 import wings_pb2 as pb
from trapnet.v1.models_pb2 import ActivateModelRequest, RollBackModelRequest


@pytest.fixture
def lab(platform):
    with Client(platform.address("wing-image", "grpc"), platform.key) as client:
        yield client


@pytest.fixture
def activate(platform):
    def activate():
        name = platform.query.register_model(model_file()).name
        platform.query.model_api.ActivateModel(ActivateModelRequest(name=name))

    yield activate
    with suppress(BadInput):
        platform.query.model_api.RollBackModel(RollBackModelRequest(kind="wing"))


def answered(platform, collection, number):
    def arrived():
        wings = list(platform.query.wings(collection=collection))
        return sum(wing.HasField("answer") for wing in wings) >= number and wings

    return eventually(arrived)


def png(size, colour):
    Image.new("L", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_bad_photos_get_their_reasons_and_the_rest_get_answers_once(platform, activate):
    activate()
    size, collection = 200 if isinstance(platform, Streaming) else 11, unique("catch")
    truth = [TAXA[index % 4] for index in range(size - 3)]
    photos = [simulate_jpeg(taxon, seed) for seed, taxon in enumerate(truth, 1_008)]
    bad = {"damaged": photos[0][:3_000], "blank": png((800, 600), 230), "megapixels": pixel_bomb()}
    files = [("file", (f"{index}.JPG", data)) for index, data in enumerate([*bad.values(), *photos])]
    with platform.http("wing-image") as http:
        results = http.post("/v1/wings", params={"collection": collection}, files=files, timeout=280).json()[
            "results"
        ]
        for reason, result in zip(bad, results, strict=False):
            assert reason in result["error"]
        assert [result["answer"]["best_taxon"] for result in results[3:]] == truth
        answered(platform, collection, len(truth))
        (again,) = http.post("/v1/wings", content=photos[0]).json()["results"]
    assert again == results[3] | {"file_name": ""}
    wings = answered(platform, collection, len(truth))
    assert sorted(wing.id for wing in wings) == sorted(result["id"] for result in results[3:])

    whole = platform.query.wing_api.GetWing(pb.GetWingRequest(id=again["id"]))
    pictures = (whole.prepared_png, whole.preview_jpeg, whole.evidence.heat_map_png)
    assert [Image.open(io.BytesIO(data)).size for data in pictures][:2] == [(384, 192), (800, 600)]
    assert whole.evidence.references[0].taxon == truth[0]


def test_wings_wait_for_a_person_and_then_make_a_collection(platform, trap, activate, tmp_path):
    collection = unique("catch")
    (tmp_path / "in").mkdir()
    for seed, name in enumerate(("left", "right", "other"), 1_205):
        (tmp_path / f"in/{name}.JPG").write_bytes(simulate_jpeg(TAXA[0], seed))
    (tmp_path / "in/manifest.csv").write_text("path,specimen\nleft.JPG,17\nright.JPG,17\nother.JPG,\n")
    sent = platform.run(
        "wings", "upload", tmp_path / "in", "--trap", trap, "--collection", collection, "--format", "json"
    )
    assert "3 prepared wings wait" in sent.stderr
    ids = {row["file_name"]: row["id"] for row in json.loads(sent.stdout)}
    with pytest.raises(BadInput, match="none to confirm"):
        platform.query.review_wings([ids["left.JPG"]], "confirmed")
    platform.run("wings", "review", ids["left.JPG"], "--correct", "Ae. albopictus")

    activate()
    platform.run("wings", "reidentify")
    assert {wing.trap for wing in answered(platform, collection, 3)} == {trap}
    listed = platform.run("wings", "list", "--specimens", "--collection", collection, "--format", "json")
    specimens = {row["specimen"]: (row["taxon"], row["reviewed"]) for row in json.loads(listed.stdout)}
    assert specimens == {"17": ("Aedes albopictus", True), "": (TAXA[0], False)}

    platform.run("wings", "export-reviews", "--out", tmp_path / "out")
    (entry,) = (e for e in read_entries([tmp_path / "out"], PHOTO_SUFFIXES) if collection in e.group)
    assert (entry.taxon, entry.path.read_bytes()) == (
        "Aedes albopictus",
        (tmp_path / "in/left.JPG").read_bytes(),
    )


def test_wings_that_disagree_make_an_unknown_specimen(platform, lab, activate):
    activate()
    collection = unique("catch")
    # Bytes after its end leave a JPEG readable, and make this one too large for a single message.
    photos = [simulate_jpeg(TAXA[0], 1_211) + bytes(21 * 2**20), simulate_jpeg(TAXA[1], 1_212)]
    results = list(
        lab.upload_wings(pb.WingUpload(photo=data, collection=collection, specimen="1") for data in photos)
    )
    assert [result.answer.taxon for result in results] == list(TAXA[:2])
    answered(platform, collection, 2)
    assert [each.taxon for each in platform.query.specimens(collection=collection)] == ["unknown"]
    platform.query.review_wings([results[1].id], "rejected")
    assert [each.taxon for each in platform.query.specimens(collection=collection)] == [TAXA[0]]


def test_only_an_entomologist_uploads_and_only_to_a_known_trap(platform, lab):
    request = pb.UploadWingRequest(upload={"photo": simulate_jpeg(TAXA[0], 1_215), "trap": "nowhere"})
    assert "no trap" in lab.wing_image_api.UploadWing(request).result.error
    viewer = platform.query.add_key(name="a viewer", role="viewer").secret
    with Client(platform.address("wing-image", "grpc"), viewer) as client, pytest.raises(Forbidden):
        client.wing_image_api.UploadWing(request)
    with platform.http("wing-image", key=viewer) as http:
        assert http.post("/v1/wings", content=request.upload.photo).status_code == 403
