import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trapnet.core.errors import BadInput
from trapnet.core.learning.splits import assign_folds, classes_in_one_group, group_splits


@given(
    st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=8), min_size=1, max_size=5), st.integers(2, 6)
)
def test_no_group_straddles_and_every_training_set_knows_every_class(group_sizes, folds):
    items = [
        (c, f"{c}/{g}") for c, sizes in enumerate(group_sizes) for g, n in enumerate(sizes) for _ in range(n)
    ]
    labels, groups = map(np.array, zip(*items, strict=True))
    tested = []
    for train, test in group_splits(labels, groups, folds=folds):
        assert not set(groups[train]) & set(groups[test])
        assert set(labels[train]) == set(labels)
        tested += list(test)
    assert sorted(tested) == list(range(len(items)))


def test_items_with_no_group_are_spread_evenly_and_the_seed_decides_how():
    labels, groups = np.repeat(["a", "b"], [50, 10]), [""] * 60
    folds = assign_folds(labels, groups)
    assert np.bincount(folds[:50]).tolist() == [10] * 5
    assert np.bincount(folds[50:]).tolist() == [2] * 5
    assert (folds == assign_folds(labels, groups)).all()
    assert (folds != assign_folds(labels, groups, seed=1)).any()


def test_one_group_cannot_be_split():
    with pytest.raises(BadInput, match="one group"):
        assign_folds(["a", "b"], ["run", "run"])


def test_classes_in_one_group_are_named():
    assert classes_in_one_group(list("aabbcc"), ["1", "1", "2", "3", "", ""]) == ["a"]
