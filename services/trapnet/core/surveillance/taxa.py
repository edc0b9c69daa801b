"""Taxon names, and the ranks at which an answer can stop."""

import re
from enum import StrEnum
from functools import lru_cache

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.spelling import plain_word


class Rank(StrEnum):
    SPECIES = "species"
    GENUS = "genus"
    MOSQUITO = "mosquito"
    OTHER_INSECT = "other insect"
    UNKNOWN = "unknown"
    #: Not an insect: hum, noise, or a detection that a person rejected. Never counted.
    NONE = "none"


MOSQUITO = Rank.MOSQUITO.value
OTHER_INSECT = Rank.OTHER_INSECT.value
UNKNOWN = Rank.UNKNOWN.value

MAX_NAME_LENGTH = 120

#: Mosquito genera by their standard abbreviations.
GENERA = {
    "ad": "Aedeomyia", "ae": "Aedes", "an": "Anopheles", "ar": "Armigeres", "bi": "Bironella",
    "ch": "Chagasia", "cq": "Coquillettidia", "cs": "Culiseta", "cx": "Culex", "de": "Deinocerites",
    "er": "Eretmapodites", "fi": "Ficalbia", "hg": "Haemagogus", "ho": "Hodgesia", "hz": "Heizmannia",
    "li": "Limatus", "lt": "Lutzia", "ma": "Mansonia", "mi": "Mimomyia", "ml": "Malaya",
    "oc": "Ochlerotatus", "or": "Orthopodomyia", "ps": "Psorophora", "sa": "Sabethes", "to": "Topomyia",
    "tp": "Tripteroides", "tr": "Trichoprosopon", "tx": "Toxorhynchites", "ur": "Uranotaenia",
    "ve": "Verrallina", "wy": "Wyeomyia",
}  # fmt: skip

_GENUS_SPELLINGS = GENERA | {genus.lower(): genus for genus in GENERA.values()}
_MOSQUITO_GENERA = frozenset(GENERA.values())
#: An initial could be any of several genera, so it is filled in only for these well-known vectors.
_BY_INITIAL = {
    f"{genus[0].lower()} {species}": genus
    for genus, listed in {
        "Aedes": "aegypti albopictus japonicus koreicus vexans",
        "Anopheles": "albimanus arabiensis coluzzii funestus gambiae stephensi",
        "Culex": "pipiens quinquefasciatus restuans stigmatosoma tarsalis torrentium",
    }.items()
    for species in listed.split()
}
_HIGHER_SPELLINGS = {
    **dict.fromkeys(["mosquito", "mosquitoes", "culicidae"], MOSQUITO),
    **dict.fromkeys(["other insect", "other insects", "non-target", "non-mosquito"], OTHER_INSECT),
    "unknown": UNKNOWN,
}
_SEXES = {
    **dict.fromkeys(["female", "females", "f", "♀"], "female"),
    **dict.fromkeys(["male", "males", "m", "♂"], "male"),
    **dict.fromkeys(["", "unknown", "u", "?", "undetermined", "unsexed", "mixed"], ""),
}


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """The standard spelling of a taxon. A name that is not a mosquito's keeps its spelling, tidied.

    >>> canonical("Ae. aegypti"), canonical("CULEX sp."), canonical("C. pipiens"), canonical("bactrocera_kirki")
    ('Aedes aegypti', 'Culex', 'Culex pipiens', 'Bactrocera kirki')
    """
    if len(name) > MAX_NAME_LENGTH:
        raise BadInput(f"the taxon {name[:30]!r}... is longer than {MAX_NAME_LENGTH} characters")
    words = re.sub(r"^(\s*[A-Za-z]{1,2})\.", r"\1 ", name).replace("_", " ").split()
    if not words:
        return ""
    if higher := _HIGHER_SPELLINGS.get(" ".join(words).lower()):
        return higher
    first, *rest = words
    rest = [word for word in rest if word.lower() not in ("sp", "sp.", "spp", "spp.")]
    if len(first) == 1 and rest:
        first = _BY_INITIAL.get(f"{first} {rest[0]}".lower(), f"{first}.")
    if genus := _GENUS_SPELLINGS.get(first.lower()):
        return " ".join([genus, *(word.lower() for word in rest)])
    if rest and all(word.isalpha() and len(word) > 2 for word in (first, *rest)):
        return " ".join([first, *rest]).capitalize()
    return " ".join([first, *rest])


def canonical_sex(text: str) -> str:
    """`female`, `male`, or empty when it is not known."""
    try:
        return _SEXES[plain_word(text)]
    except KeyError:
        raise BadInput(f"the sex {text[:40]!r} is not understood; use female, male or nothing") from None


def split_label(label: str) -> tuple[str, str]:
    """The taxon and sex in a label such as `Aedes female` or `Cx_pipiens_M`."""
    *taxon, last = label.replace("_", " ").split() or [""]
    if taxon and (sex := _SEXES.get(last.lower())):
        return canonical(" ".join(taxon)), sex
    return canonical(label), ""


def genus_of(name: str) -> str | None:
    """The genus of a canonical name: that of any mosquito genus or species, or of another binomial."""
    first, _, rest = name.partition(" ")
    return first if first in _MOSQUITO_GENERA or (rest and first.istitle()) else None


def is_mosquito(name: str) -> bool:
    return name == MOSQUITO or genus_of(name) in _MOSQUITO_GENERA


def rank_of(name: str) -> Rank:
    """The rank of a canonical name. Any named thing that is not a mosquito is another insect."""
    if name in ("", UNKNOWN):
        return Rank.UNKNOWN
    if name == MOSQUITO:
        return Rank.MOSQUITO
    if not is_mosquito(name):
        return Rank.OTHER_INSECT
    return Rank.SPECIES if " " in name else Rank.GENUS
