"""How a wingbeat model's answers compare with the labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.learning.scores import Scores, score
from trapnet.core.learning.splits import Indices
from trapnet.core.surveillance.taxa import UNKNOWN, Rank
from trapnet.core.wingbeat.answers import Answers, Certainty, Ladder, lineage
from trapnet.core.wingbeat.corpus import Classes, Corpus
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.model import Model

Names = NDArray[np.str_]


class Predictions(NamedTuple):
    """What a model said of some rows of a corpus."""

    rows: Indices
    #: The likeliest taxon and its probability; the likeliest class's sex; and the likelier sex of any taxon.
    best_taxon: Names
    probability: Floats
    best_sex: Names
    likelier_sex: Names
    #: The answer that a user would see.
    taxon: Names
    rank: Names
    #: The taxa that the model can name.
    known: Names

    @staticmethod
    def of_model(model: Model, corpus: Corpus, rows: Indices) -> "Predictions":
        some = corpus.take(rows)
        return _predictions(model.info.classes, model.answer(some.features, some.temperature_c), rows)

    @staticmethod
    def of_probabilities(
        classes: Classes, probabilities: Floats, quality: NDArray[np.uint8], rows: Indices
    ) -> "Predictions":
        answers = Ladder(classes, Certainty()).answer(probabilities, quality, np.zeros(len(rows), bool))
        return _predictions(classes, answers, rows)

    @staticmethod
    def join(parts: Sequence["Predictions"]) -> "Predictions":
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))


class RankScore(NamedTuple):
    """How many answers stopped at a rank, and the share of them that the labels bear out."""

    rank: str
    share: float
    right: float | None


@dataclass(frozen=True)
class Verdict:
    #: The likeliest taxon, however unsure. A recording in which no wingbeat was found counts as wrong.
    taxon: Scores
    #: The likelier sex, and taxon and sex together, where labels and model have sexes.
    sex: Scores | None
    taxon_and_sex: Scores | None
    ranks: list[RankScore]
    #: For each true taxon, how often each answer was given.
    answers: dict[str, dict[str, int]]
    warnings: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.taxon.as_json(),
            "sex": self.sex and self.sex.as_json(),
            "taxon_and_sex": self.taxon_and_sex and self.taxon_and_sex.as_json(),
            "ranks": [rank._asdict() for rank in self.ranks],
            "answers": self.answers,
        }


def judge(corpus: Corpus, said: Predictions) -> Verdict:
    """Score `said` at the finest rank that both the labels and the model reach."""
    if not len(said.rows):
        raise BadInput("no group could be held out without losing a whole class; add more recording runs")
    label, sex, group = corpus.taxon[said.rows], corpus.sex[said.rows], corpus.group[said.rows]
    known = set(said.known.tolist())
    above = {name: [rung for rung, _ in lineage(name)] for name in known | set(label.tolist())}
    above[UNKNOWN] = [UNKNOWN]
    truth = _mapped(
        label, {name: next((r for r in rungs if r in known), name) for name, rungs in above.items()}
    )
    coarse = {rung for name in known for rung in above[name]} - known
    # A label coarser than the model's classes cannot say which is right. If all are, answers are coarsened.
    fine = ~np.isin(truth, list(coarse))
    best = said.best_taxon
    if not fine.any():
        named = set(truth.tolist())
        best = _mapped(
            best, {name: next((r for r in rungs if r in named), name) for name, rungs in above.items()}
        )
    scored = fine if fine.any() else ~fine
    taxon = score(
        truth[scored], best[scored], group[scored], said.probability[scored] if fine.any() else None
    )

    of_sex = of_both = None
    if (sexed := sex != "").any() and (said.likelier_sex != "").any():
        called = np.where(said.likelier_sex == "", UNKNOWN, said.likelier_sex)
        of_sex = score(sex[sexed], called[sexed], group[sexed])
        if (both := sexed & scored).any():
            true, called = (np.char.strip(a + " " + b) for a, b in ((truth, sex), (best, said.best_sex)))
            of_both = score(true[both], called[both], group[both])

    tally = Counter(zip(label.tolist(), said.taxon.tolist(), said.rank.tolist(), strict=True))
    answers: dict[str, Counter[str]] = {name: Counter() for name in sorted(set(label.tolist()))}
    for (name, answer, rank), count in sorted(tally.items()):
        answers[name][rank if rank == Rank.NONE else answer] += count
    ranks = [_rank_score(rank, tally) for rank in Rank if (said.rank == rank.value).any()]
    return Verdict(taxon, of_sex, of_both, ranks, {name: dict(counts) for name, counts in answers.items()})


def _rank_score(rank: Rank, tally: Counter[tuple[str, str, str]]) -> RankScore:
    given = right = checked = 0
    for (label, answer, its_rank), count in tally.items():
        if its_rank != rank:
            continue
        given += count
        if answer in dict(lineage(label)):
            right += count
            checked += count
        elif answer != UNKNOWN and label not in dict(lineage(answer)):
            checked += count
    return RankScore(rank.value, given / tally.total(), right / checked if checked else None)


def _mapped(names: Names, table: dict[str, str]) -> Names:
    distinct, index = np.unique(names, return_inverse=True)
    return np.array([table[name] for name in distinct.tolist()])[index]


def _predictions(classes: Classes, answers: Answers, rows: Indices) -> Predictions:
    taxa, sexes = (np.array(column) for column in zip(*classes, strict=True))
    taxon = np.array([label.taxon for label in answers.labels])[answers.label]
    rank = np.array([label.rank.value for label in answers.labels])[answers.label]
    insect = rank != Rank.NONE.value
    best = taxa[answers.best]
    female, male = (answers.probabilities[:, sexes == sex].sum(axis=1) for sex in ("female", "male"))
    return Predictions(
        rows,
        np.where(insect, best, UNKNOWN),
        (answers.probabilities * (taxa == best[:, None])).sum(axis=1).clip(0, 1) * insect,
        np.where(insect, sexes[answers.best], ""),
        np.where(insect & (sexes != "").any(), np.where(female >= male, "female", "male"), ""),
        taxon,
        rank,
        np.unique(taxa),
    )
