"""The trap paper's study: six feature sets by five learners, for genus and then for sex within each genus."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from trapnet.core.errors import BadInput
from trapnet.core.learning.splits import Indices, group_splits
from trapnet.core.surveillance.taxa import genus_of
from trapnet.core.wingbeat.corpus import Corpus
from trapnet.core.wingbeat.quality import Quality

FEATURE_SETS = {
    "Fundamental frequency": ("f0_hz",),
    "Fundamental peak power": ("f0_power_db",),
    "Fundamental frequency and peak power": ("f0_hz", "f0_power_db"),
    "PSD": ("psd_db",),
    "Spectrogram": ("spectrogram",),
    "MFCC": ("mfcc",),
}
FEATURES = tuple({name for names in FEATURE_SETS.values() for name in names})
#: Each learner, and the settings that 4-fold cross-validation chooses among.
LEARNERS: dict[str, tuple[Any, dict[str, list[Any]]]] = {
    "LR": (LogisticRegression(max_iter=300), {"C": [0.01, 0.1, 1, 10]}),
    "GB": (
        HistGradientBoostingClassifier(
            max_iter=50, learning_rate=0.2, max_bins=31, min_samples_leaf=5, max_features=0.3, random_state=0
        ),
        {"max_depth": [2, 4]},
    ),
    "RF": (RandomForestClassifier(50, random_state=0), {"min_samples_leaf": [1, 8]}),
    "SVM": (SVC(), {"C": [0.3, 3, 30]}),
    "DNN": (
        MLPClassifier((64, 32), learning_rate_init=0.005, max_iter=60, random_state=0),
        {"alpha": [1e-3, 1]},
    ),
}
#: Fewer flights of a class cannot fill a test set and four folds. More make the SVM take hours.
MIN_PER_CLASS, MAX_PER_CLASS = 12, 2_000


class Task(NamedTuple):
    """One balanced problem, split 75/25."""

    name: str
    target: NDArray[np.str_]
    train: Indices
    test: Indices
    #: Four folds, as positions in `train`.
    folds: list[tuple[Indices, Indices]]


class Result(NamedTuple):
    """One cell of the paper's tables. Accuracies weigh every class the same."""

    task: str
    feature: str
    learner: str
    test_accuracy: float
    training_accuracy: float
    validation_accuracy: float
    training_flights: int
    test_flights: int
    settings: str


def tasks(corpus: Corpus, *, by_group: bool = False, seed: int = 0) -> list[Task]:
    """The problems that the labels allow. As in the paper, two insects and wall strikes are left out."""
    rng = np.random.default_rng(seed)
    clean = corpus.insects & (
        corpus.features["quality"] & (Quality.TWO_INSECTS | Quality.WALL_STRIKE).value == 0
    )
    genus = np.array([genus_of(name) or "" for name in corpus.taxon.tolist()])
    groups = corpus.group if by_group else np.full(len(corpus), "")
    problems = {"Genus": genus} | {
        f"Sex of {name}": np.where(genus == name, corpus.sex, "")
        for name in sorted(set(genus.tolist()) - {""})
    }
    found = []
    for name, target in problems.items():
        counts = Counter(target[clean & (target != "")].tolist())
        sizes = {label: count for label, count in sorted(counts.items()) if count >= MIN_PER_CLASS}
        if len(sizes) < 2:
            continue
        size = min(*sizes.values(), MAX_PER_CLASS)
        rows = np.concatenate(
            [rng.choice(np.flatnonzero(clean & (target == one)), size, False) for one in sizes]
        )
        train, test = (rows[part] for part in _splits(name, target[rows], groups[rows], seed)[0])
        found.append(Task(name, target, train, test, _splits(name, target[train], groups[train], seed)))
    if not found:
        raise BadInput(
            f"there is nothing to compare: it takes two genera, or both sexes of one, with {MIN_PER_CLASS} clean "
            "flights each"
        )
    return found


def run(corpus: Corpus, task: Task) -> Iterator[Result]:
    """Tune each learner on each feature set within the training set, then score it once on the test set."""
    for feature, names in FEATURE_SETS.items():
        train, test = (
            np.column_stack([corpus.features[n][rows] for n in names]) for rows in (task.train, task.test)
        )
        for learner, (estimator, grid) in LEARNERS.items():
            search = GridSearchCV(
                Pipeline([("scale", StandardScaler()), ("learn", estimator)]),
                {f"learn__{setting}": values for setting, values in grid.items()},
                scoring="balanced_accuracy",
                cv=task.folds,
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                search.fit(train, task.target[task.train])
            yield Result(
                task.name,
                feature,
                learner,
                float(search.score(test, task.target[task.test])),
                float(search.score(train, task.target[task.train])),
                float(search.best_score_),
                len(train),
                len(test),
                ", ".join(
                    f"{key.removeprefix('learn__')}={value}" for key, value in search.best_params_.items()
                ),
            )


def best(results: list[Result]) -> list[Result]:
    """Each task's winner. It is chosen by validation, since choosing by the test set would flatter it."""
    names = dict.fromkeys(result.task for result in results)
    return [
        max((r for r in results if r.task == name), key=lambda r: r.validation_accuracy) for name in names
    ]


def _splits(
    task: str, target: NDArray[np.str_], groups: NDArray[np.str_], seed: int
) -> list[tuple[Indices, Indices]]:
    """Those of four folds that have every class on both sides."""
    classes = len(set(target.tolist()))
    splits = [
        split
        for split in group_splits(target, groups, folds=4, seed=seed)
        if all(len(set(target[part].tolist())) == classes for part in split)
    ]
    if not splits:
        raise BadInput(
            f"{task}: too few groups to hold every class out twice; record four runs of each class"
        )
    return splits
