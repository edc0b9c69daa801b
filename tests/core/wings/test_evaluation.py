import copy
import json
from dataclasses import replace

import numpy as np
import pytest

from tests.core.wings import simulated
from trapnet.core.wings import evaluation, evaluation_report
from trapnet.core.wings.evaluation import association, cross_validate, doubts


@pytest.fixture(scope="module")
def result():
    return cross_validate(simulated.learner(), folds=4)


def test_cross_validation_holds_out_specimens_devices_and_taxa(result):
    found = json.loads(json.dumps(result.as_json(), allow_nan=False))
    assert found["confusion"] == (6 * np.eye(4)).tolist()
    assert found["balanced_accuracy"]["low"] < found["balanced_accuracy"]["value"] == 1
    assert {device: each["count"] for device, each in found["unseen_device"].items()} == {
        "bright field": 12,
        "teal lamp": 12,
    }
    assert found["known"]["share"] <= 0.2
    assert found["unfamiliar"]["share"] >= 0.7
    assert found["warnings"] == ["These wings are simulated. Their scores show only that the code works."]


def test_shuffled_labels_score_no_better_than_chance():
    learner = copy.copy(simulated.learner())
    learner.taxa = np.random.default_rng(0).permutation(learner.taxa)
    assert learner.fit_calibrated(np.arange(24))[1].balanced_accuracy.value < 0.5


def test_a_specimen_on_both_devices_stays_out_of_training():
    learner = copy.copy(simulated.learner())
    learner.groups = np.arange(24) // 2
    assert evaluation._unseen_devices(learner) == {}


def test_a_device_for_each_taxon_and_missing_groups_are_warned_of():
    collection = simulated.learner().collection
    entries = [replace(entry, device=entry.taxon[7], group="") for entry in collection.entries]
    warnings = " ".join(doubts(replace(collection, entries=entries)))
    assert "confounded (Cramér's V 1.00; 4 of 4 taxa" in warnings
    assert "No photo has a group" in warnings
    assert association(collection.taxa, collection.devices) == 0
    assert association(collection.taxa, np.array([""] * 24)) is None


def test_without_umap_the_report_says_how_to_get_it(result, monkeypatch):
    monkeypatch.setattr(evaluation_report, "has_umap", lambda: False)
    page = evaluation_report.report(result).html()
    assert "trapnet[umap]" in page
    assert "Unseen device" in page
    assert page.count("<img") == 6
