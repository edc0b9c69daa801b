"""From labelled flights to a model file that carries its own held-out scores."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from trapnet.core.errors import BadInput
from trapnet.core.learning.splits import Indices, classes_in_one_group, group_splits
from trapnet.core.wingbeat import bayes, inputs, recipe
from trapnet.core.wingbeat.corpus import Corpus, allowed_classes
from trapnet.core.wingbeat.model import Model, ModelInfo
from trapnet.core.wingbeat.scoring import Predictions, Verdict, judge

Recipe = Literal["best", "bayes"]
FEATURES = inputs.FEATURES
STEPS = recipe.CALIBRATION_FOLDS + 1


def train(
    corpus: Corpus,
    name: str,
    *,
    method: Recipe = "best",
    simulated: bool = False,
    advance: Callable[[int], None] = lambda _: None,
) -> tuple[Model, Verdict]:
    """Fit `corpus`. The verdict comes from groups that were held out, and is stored in the model."""
    corpus = corpus.take(corpus.insects)
    export: Callable[[ModelInfo], bytes]
    if method == "bayes":
        table = bayes.fit(corpus, corpus.classes())
        classes, export = table.classes, table.export
        splits, one_group = folds(corpus)
        held_out = cross_predict(corpus, splits, method)
    else:
        classes, export, probabilities, one_group = recipe.fit(corpus, corpus.classes(), advance=advance)
        rows = np.flatnonzero(~np.isnan(probabilities[:, 0]))
        held_out = Predictions.of_probabilities(
            classes, probabilities[rows], corpus.features["quality"][rows], rows
        )
    verdict = judge(corpus, held_out)
    caveats = ["It learnt from simulated flights."] * simulated + leak_warnings(corpus, one_group)
    info = ModelInfo(name, classes, scores=verdict.as_json(), note=" ".join(caveats), simulated=simulated)
    return Model(export(info)), replace(verdict, warnings=caveats)


def folds(corpus: Corpus) -> tuple[list[tuple[Indices, Indices]], list[str]]:
    """Splits that hold out whole groups, and the labels that lie in one group and so are split by flight."""
    label = corpus.label
    one_group = classes_in_one_group(label, corpus.group)
    return list(group_splits(label, np.where(np.isin(label, one_group), "", corpus.group))), one_group


def cross_predict(
    corpus: Corpus,
    splits: list[tuple[Indices, Indices]],
    method: Recipe,
    advance: Callable[[int], None] = lambda _: None,
) -> Predictions:
    """Answer for each test set with a model file made from its training set alone."""
    parts = []
    every_class = corpus.classes()
    for learn, test in splits:
        known = corpus.take(learn[corpus.insects[learn]])
        allowed = allowed_classes(every_class, known.taxon, known.sex)
        classes = tuple(compress(every_class, allowed[allowed.sum(axis=1) == 1].sum(axis=0) >= 2))
        if len(classes) < 2:
            raise BadInput("holding out a group leaves only one class to learn; add more recording runs")
        fitted = bayes.fit(known, classes) if method == "bayes" else recipe.fit(known, classes)
        parts.append(
            Predictions.of_model(Model(fitted.export(ModelInfo(method, fitted.classes))), corpus, test)
        )
        advance(1)
    return Predictions.join(parts)


def leak_warnings(corpus: Corpus, one_group: list[str]) -> list[str]:
    """Why held-out scores and confidences may be too high."""
    if (corpus.group == "").mean() > 0.5:
        return [
            "The recordings had no groups, so flights from one run may have been both learnt and scored, and "
            "scores and confidences may be too high. Add a group column that names each recording run."
        ]
    if one_group:
        return [
            f"All flights of {', '.join(one_group)} came from one group, so scores and confidences for them may "
            "be too high. Add a second recording run."
        ]
    return []
