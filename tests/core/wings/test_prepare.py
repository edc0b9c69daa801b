import cv2
import numpy as np
import pytest
import skimage
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.core.wings.simulated import saved
from trapnet.core.errors import BadInput
from trapnet.core.wings import prepare
from trapnet.core.wings.prepare import cut_out, prepared
from trapnet.core.wings.simulator import DEVICES, TAXA, simulate_jpeg, simulate_photo
from trapnet.core.wings.views import transmitted

UPRIGHT = {"degrees": 0, "mirrored": False}
PHOTO = simulate_photo(TAXA[1], **UPRIGHT)


def wing_of(rgb):
    return cut_out(saved(rgb, "BMP"))


def likeness(first, second):
    return np.corrcoef(*(cv2.GaussianBlur(np.float32(each), (0, 0), 3).ravel() for each in (first, second)))[
        0, 1
    ]


def test_the_wing_spans_the_width_with_its_base_left_and_its_leading_edge_up():
    wing = wing_of(simulate_photo(TAXA[5], degrees=200, mirrored=True))
    picture = prepared(wing)
    assert (picture.shape, picture.dtype, wing.quality) == ((192, 384), np.uint8, "ok")
    assert not picture[~wing.mask].any()
    assert wing.mask.any(axis=0).sum() >= 380
    assert wing.mask[:, :40].sum() < wing.mask[:, -40:].sum()
    assert transmitted(wing)[:96].mean() < transmitted(wing)[96:].mean()


@settings(max_examples=15)
@given(st.sampled_from(TAXA), st.sampled_from(list(DEVICES)), st.integers(0, 359), st.booleans())
def test_neither_the_lamp_nor_the_way_a_wing_lies_matters(taxon, device, degrees, mirrored):
    turned = cut_out(simulate_jpeg(taxon, device=device, degrees=degrees, mirrored=mirrored))
    assert likeness(transmitted(turned), transmitted(cut_out(simulate_jpeg(taxon, **UPRIGHT)))) > 0.75


def with_debris(rgb):
    rgb = cv2.rectangle(rgb.copy(), (560, 560), (760, 570), (0, 0, 0), cv2.FILLED)
    cv2.putText(rgb, "1 mm", (620, 545), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0, 0, 0), 2)
    return cv2.circle(rgb, (150, 90), 25, (60, 50, 40), cv2.FILLED)


@pytest.mark.parametrize(
    "change",
    [
        with_debris,
        lambda rgb: cv2.line(rgb.copy(), (0, 100), (799, 480), (60, 60, 60), 2),
        lambda rgb: rgb * cv2.circle(np.zeros((600, 800, 1), np.uint8), (400, 300), 330, (1,), cv2.FILLED),
        lambda rgb: np.asarray(Image.fromarray(rgb).rotate(33, Image.Resampling.BICUBIC, expand=True)),
        lambda rgb: np.uint8(170 + rgb * 0.3),
        lambda rgb: rgb // 4,
    ],
    ids=["scale bar and dirt", "cover slip", "eyepiece", "black corners", "pale", "dim"],
)
def test_what_is_not_the_wing_stays_out(change):
    plain, found = wing_of(PHOTO).mask, wing_of(change(PHOTO)).mask
    assert (plain & found).sum() / (plain | found).sum() > 0.93


def test_a_small_wing_in_a_large_photo_keeps_its_detail():
    large = cv2.copyMakeBorder(PHOTO, 700, 700, 1100, 1100, cv2.BORDER_REPLICATE)
    found, plain = transmitted(cut_out(saved(large, "JPEG", quality=95))), transmitted(wing_of(PHOTO))
    assert cv2.Laplacian(found, -1).std() > 0.7 * cv2.Laplacian(plain, -1).std()


@pytest.mark.parametrize(
    ("rgb", "warning"),
    [
        (PHOTO[:, :520], "cut off by the frame"),
        (cv2.GaussianBlur(PHOTO, (0, 0), 3), "out of focus"),
        (cv2.resize(PHOTO, None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA), "low resolution"),
        (np.vstack([PHOTO, PHOTO[::-1]]), "more than one wing"),
    ],
)
def test_a_doubtful_photo_gets_a_warning(rgb, warning):
    assert warning in wing_of(rgb).warnings


def blank(level=200):
    return np.full((600, 800, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("rgb", "reason"),
    [
        (blank(), "blank"),
        (blank(0), "blank"),
        (np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8), "no wing was found"),
        (cv2.circle(blank(), (300, 300), 5, (0, 0, 0), cv2.FILLED), "specks"),
        (cv2.circle(blank(), (300, 300), 150, (0, 0, 0), cv2.FILLED), "not shaped like a wing"),
        (cv2.ellipse(blank(), (400, 300), (250, 90), 20, 0, 360, (90, 90, 90), cv2.FILLED), "no veins"),
        (np.uint8((np.indices((600, 800, 3))[:2] // 20).sum(axis=0) % 2 * 255), "no wing was found"),
        (cv2.GaussianBlur(PHOTO, (0, 0), 14), "out of focus"),
        (cv2.resize(PHOTO, None, fx=0.14, fy=0.14, interpolation=cv2.INTER_AREA), "pixels long"),
    ],
    ids=["grey", "black", "noise", "speck", "disc", "bare oval", "chequers", "blurred", "tiny"],
)
def test_a_photo_with_no_usable_wing_gets_a_reason(rgb, reason):
    with pytest.raises(BadInput, match=reason):
        wing_of(rgb)


def test_clahe_and_median_match_scikit_image():
    wing = wing_of(simulate_photo(TAXA[3]))
    rim = np.clip(cv2.distanceTransform(np.uint8(wing.mask), cv2.DIST_L2, 5) / prepare._RIM_PX, 0, 1)
    level = skimage.exposure.equalize_adapthist(wing.rgb.mean(axis=2) / 255 * rim, clip_limit=0.5, nbins=32)
    expected = skimage.filters.median(level, skimage.morphology.disk(2))
    assert np.abs(prepared(wing) / 255 - expected)[wing.mask].mean() < 0.05


def test_a_real_mosquito_wing_comes_out_as_its_authors_prepared_it(reference_data):
    folder = reference_data / "mosquito-wings"
    ours = prepared(cut_out((folder / "raw/demo_culex_pipiens.png").read_bytes()))
    theirs = np.asarray(
        Image.open(folder / "processed/demo_culex_pipiens.png").convert("L").resize((384, 192))
    )
    assert likeness(ours, theirs) > 0.85
    assert cut_out((folder / "raw/wing-example-1.png").read_bytes()).quality == "ok"


@given(st.integers(48, 400), st.integers(48, 400), st.integers(0, 12), st.integers(0, 999))
@pytest.mark.filterwarnings("error")
def test_any_scribble_gives_a_wing_or_a_reason(height, width, strokes, seed):
    random = np.random.default_rng(seed)
    rgb = np.full((height, width, 3), random.integers(0, 256, 3), np.uint8)
    for stroke in random.integers(-20, (width + 20, height + 20), (strokes, 3, 2), np.int32):
        cv2.polylines(rgb, [stroke], True, random.integers(0, 256, 3).tolist(), int(random.integers(1, 9)))
    try:
        wing = wing_of(rgb)
    except BadInput:
        return
    assert prepared(wing).shape == (192, 384)
    assert np.isfinite(transmitted(wing)).all()


def test_real_fruit_fly_wings_at_full_size(reference_data):
    for path in (reference_data / "fruit-fly-wings/full-size").iterdir():
        wing = cut_out(path.read_bytes())
        assert wing.quality == "ok"
        assert 0.4 < wing.mask.mean() < 0.8
