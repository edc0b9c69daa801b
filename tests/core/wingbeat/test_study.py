from collections import Counter

import numpy as np
import pytest

from tests.core.wingbeat.recordings import corpus_of
from trapnet.core.errors import BadInput
from trapnet.core.wingbeat.simulator import simulate_flights
from trapnet.core.wingbeat.study import tasks

FLIGHTS = simulate_flights(480, np.random.default_rng(0))


def test_tasks_are_balanced_and_split_three_to_one():
    found = tasks(corpus_of(FLIGHTS))
    assert [task.name for task in found] == ["Genus", "Sex of Aedes", "Sex of Culex"]
    for task in found:
        assert len(set(Counter(task.target[np.r_[task.train, task.test]]).values())) == 1
        assert len(task.train) / len(task.test) == pytest.approx(3, abs=0.2)
        assert not set(task.train) & set(task.test)
        assert len(task.folds) == 4


def test_by_group_keeps_each_run_on_one_side():
    corpus = corpus_of(FLIGHTS, groups=8)
    for task in tasks(corpus, by_group=True):
        assert not set(corpus.group[task.train]) & set(corpus.group[task.test])


def test_one_genus_with_no_sexes_has_nothing_to_compare():
    with pytest.raises(BadInput, match="nothing to compare"):
        tasks(corpus_of(FLIGHTS, taxon=np.full(480, "Culex"), sex=np.full(480, "")))
