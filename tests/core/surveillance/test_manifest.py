from dataclasses import replace

import pytest

from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry, read_entries, write_manifest


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_class_folders_serve_as_a_manifest(tmp_path):
    touch(
        tmp_path,
        "Ae. aegypti/run 1/a.WAV",
        "C. pipiens_F/b.wav",
        "Culex/males/c.wav",
        "Culex/._c.wav",
        "notes.txt",
    )
    (tmp_path / "Culex/loop").symlink_to(tmp_path)
    assert [(e.path.name, e.taxon, e.sex, e.group) for e in read_entries([tmp_path, tmp_path], [".wav"])] == [
        ("a.WAV", "Aedes aegypti", "", "Ae. aegypti/run 1"),
        ("b.wav", "Culex pipiens", "female", ""),
        ("c.wav", "Culex", "male", ""),
    ]


def test_a_written_manifest_reads_back_and_labels_its_folder(tmp_path):
    touch(tmp_path, "x/a.wav", "x/unlisted.wav")
    entry = Entry(
        tmp_path / "x/a.wav", "Aedes", "male", "=run", "d", "2025-06-02T12:00:00+02:00", -2.5, {"n": "1"}
    )
    listed = replace(entry, listed=True)
    assert read_entries([write_manifest(tmp_path, [entry])], [".wav"]) == [listed]
    assert read_entries([tmp_path], [".wav"]) == [listed, Entry(tmp_path / "x/unlisted.wav")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.wav,78,", "line 2.*Celsius"),
        ("a.wav,,x", "line 2: sex"),
        (",20,", "line 2: path"),
        ("", "no files"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, cause):
    (tmp_path / "m.csv").write_text(f"path,temperature_c,sex\n{rows}")
    with pytest.raises(BadInput, match=cause):
        read_entries([tmp_path / "m.csv"], [".wav"])
