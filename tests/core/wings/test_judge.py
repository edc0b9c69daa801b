import numpy as np
import pytest

from trapnet.core.wings import judge
from trapnet.core.wings.judge import Judge, Trial


def test_calibration_finds_the_true_slope_and_declines_its_share():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3000, 4))
    truth = (3 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    found = Judge(tuple("abcd"), None).calibrated([Trial(scores, truth, np.linspace(0, 1, 3000))])
    assert found.slope == pytest.approx(3, rel=0.1)
    assert found.max_strangeness == pytest.approx(1 - judge.DECLINED_SHARE, abs=0.001)


def test_a_few_right_answers_do_not_make_it_certain():
    scores = np.eye(2)[[0, 0, 1, 1]]
    found = Judge(("a", "b"), None).calibrated([Trial(scores, scores.argmax(axis=1), np.zeros(4))])
    assert 0.75 < found(scores, scores).confidence[0] < 0.9


def test_doubt_and_the_class_other_are_unknown():
    verdicts = Judge(("a", "b", "other"), None)(
        np.array([[5, 0, 0], [0.1, 0, 0], [0, 0, 5]]), np.zeros((3, 1))
    )
    assert verdicts.taxon.tolist() == ["a", "unknown", "unknown"]
    assert verdicts.best_taxon.tolist() == ["a", "a", "other"]


def test_a_rare_class_keeps_all_its_references():
    classes = np.repeat([0, 1], [5000, 30])
    assert np.bincount(classes[judge.choose_references(classes)]).tolist() == [judge.MAX_REFERENCES - 30, 30]
