import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.surveillance.taxa import Rank
from trapnet.core.wingbeat.answers import Certainty, Label, Ladder, lineage
from trapnet.core.wingbeat.quality import Quality

CLASSES = (
    ("Aedes aegypti", "female"),
    ("Aedes aegypti", "male"),
    ("Aedes albopictus", ""),
    ("Culex", "female"),
    ("Musca domestica", ""),
    ("other insect", ""),
)


def answer(probabilities, quality=0, novel=False):
    answers = Ladder(CLASSES, Certainty()).answer(
        np.array([probabilities], np.float32), np.array([quality], np.uint8), np.array([novel])
    )
    return answers.labels[answers.label[0]], float(answers.confidence[0]), CLASSES[answers.best[0]]


@pytest.mark.parametrize(
    ("probabilities", "label", "confidence"),
    [
        ([0.95, 0, 0.05, 0, 0, 0], Label("Aedes aegypti", Rank.SPECIES, "female"), 0.95),
        ([0.5, 0.45, 0.05, 0, 0, 0], Label("Aedes aegypti", Rank.SPECIES, ""), 0.95),
        ([0, 0.7, 0.25, 0.05, 0, 0], Label("Aedes", Rank.GENUS, "male"), 0.95),
        ([0, 0, 0, 1, 0, 0], Label("Culex", Rank.GENUS, "female"), 1),
        ([0.5, 0, 0, 0.4, 0.1, 0], Label("mosquito", Rank.MOSQUITO, "female"), 0.9),
        ([0, 0, 0, 0, 0.95, 0.05], Label("Musca domestica", Rank.OTHER_INSECT, ""), 0.95),
        ([0.1, 0, 0, 0, 0.8, 0.1], Label("other insect", Rank.OTHER_INSECT, ""), 0.9),
        ([0.55, 0, 0, 0, 0.45, 0], Label("unknown", Rank.UNKNOWN, ""), 0.55),
    ],
)
def test_the_answer_stops_at_the_rank_that_is_sure(probabilities, label, confidence):
    assert answer(probabilities)[:2] == (label, pytest.approx(confidence))


@pytest.mark.parametrize(
    ("flag", "label"),
    [
        (Quality.TWO_INSECTS, Label("mosquito", Rank.MOSQUITO, "female")),
        (Quality.WALL_STRIKE, Label("mosquito", Rank.MOSQUITO, "female")),
        (Quality.CLIPPED, Label("mosquito", Rank.MOSQUITO, "female")),
        (Quality.HUM, Label("unknown", Rank.NONE, "")),
        (Quality.NO_WINGBEAT | Quality.CLIPPED, Label("unknown", Rank.NONE, "")),
    ],
)
def test_how_each_flag_counts(flag, label):
    assert answer([1, 0, 0, 0, 0, 0], flag)[0] == label


def test_an_unfamiliar_flight_is_unknown_however_sure_the_model():
    assert answer([1, 0, 0, 0, 0, 0], novel=True)[0] == Label("unknown", Rank.UNKNOWN, "")


def test_the_best_taxon_adds_up_its_sexes():
    assert answer([0.25, 0.35, 0.4, 0, 0, 0])[2] == ("Aedes aegypti", "male")


@given(st.lists(st.floats(0.01, 1), min_size=6, max_size=6))
def test_confidence_is_the_probability_of_what_is_named(weights):
    probabilities = np.array(weights) ** 6 / np.sum(np.array(weights) ** 6)
    label, confidence, _ = answer(probabilities)
    if label.taxon != "unknown":
        inside = [label.taxon in dict(lineage(taxon)) for taxon, _ in CLASSES]
        assert confidence == pytest.approx(probabilities[inside].sum(), abs=1e-5)
        assert confidence >= 0.75
