import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from tests.core.wingbeat.recordings import write_corpus
from trapnet.cli.classify import COLUMNS
from trapnet.cli.main import main
from trapnet.core.wingbeat.simulator import simulate_flights, simulate_signal


def classify(*arguments):
    result = CliRunner().invoke(main, ["classify", *map(str, arguments), "--format", "json"])
    return result, json.loads(result.stdout or "[]")


@pytest.fixture
def manifest(tmp_path):
    flights = simulate_flights(3, np.random.default_rng(0), f0_hz=[560, 560, 180])
    return write_corpus(tmp_path, flights, temperature_c=[28, "", 28])


def test_a_row_for_each_flight_with_the_starters_caveat(manifest):
    result, rows = classify(manifest, "--temperature", 18)
    assert result.exit_code == 0
    assert tuple(rows[0]) == COLUMNS
    assert [(row["taxon"], row["sex"]) for row in rows] == [
        ("Aedes", "female"),
        ("mosquito", "male"),
        ("other insect", ""),
    ]
    assert rows[0]["f0_hz"] == pytest.approx(560, abs=2)
    assert "no Anopheles" in result.stderr


def test_a_bad_file_is_named_and_the_rest_get_rows(manifest, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "cut.WAV").write_bytes((tmp_path / "0.wav").read_bytes()[:900])
    soundfile.write(tmp_path / "silent.wav", np.zeros(2_000), 8_000)
    soundfile.write(tmp_path / "nan.wav", np.full(30_000, np.nan), 8_000, "FLOAT")
    result, rows = classify(tmp_path, tmp_path / "gone.wav")
    assert (result.exit_code, len(rows)) == (1, 3)
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    for name, cause in {
        "empty": "is empty",
        "cut": "truncated",
        "silent": "is silent",
        "nan": "NaN",
        "gone": "exist",
    }.items():
        assert any(f"/{name}." in line and cause in line for line in errors), name


def test_a_long_file_gets_a_row_for_each_transit(tmp_path):
    signal = simulate_signal(6, np.random.default_rng(0), transits=4)
    soundfile.write(tmp_path / "a.flac", signal.recording.samples, 16_000)
    _, rows = classify(tmp_path / "a.flac", "--measures")
    assert [row["f0_hz"] for row in rows] == pytest.approx(signal.f0_hz, rel=0.01)
    assert [row["start_s"] + row["duration_s"] / 2 for row in rows] == pytest.approx(signal.peak_s, abs=0.1)
    assert len(classify(tmp_path / "a.flac", "--triggered")[1]) == 1


@pytest.mark.parametrize(("hum_db", "quality"), [(None, "no_wingbeat"), (20, "hum")])
def test_a_long_file_with_no_transits_gets_one_row(hum_db, quality, tmp_path):
    signal = simulate_signal(3, np.random.default_rng(0), transits=0, hum_db=hum_db)
    soundfile.write(tmp_path / "a.wav", signal.recording.samples, 16_000)
    result, (row,) = classify(tmp_path / "a.wav")
    assert result.exit_code == 0
    assert {name: value for name, value in row.items() if value} == {
        "path": row["path"],
        "quality": quality,
        "taxon": "unknown",
    }


def test_bad_options_name_their_cause(manifest):
    assert "Celsius" in classify(manifest, "--temperature", 77)[0].stderr
    assert "manifest.csv: not an ONNX model" in classify(manifest, "--model", manifest)[0].stderr


def test_it_imports_none_of_the_training_libraries(manifest):
    script = "import sys; from trapnet.cli.main import main; main(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "classify", manifest], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "sklearn", "onnx", "matplotlib"} & set(done.stdout.split())
