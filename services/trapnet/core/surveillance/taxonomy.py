"""The taxon list: what lies under what, other names, and which taxa are watched."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from trapnet.core.surveillance.taxa import (
    GENERA,
    MOSQUITO,
    OTHER_INSECT,
    UNKNOWN,
    canonical,
    genus_of,
    rank_of,
)

_GROUP_WORDS = ("complex", "group", "subgroup")


class Taxon(NamedTuple):
    name: str
    #: A complex or group. Empty where the name itself says what is above it.
    parent: str = ""
    aliases: tuple[str, ...] = ()
    watched: bool = False

    @property
    def rank(self) -> str:
        words, rank = self.name.split(), rank_of(self.name).value
        if words[-1] in _GROUP_WORDS:
            return words[-1]
        return "subspecies" if rank == "species" and len(words) > 2 else rank


_COMPLEXES = {
    "Culex pipiens": "pipiens quinquefasciatus australicus globocoxitus",
    "Anopheles gambiae": "gambiae arabiensis coluzzii melas merus quadriannulatus",
    "Anopheles maculipennis": "maculipennis atroparvus labranchiae messeae sacharovi daciae melanoon",
}
_COMMON = {
    "Aedes": "caspius cinereus detritus dorsalis geniculatus melanimon sierrensis sollicitans taeniorhynchus "
    "triseriatus vexans",
    "Anopheles": "albimanus claviger crucians darlingi freeborni funestus plumbeus punctipennis quadrimaculatus",
    "Coquillettidia": "perturbans richiardii",
    "Culex": "erraticus erythrothorax hortensis modestus nigripalpus perexiguus restuans salinarius stigmatosoma "
    "tarsalis torrentium tritaeniorhynchus",
    "Culiseta": "annulata incidens inornata longiareolata melanura",
}
BUILT_IN = (
    *map(Taxon, (MOSQUITO, OTHER_INSECT, *GENERA.values())),
    *(Taxon(f"{genus} {species}") for genus, listed in _COMMON.items() for species in listed.split()),
    *(
        Taxon(f"{name} complex", aliases=(f"{name} s.l.", f"{name} sl", f"{name} sensu lato"))
        for name in _COMPLEXES
    ),
    *(
        Taxon(f"{name.split()[0]} {species}", f"{name} complex")
        for name, listed in _COMPLEXES.items()
        for species in listed.split()
    ),
    Taxon("Aedes aegypti", aliases=("Stegomyia aegypti",), watched=True),
    Taxon("Aedes albopictus", aliases=("Stegomyia albopicta",), watched=True),
    Taxon("Aedes japonicus", aliases=("Ochlerotatus japonicus", "Hulecoeteomyia japonica"), watched=True),
    Taxon("Aedes koreicus", aliases=("Hulecoeteomyia koreica",), watched=True),
    Taxon("Anopheles stephensi", watched=True),
)


class Taxonomy:
    """The built-in list, with a programme's own entries over it. A name in neither is placed by its words."""

    def __init__(self, own: Iterable[Taxon] = ()) -> None:
        self.taxa = {taxon.name: taxon for taxon in (*BUILT_IN, *own)}
        self._names = {name.casefold(): name for name in self.taxa}
        self._names |= {
            canonical(alias).casefold(): taxon.name for taxon in self.taxa.values() for alias in taxon.aliases
        }
        self._lineages: dict[str, tuple[str, ...]] = {}

    def accepted(self, name: str) -> str:
        spelled = canonical(name)
        return self._names.get(spelled.casefold(), spelled)

    def lineage(self, name: str) -> tuple[str, ...]:
        """The accepted name, then each taxon above it.

        >>> Taxonomy().lineage("Cx. quinquefasciatus")
        ('Culex quinquefasciatus', 'Culex pipiens complex', 'Culex', 'mosquito')
        """
        if name not in self._lineages:
            line = [self.accepted(name)]
            while (parent := self._parent(line[-1])) and parent not in line:
                line.append(parent)
            self._lineages[name] = tuple(line)
        return self._lineages[name]

    def watched(self) -> list[str]:
        return sorted(name for name, taxon in self.taxa.items() if taxon.watched)

    def _parent(self, name: str) -> str:
        if name in self.taxa and self.taxa[name].parent:
            return self.taxa[name].parent
        if name in (MOSQUITO, OTHER_INSECT, UNKNOWN, ""):
            return ""
        *above, last = name.split()
        if len(above) > 1 and last not in _GROUP_WORDS:
            return self.accepted(" ".join(above))
        if above and (genus := genus_of(name)):
            return genus
        return MOSQUITO if name in GENERA.values() else OTHER_INSECT


class Target:
    """The insects that a question asks about."""

    def __init__(self, taxonomy: Taxonomy, taxa: Collection[str], sex: str = "") -> None:
        self.taxonomy, self.sex = taxonomy, sex
        self.taxa = sorted({taxonomy.accepted(name) for name in taxa if name.strip()} or {MOSQUITO})
        self._above = {above for name in self.taxa for above in taxonomy.lineage(name)}

    def has_taxon(self, taxon: str) -> bool:
        return any(name in self.taxa for name in self.taxonomy.lineage(taxon))

    def has(self, taxon: str, sex: str) -> bool:
        return self.sex in ("", sex) and self.has_taxon(taxon)

    def may_have(self, taxon: str, sex: str) -> bool:
        """Whether an insect named so could belong, but was not named exactly enough to tell."""
        possible = self.has_taxon(taxon) or self.taxonomy.accepted(taxon) in self._above
        return possible and (not sex or self.sex in ("", sex)) and not self.has(taxon, sex)
