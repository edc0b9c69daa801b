from dataclasses import replace

import numpy as np
import pytest
import scipy.signal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_predict

from tests.core.wingbeat.recordings import as_long_recordings, corpus_of
from trapnet.core.learning.scores import balanced_accuracy
from trapnet.core.learning.splits import group_splits
from trapnet.core.surveillance.manifest import read_entries
from trapnet.core.wingbeat import training
from trapnet.core.wingbeat.audio import read_audio
from trapnet.core.wingbeat.corpus import load
from trapnet.core.wingbeat.evaluation import evaluate_model, evaluate_recipe
from trapnet.core.wingbeat.features import extract
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.published import LIDAR_TABLE, Bell
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.starter import starter_model
from trapnet.core.wingbeat.waveforms import Waveforms


def test_species_are_scored_at_the_rank_that_the_model_reaches():
    classes = [*LIDAR_TABLE, Bell("Anopheles gambiae", "female", 430, 20)]
    corpus = corpus_of(simulate_flights(500, np.random.default_rng(0), classes=classes))
    verdict = evaluate_model(Model(starter_model()), corpus).verdict
    recall = {each.name: each.recall for each in verdict.taxon.per_class if each.count}
    assert recall == {
        "Aedes": pytest.approx(0.85, abs=0.1),
        "Anopheles gambiae": 0,
        "Culex": pytest.approx(0.9, abs=0.1),
    }
    assert sum(sum(row.values()) for row in verdict.answers.values()) == 500


def test_the_control_exposes_a_background_that_gives_the_label_away():
    rng = np.random.default_rng(0)
    flights = simulate_flights(60, rng, classes=[Bell("Aedes", "", 450, 20), Bell("Culex", "", 450, 20)])
    whine = 100 * np.sin(
        2 * np.pi * np.where(flights.taxon == "Aedes", 700, 900)[:, None] * np.arange(5_000) / 8_000
    )
    waveforms = Waveforms.of(as_long_recordings(flights.samples, rng) + whine.astype(np.int16), 8_000)
    corpus = replace(
        corpus_of(flights, groups=2), features=extract(waveforms), quiet=extract(waveforms, quietest=True)
    )
    result = evaluate_recipe(corpus, "bayes")
    assert result.quiet_window.balanced_accuracy.value > 0.75
    assert result.baseline_quiet_window.balanced_accuracy.value > 0.95
    assert "above chance" in result.warnings[-1]


def test_the_recipe_beats_a_welch_psd_with_extra_trees_on_real_runs(reference_data):
    entries = read_entries([reference_data / "wingbeats/manifest.csv"], [".wav"])
    corpus = load(entries, pytest.fail, keep=training.FEATURES)
    splits = list(group_splits(corpus.taxon, corpus.group, folds=2))
    said = training.cross_predict(corpus, splits, "best")
    psd = np.log([scipy.signal.welch(read_audio(entry.path).samples / 32_768)[1] for entry in entries])
    forest = ExtraTreesClassifier(200, class_weight="balanced", random_state=0)
    baseline = balanced_accuracy(corpus.taxon, cross_val_predict(forest, psd, corpus.taxon, cv=splits))
    assert balanced_accuracy(corpus.taxon[said.rows], said.best_taxon) > baseline


def test_the_smallest_corpus_that_trains_can_be_cross_validated():
    flights = simulate_flights(10, np.random.default_rng(0), f0_hz=np.tile([400, 700], 5) + np.arange(10))
    corpus = corpus_of(flights, groups=5, taxon=np.tile(["Culex", "Aedes"], 5), sex=np.full(10, ""))
    assert evaluate_recipe(corpus, "bayes").verdict.taxon.count == 10
