import json

import numpy as np
import pytest
from click.testing import CliRunner

from tests.core.wingbeat.recordings import as_long_recordings, write_corpus
from trapnet.cli.main import main
from trapnet.core.wingbeat import study
from trapnet.core.wingbeat.published import Bell
from trapnet.core.wingbeat.simulator import simulate_flights

CLASSES = [Bell("Ae. aegypti", "female", 450, 15), Bell("Cx. pipiens", "female", 340, 12)]


def trapnet(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    rng = np.random.default_rng(0)
    flights = simulate_flights(60, rng, classes=CLASSES)
    samples = as_long_recordings(flights.samples, rng)
    path = write_corpus(tmp_path_factory.mktemp("corpus"), flights, samples=samples, rate_hz=8_000, groups=2)
    (path.parent / "0.wav").write_text("not audio")
    return path


def test_a_trained_model_classifies_and_is_evaluated(manifest, tmp_path):
    model, page = tmp_path / "city.onnx", tmp_path / "report.html"
    assert "Skipped" in trapnet("train", manifest, "--out", model).stderr
    rows = json.loads(trapnet("classify", manifest, "--model", model, "--format", "json", code=1).stdout)
    assert {row["best_taxon"] for row in rows} == {"Aedes aegypti", "Culex pipiens"}
    assert all((row["f0_hz"] > 480) == (row["best_taxon"] == "Aedes aegypti") for row in rows)

    scores = json.loads(
        trapnet("evaluate", manifest, "--model", model, "--report", page, "--format", "json").stdout
    )
    assert scores["balanced_accuracy"]["value"] == 1
    assert scores["quiet_window"]["balanced_accuracy"]["value"] < 0.7
    assert scores["calibration"]
    assert scores["coverage"]
    assert page.read_text().count("<img") >= 3


def test_bayes_prints_the_papers_table(manifest, tmp_path):
    result = trapnet("train", manifest, "--recipe", "bayes", "--out", tmp_path / "b.onnx", "--format", "json")
    rows = json.loads(result.stdout)
    assert [row["mean_hz"] for row in rows] == pytest.approx([450, 340], abs=10)
    assert [row["class_accuracy"] for row in rows] == [1, 1]


def test_with_no_model_the_recipe_is_cross_validated(manifest):
    lines = trapnet("evaluate", manifest, "--recipe", "bayes", "--format", "csv").stdout.splitlines()
    scores = {name: float(value) for name, value, *_ in (line.split(",") for line in lines[1:])}
    assert scores["taxon"] > 0.95
    assert scores["baseline"] > 0.9
    assert scores["quiet-window control"] <= 0.5


def test_compare_prints_six_features_by_five_learners(manifest, monkeypatch):
    # One fold and one setting each keep the test short.
    splits = study._splits
    monkeypatch.setattr(study, "_splits", lambda *arguments: splits(*arguments)[:1])
    for name, (learner, grid) in study.LEARNERS.items():
        monkeypatch.setitem(
            study.LEARNERS, name, (learner, {setting: values[-1:] for setting, values in grid.items()})
        )
    title, header, *rows = trapnet("compare", manifest).stdout.split("\n\n")[0].splitlines()
    assert title.startswith("Genus")
    assert header.split() == ["feature", "LR", "GB", "RF", "SVM", "DNN"]
    assert len(rows) == 6
    assert min(map(float, rows[0].split()[2:])) >= 75


def test_mistakes_are_named_before_any_work(manifest, tmp_path):
    assert "does not exist" in trapnet("train", manifest, "--out", tmp_path / "no/m.onnx", code=2).stderr
    assert (
        "no recording has a label"
        in trapnet("train", manifest.parent / "1.wav", "--out", tmp_path / "m", code=1).stderr
    )
