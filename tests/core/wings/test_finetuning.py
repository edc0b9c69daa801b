from pathlib import Path

import pytest

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry, read_entries
from trapnet.core.wings import published
from trapnet.core.wings.finetuning import Schedule, plan


def entries(taxon, count, fold=None):
    extra = {} if fold is None else {"fold": fold}
    return [
        Entry(Path(f"{taxon}{at}.tif"), taxon, group=f"{taxon}{at // 2}", extra=extra) for at in range(count)
    ]


def test_rare_taxa_become_other_and_a_specimen_keeps_to_one_fold():
    planned = plan(entries("Aedes", 80) + entries("Culex", 90) + entries("Lutzia", 79), Schedule())
    assert {entry.taxon for entry in planned} == {"Aedes", "Culex", "other"}
    assert len({(entry.group, entry.extra["fold"]) for entry in planned}) == 40 + 45 + 40
    assert len({entry.extra["fold"] for entry in planned}) == 6


def test_the_authors_labels_and_folds_are_understood():
    given = entries("aegypti", 80, "0") + entries("modestus", 80, "1") + entries("vexans", 3, "-1")
    found = {(entry.taxon, entry.extra["fold"]) for entry in plan(given, Schedule())}
    assert found == {("Aedes aegypti", "0"), ("Culex modestus", "1")}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (entries("Aedes", 20) + entries("Culex", 20), "lower --min-photos"),
        (entries("Aedes", 2, "0") + entries("Aedes", 2, "1"), "lies in folds 0 and 1"),
        (entries("Aedes", 2, "first"), "whole number"),
        (entries("Aedes", 2, "3"), r"choose --fold from \[3\]"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(given, reason):
    with pytest.raises(BadInput, match=reason):
        plan(given, Schedule())


def test_the_papers_own_index(reference_data):
    planned = plan(read_entries([reference_data / "mosquito-wings/paper-index.csv.gz"], ()), Schedule())
    assert len(planned) == 14_813
    assert {entry.taxon for entry in planned} == set(published.TAXA.values())
