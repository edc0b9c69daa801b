"""Folds that keep every group, such as a recording run or a specimen, on one side of each split."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trapnet.core.errors import BadInput

Indices = NDArray[np.intp]


def group_codes(groups: ArrayLike) -> Indices:
    """Number the groups from 0. An item whose group is "" is a group of its own."""
    names = np.asarray(groups).astype(str)
    codes = np.unique(names, return_inverse=True)[1]
    alone = names == ""
    codes[alone] = len(names) + np.arange(alone.sum())
    return np.unique(codes, return_inverse=True)[1]


def assign_folds(labels: ArrayLike, groups: ArrayLike, *, folds: int = 5, seed: int = 0) -> Indices:
    """Give each item a fold from 0, spreading each class as evenly as its groups allow.

    A class with two groups or more lands in two folds or more, so every training set knows it (unless its
    groups are shared with rarer classes). With fewer groups than `folds` there is a fold per group.

    >>> assign_folds(list("aabb"), ["1", "2", "3", "4"], folds=2).sum().item()
    2
    """
    classes = np.unique(np.asarray(labels), return_inverse=True)[1]
    codes = group_codes(groups)
    count = int(codes.max(initial=-1)) + 1
    if count < 2:
        raise BadInput(
            "Everything is in one group, so nothing can be held out to score a model. "
            "Add data from a second recording run or specimen."
        )
    members = np.zeros((count, classes.max() + 1))
    np.add.at(members, (codes, classes), 1)
    shares = members / members.sum(axis=0)
    # Rare classes choose first, and large groups before small ones, which then even out what is left.
    rarity = np.where(members > 0, (members > 0).sum(axis=0), count).min(axis=1)
    order = np.lexsort((np.random.default_rng(seed).random(count), -shares.sum(axis=1).round(9), rarity))
    filled = np.zeros((min(folds, count), members.shape[1]))
    sizes = np.zeros(len(filled))
    fold_of_group = np.empty(count, np.intp)
    for group in order:
        fold = np.lexsort((sizes, (filled @ shares[group]).round(12)))[0]
        fold_of_group[group] = fold
        filled[fold] += shares[group]
        sizes[fold] += members[group].sum()
    return fold_of_group[codes]


def group_splits(
    labels: ArrayLike, groups: ArrayLike, *, folds: int = 5, seed: int = 0
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the training and test indices of each fold of `assign_folds`."""
    fold_of = assign_folds(labels, groups, folds=folds, seed=seed)
    for fold in np.unique(fold_of):
        yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


def classes_in_one_group(labels: ArrayLike, groups: ArrayLike) -> list[str]:
    """The classes that no split by group can both learn and test."""
    names, classes = np.unique(np.asarray(labels), return_inverse=True)
    pairs = np.unique(np.stack([classes, group_codes(groups)]), axis=1)
    return [str(name) for name in names[np.bincount(pairs[0]) == 1]]
