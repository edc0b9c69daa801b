import csv
from collections import Counter

import numpy as np
import pytest

from trapnet.core.surveillance.taxa import Rank
from trapnet.core.wingbeat.bayes import build_starter
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.starter import starter_model

STARTER = Model(starter_model())


def answer(f0_hz, temperature_c):
    f0_hz = np.atleast_1d(np.asarray(f0_hz, np.float32))
    features = {"f0_hz": f0_hz, "quality": np.zeros(len(f0_hz), np.uint8)}
    answers = STARTER.answer(features, np.full(len(f0_hz), temperature_c, np.float32))
    return [answers.labels[index] for index in answers.label], answers


def columns(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def test_the_shipped_file_is_what_the_published_table_builds():
    assert starter_model() == build_starter()


@pytest.mark.parametrize(
    ("f0_hz", "temperature_c", "taxon", "sex"),
    [
        (335, 18, "Culex", "female"),
        (430, 18, "Aedes", "female"),
        (430, 28, "Culex", "female"),
        (560, 18, "mosquito", "male"),
        (560, 28, "Aedes", "female"),
        (700, 18, "Aedes", "male"),
        (180, 25, "other insect", ""),
        (1_400, 25, "other insect", ""),
    ],
)
def test_temperature_moves_the_table(f0_hz, temperature_c, taxon, sex):
    (label,), _ = answer(f0_hz, temperature_c)
    assert (label.taxon, label.sex) == (taxon, sex)


def test_it_names_fewer_genera_when_the_temperature_is_missing_or_extreme():
    def genera(temperature_c, factor):
        labels, _ = answer(np.arange(330, 480) * factor, temperature_c)
        return sum(label.rank is Rank.GENUS for label in labels)

    assert genera(25, 1.21) > 2 * genera(np.nan, 1.21)
    assert genera(25, 1.21) > 2 * genera(8, 0.7)
    assert genera(-127, 1.21) == genera(np.nan, 1.21)


def test_it_names_no_species_and_says_so():
    assert Rank.SPECIES not in {label.rank for label in answer(500, 25)[1].labels}
    assert "no species" in STARTER.info.note
    assert "no Anopheles" in STARTER.info.note


def test_sex_of_real_flights(reference_data):
    flights = columns(reference_data / "frequencies/aegypti-sex.csv")
    _, answers = answer(flights["f0_hz"], flights["temperature_c"].astype(float))
    female, male = (answers.probabilities[:, sexes].sum(axis=1) for sexes in ([0, 2], [1, 3]))
    assert ((female > male) == (flights["sex"] == "female")).mean() >= 0.97


def test_genus_of_the_half_that_it_was_not_calibrated_on(reference_data):
    half = np.random.default_rng(0).permutation(6_000)[3_000:]
    flights = columns(reference_data / "frequencies/aegypti-quinquefasciatus.csv")
    labels, _ = answer(flights["f0_hz"][half], flights["temperature_c"][half].astype(float))
    pairs = [
        (taxon.split()[0], label.taxon) for taxon, label in zip(flights["taxon"][half], labels, strict=True)
    ]
    calls = [truth == called for truth, called in pairs if called in ("Aedes", "Culex")]
    assert np.mean(calls) >= 0.9
    assert len(calls) / len(half) >= 0.35
    stored = STARTER.info.scores["answers"]
    assert Counter(pairs) == {(truth, called): n for truth in stored for called, n in stored[truth].items()}
