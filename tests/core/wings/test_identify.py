import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.core.wings import simulated
from tests.core.wings.simulated import LEARNED, UNSEEN
from trapnet.core.errors import BadInput
from trapnet.core.wings.identify import examine
from trapnet.core.wings.model import WingModel
from trapnet.core.wings.prepare import cut_out
from trapnet.core.wings.simulator import simulate_jpeg


@pytest.fixture(scope="module")
def model():
    return WingModel(simulated.model_file())


def test_with_no_model_a_photo_is_only_prepared():
    found = examine(simulate_jpeg(), None)
    assert (found.answer, found.quality, found.media_type) == (None, "ok", "image/jpeg")
    assert Image.open(io.BytesIO(found.prepared_png)).size == (384, 192)


def test_an_answer_is_whole(model):
    answer = examine(simulate_jpeg(LEARNED[1], 100), model).answer
    chances = dict(zip(model.info.classes, answer.probabilities, strict=True))
    assert answer.taxon == answer.best_taxon == LEARNED[1]
    assert sum(chances.values()) == pytest.approx(1)
    assert [chances[answer.best_taxon], chances[answer.runner_up]] == sorted(chances.values())[:-3:-1]
    assert answer.confidence > 0.8 > 0.2 > answer.runner_up_confidence
    assert [each.taxon for each in answer.references] == [LEARNED[1]] * 4
    assert answer.references[0].name.startswith("fictus-fasciatus-")
    assert 1 > answer.references[0].similarity >= answer.references[-1].similarity > 0.5
    assert Image.open(io.BytesIO(answer.references[0].thumbnail_png)).size == (128, 64)
    assert Image.open(io.BytesIO(answer.heat_map_png)).size == (192, 96)
    assert model.info.simulated
    assert model.info.scores["balanced_accuracy"]["value"] == 1


def test_new_wings_are_named_whichever_way_they_lie(model):
    poses = [(0, False), (90, True), (147, False), (260, True)]
    answers = [
        (taxon, examine(simulate_jpeg(taxon, 101, degrees=degrees, mirrored=mirrored), model).answer)
        for taxon in LEARNED
        for degrees, mirrored in poses
    ]
    assert all(answer.best_taxon == taxon for taxon, answer in answers)
    assert sum(answer.taxon == taxon for taxon, answer in answers) >= 12


def test_unfamiliar_wings_are_unknown(model):
    answers = [examine(simulate_jpeg(taxon, seed), model).answer for taxon in UNSEEN for seed in range(3)]
    assert [answer.taxon for answer in answers] == ["unknown"] * 6
    assert all(answer.best_taxon in LEARNED for answer in answers)


def test_the_heat_lies_on_what_marks_the_taxon(model):
    heat = model.read(cut_out(simulate_jpeg("Fictus fasciatus", 100))).heat.sum(axis=0)
    bands = np.r_[34:47, 63:76]
    assert heat[bands].mean() > 1.5 * np.delete(heat, bands).mean()


def test_the_same_photo_gets_the_same_answer_on_any_thread(model):
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(examine, [simulate_jpeg()] * 3, [model] * 3))
    assert len(found) == 1


def test_the_model_file_answers_as_the_learner_did(model):
    learner = simulated.learner()
    expected = learner.scores(learner.fit(np.arange(len(learner.taxa))), np.array([7]))[0]
    assert model.read(learner.collection.items[7]).scores == pytest.approx(expected, abs=0.01)


def test_identifying_imports_nothing_heavy():
    heavy = "{'torch', 'sklearn', 'scipy', 'matplotlib', 'onnx'}"
    code = f"import sys, trapnet.core.wings.identify; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda metadata: metadata.update(kind="wingbeat"), "a wing model is needed"),
        (lambda metadata: metadata.pop("judge"), "damaged"),
        (lambda metadata: metadata["info"]["classes"].append("Fictus extra"), "does not match"),
        (lambda metadata: metadata["references"].pop(), "does not match"),
        (lambda metadata: metadata["judge"].update(slope="steep"), "damaged"),
    ],
)
def test_a_file_that_is_not_our_wing_model_is_refused(change, reason):
    network = onnx.load_from_string(simulated.model_file())
    metadata = json.loads(network.metadata_props[0].value)
    change(metadata)
    network.metadata_props[0].value = json.dumps(metadata)
    with pytest.raises(BadInput, match=reason):
        WingModel(network.SerializeToString())
