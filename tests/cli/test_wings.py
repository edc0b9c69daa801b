import csv
import io
import json
import os
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from tests.core.wings import simulated
from trapnet.cli.main import main
from trapnet.core.wings import published
from trapnet.core.wings.model import WingModel
from trapnet.core.wings.simulator import TAXA, simulate_jpeg, write_collection


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["wings", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(*arguments):
    return list(csv.DictReader(io.StringIO(run(*arguments, "--format", "csv").stdout)))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(simulated.model_file())
    return tmp_path / "model.onnx"


def test_bad_photos_cost_only_themselves(tmp_path, model):
    files = {
        "1.JPG": simulate_jpeg(TAXA[1], 100),
        "2.jpg": simulate_jpeg()[:3000],
        "3.png": simulated.saved(Image.new("RGB", (800, 600), "white")),
        "4.png": simulated.pixel_bomb(),
        "5.tif": simulate_jpeg(TAXA[4]),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    found = rows("identify", tmp_path, "--model", model, "--heat-maps", tmp_path / "heat")
    assert ",".join(found[0]) == "path,quality,taxon,confidence,best_taxon,runner_up,runner_up_confidence"
    assert [row["taxon"] for row in found] == [TAXA[1], "", "", "", "unknown"]
    for row, word in zip(found, ["ok", "damaged", "blank", "megapixels", "ok"], strict=True):
        assert word in row["quality"]
    assert sorted(path.name for path in (tmp_path / "heat").iterdir()) == ["1.png", "5.png"]
    assert "damaged" in run("identify", tmp_path / "2.jpg", "--model", model, status=1).stderr
    assert (
        "1.JPG: not an ONNX model"
        in run("identify", tmp_path, "--model", tmp_path / "1.JPG", status=1).stderr
    )
    assert rows("identify", tmp_path / "1.JPG")[0]["taxon"] == "unknown"


def test_prepare_overwrites_neither_a_photo_nor_another_result(tmp_path):
    (tmp_path / "more").mkdir()
    photos = [tmp_path / name for name in ("wing.png", "wing.jpg", "more/wing.jpg")]
    for path in photos:
        path.write_bytes(simulate_jpeg())
    written = {row["prepared"] for row in rows("prepare", *photos, "--out", tmp_path)}
    assert [Image.open(path).size for path in written] == [(384, 192)] * 3
    assert photos[0].read_bytes() == simulate_jpeg()


def test_train_from_class_folders_then_cross_validate(tmp_path):
    for taxon in TAXA[:2]:
        (tmp_path / "wings" / taxon).mkdir(parents=True)
        for seed in range(2):
            (tmp_path / "wings" / taxon / f"{seed}.jpg").write_bytes(simulate_jpeg(taxon, seed))
    found = rows("train", tmp_path / "wings", "--out", tmp_path / "lab.onnx")
    assert [(row["taxon"], row["recall"]) for row in found] == [(TAXA[0], "1.0"), (TAXA[1], "1.0")]
    assert WingModel((tmp_path / "lab.onnx").read_bytes()).info.name == "lab"
    assert rows("evaluate", tmp_path / "wings")[0]["value"] == "1.0"


def test_evaluate_a_model_with_a_umap(tmp_path, model):
    manifest = write_collection(tmp_path / "new", taxa=TAXA[:5], specimens=2, seed=2)
    command = [
        "wings",
        "evaluate",
        manifest,
        "--model",
        model,
        "--report",
        tmp_path / "r.html",
        "--format",
        "json",
    ]
    # Compiling UMAP takes half a minute, far longer than running it uncompiled on ten wings.
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    found = json.loads(subprocess.check_output([sys.executable, "-m", "trapnet", *command], env=environment))
    assert (found["count"], found["balanced_accuracy"]["value"]) == (8, 1)
    assert found["unfamiliar"] == {"count": 2, "unknown": 2, "share": 1}
    assert "8 photos have the name and taxon of one that the model trained on" in found["warnings"][-2]
    assert "no class for Fictus apicalis." in found["warnings"][-1]
    page = (tmp_path / "r.html").read_text()
    assert all(f"UMAP of the network&#39;s features, by {what}" in page for what in ("taxon", "device"))


def test_finetune_learns_and_gives_a_model_that_identifies(tmp_path):
    manifest = write_collection(tmp_path, taxa=TAXA[1:4:2], specimens=4)
    options = ["--epochs", 6, "--batch-size", 6, "--min-photos", 1, "--folds", 4, "--freeze-half"]
    result = run("finetune", manifest, "--out", tmp_path / "tuned.onnx", *options)
    losses = [float(line.split()[-1]) for line in result.stderr.splitlines() if line.startswith("Epoch")]
    assert losses[-1] < 0.7 * losses[0]
    model = WingModel((tmp_path / "tuned.onnx").read_bytes())
    assert (model.info.scores["count"], len(model.references), model.info.simulated) == (2, 6, True)
    (found,) = rows("identify", tmp_path / "fictus-fasciatus-0.jpg", "--model", tmp_path / "tuned.onnx")
    assert {found["best_taxon"], found["runner_up"]} == set(TAXA[1:4:2])


def test_import(tmp_path):
    torch.save(published.paper_network(21).state_dict(), tmp_path / "weights.pt")
    assert "females only" in run("import", tmp_path / "weights.pt", "--out", tmp_path / "nolte.onnx").stderr
    assert WingModel((tmp_path / "nolte.onnx").read_bytes()).info.classes[1] == "Aedes albopictus"
