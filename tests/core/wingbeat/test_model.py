import json

import numpy as np
import onnx
import pytest

from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.graph import Graph
from trapnet.core.wingbeat.model import Model, ModelInfo
from trapnet.core.wingbeat.starter import starter_model
from trapnet.core.wingbeat.waveforms import Waveforms


def starter_with(**changes):
    model = onnx.load_from_string(starter_model())
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | changes)
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kind": "wing"}, "a wingbeat model is needed"),
        ({"feature_version": 99}, "version 99 of the features"),
        ({"classes": [["Aedes", ""], ["Culex", ""]]}, "one probability for each"),
        ({"classes": [["Aedes", "queen"]]}, "damaged"),
        ({"classes": 7}, "damaged"),
        ({"classes": [[["Aedes"], ""]]}, "damaged"),
        ({"name": None}, "damaged"),
        ({"certainty": {"genus": "high"}}, "damaged"),
    ],
)
def test_a_faulty_file_is_refused(changes, cause):
    with pytest.raises(BadInput, match=cause):
        Model(starter_with(**changes))


@pytest.mark.parametrize(
    ("feature", "cause"), [("latitude", "trial batch"), ("f0_hz", "one probability for each")]
)
def test_a_graph_that_cannot_answer_is_refused(feature, cause):
    graph = Graph()
    probabilities = graph.op("Softmax", graph.op("Mul", graph.input(feature), [1.0, 2.0]), axis=1)
    with pytest.raises(BadInput, match=cause):
        Model(graph.file({"probabilities": probabilities}, ModelInfo("a", (("Aedes", ""), ("Culex", "")))))


def test_metadata_from_a_later_release_may_hold_more():
    assert Model(starter_with(trained_by="someone")).info.name == "starter"


def test_an_empty_batch_has_no_answers():
    answers = Model(starter_model()).answer(extract(Waveforms.of([], 8_000)), np.empty(0, np.float32))
    assert answers.probabilities.shape == (0, 5)
    assert not len(answers.label)
