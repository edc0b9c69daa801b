from datetime import date
from zoneinfo import ZoneInfo

import pytest

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.collection_files import read_collections
from trapnet.core.surveillance.zones import locate, read_zones


def read(text, zone="UTC"):
    return read_collections(text.encode(), ZoneInfo(zone))


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Honolulu", "Asia/Tokyo"])
def test_vectorsurvs_lure_rows_count_once_and_its_empty_collections_stay(zone):
    head = (
        "collection_id,collection_date,site_id,site_code,trap_acronym,num_trap,trap_nights,trap_problem_bit,"
    )
    rows = [
        f"1,2024-12-16T08:00:00.000Z,9,s,CO2,2,3,FALSE,Cx pipiens,female,5,{lure}" for lure in (1, 2, 1, 2)
    ]
    rows += [f"2,2024-12-16T14:00:00.000Z,9,s,CO2,1,1,FALSE,NA,NA,NA,{lure}" for lure in (1, 2)]
    full, empty = read(
        "\n".join([head + "species_display_name,sex_type,num_count,lures_id", *rows]), zone
    ).collections
    assert (full.site, full.day, full.traps * full.nights) == ("s", date(2024, 12, 16), 6)
    assert full.catches == [("Culex pipiens", "female", 5, 1)] * 2
    assert (empty.day, empty.catches) == (date(2024, 12, 17), [])


def test_a_bad_row_takes_its_collection_with_it_and_no_other():
    reading = read(
        "Catches\n\nDate;Site;Species;Count;Hours\n13/06/2024;a;Cx pipiens;1.200;12\n"
        "14/06/2024;a;Cx pipiens;2;12\n14/06/2024;a;Ae vexans;-;12\n"
    )
    assert [(each.nights, each.catches) for each in reading.collections] == [
        (0.5, [("Culex pipiens", "", 1_200, 1)])
    ]
    assert reading.problems == {
        5: "its collection is left out for the problem on line 6",
        6: "count: it is empty; write 0 for none",
    }


def test_darwin_core_names_spans_and_absences():
    reading = read(
        "eventID,eventDate,locationID,scientificName,individualCount,occurrenceStatus\n"
        'e,2023-05-02/04,a,"Aedes (Stegomyia) aegypti (Linnaeus, 1762)",,absent\nf,2023,a,Culex,1,present\n'
    )
    (found,) = reading.collections
    assert (found.day, found.nights, found.catches) == (date(2023, 5, 4), 2, [("Aedes aegypti", "", 0, 1)])
    assert "does not name a day" in reading.problems[3]


def test_the_smallest_zone_wins_and_projected_shapes_are_refused():
    def square(side):
        ring = [[0, 0], [side, 0], [side, side], [0, side], [0, 0]]
        return read_zones(
            f'{{"properties": {{"NOM": "a"}}, "geometry": {{"type": "Polygon", "coordinates": [{ring}]}}}}'.encode(),
            "",
        )["a"]

    assert locate([(0.5, 0.5), (2, 2), (9, 9)], {1: square(3), 2: square(1)}) == [2, 1, None]
    with pytest.raises(BadInput, match="WGS 84"):
        square(700_000)


def test_a_name_copied_from_a_web_page_is_the_same_site():
    rows = "2024-06-13,old\xa0town,Cx pipiens,1,1\n2024-06-14,old town\u200b,Cx pipiens,2,1\n"
    assert [each.site for each in read(f"date,site,taxon,count,nights\n{rows}").collections] == [
        "old town"
    ] * 2
