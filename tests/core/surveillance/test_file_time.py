import pytest

from trapnet.core.surveillance.file_time import time_in_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2025-04-12T103951+0800.wav", "2025-04-12T10:39:51+08:00"),
        ("2025-04-12T103951-0500.wav", "2025-04-12T10:39:51-05:00"),
        ("trap7_20250412_103951.WAV", "2025-04-12T10:39:51"),
        ("20250412_103951-0012.wav", "2025-04-12T10:39:51"),
        ("2025-04-12 10.39.51.250Z.wav", "2025-04-12T10:39:51.250000+00:00"),
        ("F161212_201403_111_G_050.wav", "2016-12-12T20:14:03"),
        ("flight-000123.wav", None),
        ("120425_103951.wav", None),
        ("20251399_103951.wav", None),
    ],
)
def test_a_time_is_read_only_where_the_name_is_plain(name, expected):
    found = time_in_name(name)
    assert (found and found.isoformat()) == expected


def test_a_pattern_reads_any_other_name():
    assert time_in_name("t120425_1039.wav", "t%d%m%y_%H%M").isoformat() == "2025-04-12T10:39:00"
