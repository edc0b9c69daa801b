from dataclasses import replace
from pathlib import Path

import pytest

from tests.core.wings import simulated
from trapnet.core.errors import BadInput
from trapnet.core.surveillance.manifest import Entry
from trapnet.core.wings import pretrained, training


def test_bad_unlabelled_and_copied_photos_are_left_out_with_reasons(tmp_path):
    first, second, third = simulated.learner().collection.entries[:3]
    (tmp_path / "copy.jpg").write_bytes(first.path.read_bytes())
    (tmp_path / "bad.jpg").write_text("not a photo")
    others = [replace(first, path=tmp_path / name) for name in ("copy.jpg", "bad.jpg", "gone.jpg")]
    collection = training.load_references([first, second, replace(third, taxon=""), *others])
    assert collection.entries == [first, second]
    reasons = " | ".join(reason for _, reason in collection.skipped)
    assert all(words in reasons for words in ("no taxon", "a copy of", "not a JPEG", "cannot be read"))


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ([Entry(Path("a.jpg"))], "no photo has a taxon"),
        ([Entry(Path("a.jpg"), "Aedes")], "photos are missing"),
        ([Entry(Path("a.jpg"), "Aedes")] * (training.MAX_PHOTOS + 1), "wings finetune"),
        ([Entry(Path("a.jpg"), str(number)) for number in range(training.MAX_TAXA + 1)], "taxon column"),
    ],
)
def test_a_hopeless_collection_is_refused_before_any_work(entries, reason):
    with pytest.raises(BadInput, match=reason):
        training.load_references(entries)


def test_photos_of_one_specimen_cannot_score_each_other():
    collection = simulated.learner().collection
    one_each = replace(
        collection, entries=[replace(entry, group=entry.taxon) for entry in collection.entries]
    )
    with pytest.raises(BadInput, match="two specimens or more"):
        training.Learner(one_each, {})


def test_the_backbone_may_come_from_a_folder_but_must_be_the_pinned_one(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(pretrained._download().read_bytes())
    assert pretrained.backbone(tmp_path)["features.0.0.weight"].shape == (32, 1, 3, 3)
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(BadInput, match=r"is not the model\.safetensors"):
        pretrained.backbone(tmp_path)
