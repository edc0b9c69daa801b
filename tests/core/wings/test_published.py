import importlib.util

import numpy as np
import pytest
import torch
import torchvision

from trapnet.core.errors import BadInput, TrapnetError
from trapnet.core.wings import pretrained, published, views
from trapnet.core.wings.identify import examine
from trapnet.core.wings.model import WingModel
from trapnet.core.wings.prepare import cut_out, prepared
from trapnet.core.wings.simulator import simulate_jpeg


@pytest.fixture(scope="module")
def network():
    """Built as the authors build theirs, with ImageNet's weights and a random classifier."""
    torch.manual_seed(0)
    network = torchvision.models.efficientnet_b0()
    network.features[0][0] = torch.nn.Conv2d(1, 32, 3, stride=2, padding=1, bias=False)
    network.classifier = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(1280, 21))
    weights = {name: torch.tensor(value) for name, value in pretrained.backbone().items()}
    assert network.load_state_dict(weights, strict=False) == (
        ["classifier.1.weight", "classifier.1.bias"],
        [],
    )
    network.classifier[1].bias.data[14] = 3.6
    return network.eval()


def test_a_pickled_model_answers_as_torch_and_the_published_curve_do(network, tmp_path):
    torch.save(network, tmp_path / "model.pt")
    model = WingModel(published.import_published(tmp_path / "model.pt", "nolte"))
    photo = simulate_jpeg()
    with torch.no_grad():
        logits = network(torch.from_numpy(views.published_views(prepared(cut_out(photo))))[:, None]).mean(
            dim=0
        )
    assert model.read(cut_out(photo)).scores == pytest.approx(logits.numpy(), abs=1e-3)
    answer = examine(photo, model).answer
    assert answer.probabilities == pytest.approx(torch.sigmoid(2.52 * logits - 7.85).numpy(), abs=1e-3)
    assert answer.taxon == "Culex pipiens s.l./torrentium"
    assert answer.references == ()
    assert "females only" in model.info.note

    model.min_foreground = np.nextafter(cut_out(photo).mask.mean(), 1)
    assert examine(photo, model).answer.taxon == "unknown"


def test_a_pickle_that_would_run_code_is_not_opened(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save(Toucher(), tmp_path / "model.pt")
    with pytest.raises(BadInput, match="was not opened"):
        published.import_published(tmp_path / "model.pt", "")
    assert not (tmp_path / "touched").exists()


def test_other_files_are_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "model.pt")
    with pytest.raises(BadInput, match="21 outputs"):
        published.import_published(tmp_path / "model.pt", "")
    (tmp_path / "model.pt").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(BadInput, match="not a PyTorch file"):
        published.import_published(tmp_path / "model.pt", "")


def test_without_torch_the_cure_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _name: None)
    with pytest.raises(TrapnetError, match=r"trapnet\[torch\]"):
        published.require_torch()
