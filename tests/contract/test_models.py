"""A model's life, in both ways to run."""

import json
import subprocess
import threading
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
import soundfile

from infra.stack import TRAPNET
from tests.platforms import eventually, flight_items, unique
from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import read_entries
from trapnet.core.wingbeat.frame import RATE_HZ
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.v1 import models_pb2 as pb
from trapnet.v1.detections_pb2 import GetDetectionRequest

seeds = count(100)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    flights = simulate_flights(240, np.random.default_rng(0))
    for index, samples in enumerate(flights.samples):
        run = folder / f"{flights.taxon[index]} {flights.sex[index]}" / f"run {index % 4}"
        run.mkdir(parents=True, exist_ok=True)
        soundfile.write(run / f"{index}.wav", samples, RATE_HZ)
    subprocess.run([*TRAPNET, "train", folder, "--out", folder / "local.onnx", "--simulated"], check=True)
    return folder / "local.onnx"


@pytest.fixture
def local(platform, model_file):
    """The name of the trained model, registered."""
    name = platform.query.register_model(model_file.read_bytes()).name
    yield name
    with suppress(BadInput):
        platform.query.model_api.RollBackModel(pb.RollBackModelRequest())


def answered(platform, trap):
    """Send one new flight, and give it with its answers."""
    (result,) = platform.send(trap, flight_items(1, seed=next(seeds)))
    eventually(lambda: result.flight_ids[0] in {each.id for each in platform.query.detections(traps=[trap])})
    return platform.query.detection_api.GetDetection(GetDetectionRequest(id=result.flight_ids[0]))


def test_a_model_is_activated_under_load_and_rolled_back_with_no_frame_lost(
    platform, trap, model_file, local
):
    acknowledged, stop = [], threading.Event()

    def load():
        while not stop.wait(0.01):
            acknowledged.extend(
                r.flight_ids[0] for r in platform.send(trap, flight_items(20, seed=next(seeds)))
            )

    probe = platform.new_trap()
    (sender := threading.Thread(target=load)).start()
    try:
        assert json.loads(platform.run("models", "register", model_file, "--format", "json").stdout)[0][
            "simulated"
        ]
        platform.run("models", "activate", local)
        eventually(lambda: answered(platform, probe).detection.answer.model == local)
        assert "starter answers" in platform.run("models", "rollback").stderr
        eventually(lambda: answered(platform, probe).detection.answer.model == "starter")
    finally:
        stop.set()
        sender.join()
    found = platform.detections(trap, len(acknowledged))
    assert sorted(each.id for each in found) == sorted(acknowledged)
    assert {each.answer.model for each in found} == {"starter", local}
    assert sum(row.count for row in platform.query.counts(traps=[trap])) == sum(
        e.rank != "none" for e in found
    )
    assert "no activation" in platform.run("models", "rollback", check=False).stderr


def test_a_trial_is_stored_beside_the_answer_that_counts_for_its_sensor_type_only(platform, trap, local):
    sensor_type = unique("type").replace("_", "-")
    tried = platform.new_trap(sensor_type=sensor_type)
    platform.run("models", "trial", local, "--sensor-type", sensor_type)
    both = eventually(lambda: (whole := answered(platform, tried)).answers[1:] and whole)
    assert (both.detection.answer.model, [answer.model for answer in both.answers]) == (
        "starter",
        ["starter", local],
    )
    assert len(answered(platform, trap).answers) == 1
    assert "of 1 flights" in platform.run("models", "agreement", local, "--trap", tried).stderr
    platform.run("models", "activate", local, "--sensor-type", sensor_type)
    eventually(lambda: [answer.model for answer in answered(platform, tried).answers] == [local])
    assert answered(platform, trap).detection.answer.model == "starter"


def test_reclassifying_resumes_keeps_reviews_and_can_be_undone(platform, trap, local, tmp_path):
    def reclassify(*options):
        return json.loads(platform.run("reclassify", "--trap", trap, "--format", "json", *options).stdout)[0][
            "done"
        ]

    def standing():
        return [
            (each.id, each.taxon, each.sex, each.answer.model)
            for each in platform.query.detections(traps=[trap])
        ]

    platform.send(trap, flight_items(48, step_s=3_600))
    ids = [each.id for each in platform.detections(trap, 48)]
    eventually(lambda: platform.query.detection_api.GetDetection(GetDetectionRequest(id=ids[0])).wav)
    platform.run("review", ids[0], "--correct", "An. gambiae female")
    platform.query.review(ids[1:2], "rejected")
    before, counts_before = standing(), platform.query.counts(traps=[trap])

    platform.query.model_api.ActivateModel(pb.ActivateModelRequest(name=local))
    assert [reclassify("--until", "2025-06-02"), reclassify(), reclassify()] == [12, 36, 0]
    after = standing()
    assert {model for *_, model in after} == {local}
    assert [row[:3] for row in after[:2]] == [row[:3] for row in before[:2]]
    assert platform.query.counts(traps=[trap], by="day") != counts_before
    assert sum(row.count for row in platform.query.counts(traps=[trap])) == sum(
        row.count for row in platform.query.counts(traps=[trap], by="hour")
    )

    platform.query.model_api.RollBackModel(pb.RollBackModelRequest())
    assert reclassify() == 48
    assert (standing(), platform.query.counts(traps=[trap])) == (before, counts_before)

    platform.run("models", "export-reviews", "--trap", trap, "--out", tmp_path)
    (entry,) = read_entries([tmp_path / "manifest.csv"], [".wav"])
    assert (entry.taxon, entry.sex, entry.temperature_c) == ("Anopheles gambiae", "female", 25)
    assert soundfile.read(entry.path, dtype="int16")[0].tobytes() == flight_items(48)[0].recording.pcm16


def test_a_file_that_is_no_model_is_refused(platform):
    with pytest.raises(BadInput, match="not an ONNX model"):
        platform.query.register_model(b"\x80\x04 a pickle")
