import json

import numpy as np
import pytest
from sklearn import metrics

from trapnet.core.learning.scores import balanced_accuracy, score


def test_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.choice(list("abc"), 300, p=[0.7, 0.2, 0.1])
    predicted = np.where(random.random(300) < 0.7, truth, random.choice(list("abcd"), 300))
    scores = score(truth, predicted, [""] * 300)
    known = {"labels": list("abc"), "average": "macro"}
    assert scores.balanced_accuracy.value == pytest.approx(metrics.recall_score(truth, predicted, **known))
    assert scores.balanced_accuracy.value == pytest.approx(balanced_accuracy(truth, predicted))
    assert scores.macro_f1.value == pytest.approx(metrics.f1_score(truth, predicted, **known))
    assert scores.confusion == metrics.confusion_matrix(truth, predicted).tolist()
    assert json.loads(json.dumps(scores.as_json(), allow_nan=False))["per_class"][3]["recall"] is None


def test_items_that_err_together_widen_the_interval():
    groups = np.repeat(np.arange(20), 25)
    truth = groups % 2
    predicted = np.where(groups < 4, 1 - truth, truth)
    grouped = score(truth, predicted, groups).balanced_accuracy
    alone = score(truth, predicted, [""] * 500).balanced_accuracy
    assert grouped.low < alone.low < 0.8 < alone.high < grouped.high
    assert alone.high - alone.low == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 500) ** 0.5, rel=0.15)


def test_calibration_and_coverage():
    scores = score(list("aaaa"), list("aaab"), [""] * 4, [1.0, 1.0, 0.6, 0.6])
    assert [(each.confidence, each.accuracy) for each in scores.calibration] == [(0.6, 0.5), (1, 1)]
    assert scores.calibration_error == pytest.approx(0.05)
    assert [(each.coverage, each.accuracy) for each in scores.coverage] == [(0.5, 1), (1, 0.75)]


def test_a_few_right_answers_do_not_claim_certainty():
    found = score(list("ab" * 8), list("ab" * 8), [""] * 16).balanced_accuracy
    assert (found.value, found.low, found.high) == pytest.approx((1, 0.806, 1), abs=0.001)
