"""From class probabilities to the answer that they support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapnet.core.surveillance.taxa import (
    MOSQUITO,
    OTHER_INSECT,
    UNKNOWN,
    Rank,
    genus_of,
    is_mosquito,
    rank_of,
)
from trapnet.core.wingbeat.frame import Floats
from trapnet.core.wingbeat.quality import DISTORTED, NOT_AN_INSECT

SEXES = ("", "female", "male")


class Label(NamedTuple):
    taxon: str
    rank: Rank
    sex: str


@dataclass(frozen=True)
class Certainty:
    """The probability that each kind of claim needs. Above 1, the claim is never made."""

    species: float = 0.9
    genus: float = 0.9
    #: Mosquito, or other insect.
    insect: float = 0.75
    #: Given the taxon that is named.
    sex: float = 0.6


@dataclass(frozen=True)
class Answers:
    """A batch's answers, in columns."""

    labels: tuple[Label, ...]
    #: Index into `labels`.
    label: NDArray[np.int16]
    #: Index into the model's classes: the likeliest class of the likeliest taxon, however unsure.
    best: NDArray[np.int16]
    #: The probability of the taxon that is named; of the best taxon for "unknown"; 0 for no insect.
    confidence: Floats
    probabilities: Floats


class Ladder:
    """The taxa that a model's classes can support, from the deepest rank up."""

    def __init__(self, classes: Sequence[tuple[str, str]], certainty: Certainty) -> None:
        lineages = [lineage(taxon) for taxon, _ in classes]
        needs = {Rank.SPECIES: certainty.species, Rank.GENUS: certainty.genus}
        depth = {Rank.SPECIES: 0, Rank.GENUS: 1}
        # A named insect that is no mosquito comes before "other insect", as a species comes before its genus.
        rungs = sorted(
            {rung for own in lineages for rung in own},
            key=lambda rung: (depth.get(rung[1], 2), rung[0] in (MOSQUITO, OTHER_INSECT), rung[0]),
        )
        self._members = np.array([[rung in own for rung in rungs] for own in lineages], float)
        self._needed = np.array([needs.get(rank, certainty.insect) for _, rank in rungs])
        self._deep = np.array([taxon not in (MOSQUITO, OTHER_INSECT) for taxon, _ in rungs])
        self._needed[self._deep & ~np.array([rank in needs for _, rank in rungs])] = certainty.species
        self._sexes = np.array([[sex == one for one in SEXES[1:]] for _, sex in classes], float)
        self._same_taxon = np.array([[a == b for a, _ in classes] for b, _ in classes], float)
        self._sex_needed = certainty.sex
        self.labels = (
            Label(UNKNOWN, Rank.NONE, ""),
            Label(UNKNOWN, Rank.UNKNOWN, ""),
            *(Label(taxon, rank, sex) for taxon, rank in rungs for sex in SEXES),
        )

    def answer(self, probabilities: Floats, quality: NDArray[np.uint8], novel: NDArray[np.bool_]) -> Answers:
        """`novel` marks the flights that are unlike any that the model learnt from."""
        rows = np.arange(len(probabilities))
        of_class = np.nan_to_num(probabilities.astype(float))
        of_rung = of_class @ self._members
        distorted = quality & DISTORTED.value > 0
        reached = (of_rung >= self._needed) & ~(distorted[:, None] & self._deep)
        rung = reached.argmax(axis=1)
        named = reached[rows, rung] & ~novel
        of_named = of_rung[rows, rung]

        of_sex = (of_class * self._members.T[rung]) @ self._sexes
        sex = (of_sex.argmax(axis=1) + 1) * (of_sex.max(axis=1) >= self._sex_needed * of_named)

        of_taxon = of_class @ self._same_taxon
        top = of_taxon.max(axis=1)
        best = np.where(of_taxon >= top[:, None] - 1e-9, of_class, -1).argmax(axis=1)

        insect = quality & NOT_AN_INSECT.value == 0
        return Answers(
            self.labels,
            (np.where(named, 2 + len(SEXES) * rung + sex, 1) * insect).astype(np.int16),
            best.astype(np.int16),
            (np.minimum(np.where(named, of_named, top), 1) * insect).astype(np.float32),
            probabilities,
        )


def lineage(taxon: str) -> list[tuple[str, Rank]]:
    """`taxon` and every coarser answer that is true of it."""
    if not is_mosquito(taxon):
        return list(dict.fromkeys([(taxon, Rank.OTHER_INSECT), (OTHER_INSECT, Rank.OTHER_INSECT)]))
    genus = genus_of(taxon)
    rungs = [(taxon, rank_of(taxon)), *([(genus, Rank.GENUS)] if genus else []), (MOSQUITO, Rank.MOSQUITO)]
    return list(dict.fromkeys(rungs))
