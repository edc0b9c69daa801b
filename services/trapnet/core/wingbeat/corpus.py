"""Labelled flights, and the classes that their labels support."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.surveillance.taxa import OTHER_INSECT, UNKNOWN
from trapnet.core.wingbeat.answers import SEXES, lineage
from trapnet.core.wingbeat.features import Features, extract, join
from trapnet.core.wingbeat.frame import FRAME, RATE_HZ, Floats
from trapnet.core.wingbeat.model import MAX_CLASSES, plausible
from trapnet.core.wingbeat.quality import NOT_AN_INSECT
from trapnet.core.wingbeat.survey import OnFault, read_flights

#: A class with fewer flights than this cannot be both learnt and checked.
MIN_FLIGHTS = 5

#: Noise is found by the quality flags. Learnt as a class, it would be counted as another insect.
_NO_TAXON = ("", UNKNOWN, "none", "noise", "background", "hum", "silence")

Classes = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Corpus:
    """The features and labels of flights. A sex or group is "" where it is not known."""

    features: Features
    taxon: NDArray[np.str_]
    sex: NDArray[np.str_]
    group: NDArray[np.str_]
    temperature_c: Floats
    #: The features of each recording's quietest frame, when recordings are long enough to have one.
    quiet: Features | None = None

    def __len__(self) -> int:
        return len(self.taxon)

    @property
    def insects(self) -> NDArray[np.bool_]:
        """Which recordings hold a wingbeat."""
        return np.asarray(self.features["quality"] & NOT_AN_INSECT.value == 0)

    @property
    def label(self) -> NDArray[np.str_]:
        """Taxon and sex together, as in "Culex female"."""
        return np.char.strip(np.char.add(np.char.add(self.taxon, " "), self.sex))

    def classes(self) -> Classes:
        """The classes that its insects' labels support."""
        return choose_classes(self.taxon[self.insects], self.sex[self.insects])

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        """The flights at `rows`, without their quiet frames."""
        features = {name: values[rows] for name, values in self.features.items()}
        return type(self)(
            features, self.taxon[rows], self.sex[rows], self.group[rows], self.temperature_c[rows]
        )

    def control(self) -> Self | None:
        """The same labels on the quiet frames, which are all taken as insects so that each gets an answer."""
        if self.quiet is None:
            return None
        return replace(self, features={**self.quiet, "quality": np.zeros(len(self), np.uint8)}, quiet=None)


def labelled(entries: Iterable[Entry]) -> list[Entry]:
    """The entries that name a taxon."""
    found = [entry for entry in entries if entry.taxon.lower() not in _NO_TAXON]
    if not found:
        raise BadInput(
            "no recording has a label; give a manifest with a taxon column, or a folder of class folders"
        )
    return found


def load(
    entries: Iterable[Entry], on_fault: OnFault, *, keep: Collection[str], quiet: bool = False
) -> Corpus:
    """Read recordings, keeping only the features in `keep`, so that memory goes by flights and not by samples."""
    names = {*keep, "quality"}
    parts: list[Features] = []
    quiet_parts: list[Features] = []
    rows: list[tuple[str, str, str, float | None]] = []
    long = 0
    for batch in read_flights(entries, on_fault):
        real = np.flatnonzero(~np.isnan(batch.start_s))
        for row in np.flatnonzero(np.isnan(batch.start_s)):
            on_fault(batch.entries[row], "no transit was found in it")
        if not len(real):
            continue
        waveforms = batch.waveforms.take(real)
        parts.append({name: values for name, values in extract(waveforms).items() if name in names})
        if quiet:
            found = extract(waveforms, quietest=True)
            quiet_parts.append({name: values for name, values in found.items() if name in names})
            long += int(np.sum(waveforms.sample_count / waveforms.sample_rate_hz >= 2 * FRAME / RATE_HZ))
        for row in real:
            entry = batch.entries[row]
            # Transits from one file share its background, so they stay together even with no group given.
            group = entry.group or (str(entry.path) if batch.start_s[row] else "")
            rows.append((entry.taxon, entry.sex, group, entry.temperature_c))
    if not rows:
        raise BadInput("none of the recordings could be used")
    taxa, sexes, groups, temperatures = zip(*rows, strict=True)
    return Corpus(
        join(parts),
        np.array(taxa),
        np.array(sexes),
        np.array(groups),
        plausible(np.array(temperatures, np.float32)),
        join(quiet_parts) if long > len(rows) / 2 else None,
    )


def choose_classes(taxon: NDArray[np.str_], sex: NDArray[np.str_]) -> Classes:
    """The finest classes that the labels support.

    A partial label, such as a genus or a missing sex, is spread over the classes beneath it when there are
    two or more. Above a single class it proves nothing about that class, and stays a class of its own.
    """
    of_label, of_taxon = Counter(zip(taxon.tolist(), sex.tolist(), strict=True)), Counter(taxon.tolist())
    common = sorted(name for name, count in of_taxon.items() if count >= MIN_FLIGHTS)
    if len(common) > MAX_CLASSES // 2:
        raise BadInput(f"there are {len(common)} taxa, and a model holds at most {MAX_CLASSES // 2}")
    above = {name: {rung for rung, _ in lineage(name)} for name in common}
    classes: list[tuple[str, str]] = []
    for name in common:
        if name != OTHER_INSECT and sum(name in above[other] for other in common if other != name) >= 2:
            continue
        sexes = [one for one in SEXES[1:] if of_label[name, one] >= MIN_FLIGHTS]
        sexed = len(sexes) == 2 or (sexes and of_label[name, sexes[0]] == of_taxon[name])
        classes += [(name, one) for one in (sexes if sexed else [""])]
    if len(classes) < 2:
        counts = ", ".join(f"{name}: {count}" for name, count in of_taxon.most_common(5))
        raise BadInput(
            f"a model needs two classes with at least {MIN_FLIGHTS} flights each, and these have {counts or 'none'}"
        )
    return tuple(classes)


def allowed_classes(classes: Classes, taxon: NDArray[np.str_], sex: NDArray[np.str_]) -> NDArray[np.bool_]:
    """(flights, classes): which classes each flight's label allows."""
    labels = list(zip(taxon.tolist(), sex.tolist(), strict=True))
    taxa = {name for name, _ in classes}

    def could_be(name: str, one: str) -> list[bool]:
        fits = [other == name if name in taxa else name in dict(lineage(other)) for other, _ in classes]
        return [
            fit and (not one or not its or one == its) for fit, (_, its) in zip(fits, classes, strict=True)
        ]

    table = {label: could_be(*label) for label in set(labels)}
    return np.array([table[label] for label in labels], bool).reshape(len(labels), len(classes))
