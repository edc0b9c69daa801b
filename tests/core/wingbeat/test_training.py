import numpy as np
import pytest

from tests.core.wingbeat.recordings import corpus_of
from trapnet.core.surveillance.taxa import Rank
from trapnet.core.wingbeat.evaluation import evaluate_model
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.published import Bell
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.training import train

CLASSES = [
    Bell("Aedes aegypti", "female", 440, 15),
    Bell("Aedes albopictus", "female", 450, 15),
    Bell("Culex pipiens", "female", 340, 12),
    Bell("Culex pipiens", "male", 560, 20),
    Bell("Musca domestica", "", 190, 10),
]


def flights_of(count, seed, **options):
    rng = np.random.default_rng(seed)
    return simulate_flights(
        count, rng, **{"classes": CLASSES, "temperature_c": rng.uniform(18, 34, count), **options}
    )


def labels_of(model, flights, temperature_c):
    answers = model.answer(extract(flights.waveforms), temperature_c)
    return [answers.labels[index] for index in answers.label]


@pytest.fixture(scope="module")
def trained():
    """A quarter of the labels have no sex, and a quarter of the Aedes no species."""
    flights = flights_of(600, 0)
    rng = np.random.default_rng(0)
    coarse = np.char.startswith(flights.taxon, "Aedes") & (rng.random(600) < 0.25)
    sex = np.where((flights.taxon == "Culex pipiens") & (rng.random(600) < 0.25), "", flights.sex)
    return train(
        corpus_of(flights, taxon=np.where(coarse, "Aedes", flights.taxon), sex=sex), "city", simulated=True
    )


def test_the_file_describes_itself(trained):
    model, verdict = trained
    assert model.info.classes == tuple(bell[:2] for bell in CLASSES)
    assert (model.info.name, model.info.simulated) == ("city", True)
    assert "simulated" in model.info.note
    assert model.info.scores["confusion"] == verdict.taxon.confusion


def test_it_answers_at_the_rank_that_it_is_sure_of(trained):
    flights = flights_of(1_000, 1)
    labels = labels_of(trained[0], flights, flights.temperature_c)
    taxon, sex = np.array([label.taxon for label in labels]), np.array([label.sex for label in labels])
    # The two Aedes cannot be told apart.
    expected = np.where(np.char.startswith(flights.taxon, "Aedes"), "Aedes", flights.taxon)
    assert (taxon == expected).mean() > 0.9
    assert (sex == flights.sex).mean() > 0.95


def test_it_is_calibrated_with_and_without_the_temperature(trained):
    flights = flights_of(2_000, 2)
    warm, blind = (
        evaluate_model(trained[0], corpus_of(flights, temperature_c=readings)).verdict.taxon
        for readings in (flights.temperature_c, np.full(2_000, np.nan, np.float32))
    )
    assert warm.balanced_accuracy.value > blind.balanced_accuracy.value + 0.03
    assert warm.calibration_error < 0.06
    assert blind.calibration_error < 0.08


@pytest.mark.parametrize("f0_hz", [110, 310, 1_100])
def test_a_flight_unlike_any_that_it_learnt_is_unknown(trained, f0_hz):
    flights = flights_of(50, 3, f0_hz=f0_hz, temperature_c=26)
    assert {label.rank for label in labels_of(trained[0], flights, flights.temperature_c)} == {Rank.UNKNOWN}


def test_two_classes_from_one_run_each_train_with_a_warning():
    flights = flights_of(40, 4, classes=CLASSES[2:4], temperature_c=25)
    corpus = corpus_of(flights, group=flights.sex, temperature_c=np.full(40, np.nan, np.float32))
    model, verdict = train(corpus, "small")
    assert "came from one group" in model.info.note
    assert not model.needs_temperature
    assert verdict.sex.accuracy.value == 1
