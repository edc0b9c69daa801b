import numpy as np
import pytest
import soundfile

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.wingbeat.corpus import allowed_classes, choose_classes, labelled, load
from trapnet.core.wingbeat.simulator import simulate_signal


def classes_of(*labels, rare=()):
    taxon, sex = (np.array(column) for column in zip(*(list(labels) * 5 + list(rare)), strict=True))
    classes = choose_classes(taxon, sex)
    allowed = allowed_classes(classes, taxon, sex)
    names = np.array([f"{taxon} {sex}".strip() for taxon, sex in classes])
    return [names[row].tolist() for row in allowed[[*range(len(labels)), *range(-len(rare), 0)]]]


def test_a_partial_label_is_spread_over_the_classes_beneath_it():
    found = classes_of(
        ("Aedes aegypti", "female"),
        ("Aedes aegypti", "male"),
        ("Aedes albopictus", ""),
        ("Aedes aegypti", ""),
        ("Aedes", "male"),
    )
    assert found[3:] == [
        ["Aedes aegypti female", "Aedes aegypti male"],
        ["Aedes aegypti male", "Aedes albopictus"],
    ]


def test_a_partial_label_is_never_taken_for_the_only_class_beneath_it():
    assert classes_of(("Aedes aegypti", ""), ("Aedes", "")) == [["Aedes aegypti"], ["Aedes"]]
    assert classes_of(("Culex", "female"), ("Culex", ""), ("Aedes", "")) == [["Culex"], ["Culex"], ["Aedes"]]


def test_a_rare_taxon_is_left_out():
    assert classes_of(("Aedes", ""), ("other insect", ""), rare=[("Culex", "")]) == [
        ["Aedes"],
        ["other insect"],
        [],
    ]


def test_one_class_is_not_enough():
    with pytest.raises(BadInput, match=r"two classes.*Aedes: 5"):
        classes_of(("Aedes", ""))


def test_noise_is_not_a_taxon(tmp_path):
    with pytest.raises(BadInput, match="no recording has a label"):
        labelled([Entry(tmp_path, "Noise"), Entry(tmp_path, "unknown"), Entry(tmp_path)])


def test_the_transits_of_one_file_are_one_group(tmp_path):
    path = tmp_path / "cage.wav"
    soundfile.write(path, simulate_signal(5, np.random.default_rng(0), transits=4).recording.samples, 16_000)
    corpus = load([Entry(path, "Culex")], pytest.fail, keep=["f0_hz"])
    assert corpus.group.tolist() == [str(path)] * 4
    assert set(corpus.features) == {"f0_hz", "quality"}
