import base64
import io

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from trapnet.core.errors import BadInput
from trapnet.dashboard.figures import change
from trapnet.dashboard.sessions import Sessions
from trapnet.dashboard.settings import DashboardSettings
from trapnet.dashboard.waveform import views_of
from trapnet.v1.surveillance_pb2 import Abundance


def weeks(*counts, nights=14):
    return [
        None
        if count is None
        else Abundance(count=count, trap_nights=nights, abundance={"value": count / nights})
        for count in counts
    ]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((50, 48, 52, 50, 49, 51, 50, 100), ("rising", "+100%")),
        ((50, 48, 52, 50, 49, 51, 50, 10), ("falling", "−80%")),
        ((10, 90, 20, 80, 10, 90, 20, 100), ("no clear change", "+100%")),
        ((1, 1, 1, 1, 1, 1, 1, 2), ("no clear change", "+100%")),
        ((20, 28, 40, 56, 80, 112, 160, 224), ("rising", "+120%")),
        ((0, 0, 0, 0, 0, 0, 0, 9), ("rising", "from zero")),
        ((None, 10, 30), ("too early to tell", "+200%")),
        ((50, 50, 50, None), ("", "")),
        ((50, None, None, None, None, 90), ("", "")),
    ],
)
def test_a_change_is_called_only_beyond_the_usual_swings(counts, expected):
    assert change(weeks(*counts)) == expected


@pytest.mark.parametrize("clumping", [0.001, 0.1, 0.3])
def test_a_steady_population_is_seldom_called_changing(clumping):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1 / clumping, 80 * clumping, (1_500, 8)))
    assert np.mean([change(weeks(*row))[0] != "no clear change" for row in counts]) < 0.09


@settings(max_examples=15)
@given(st.integers(150, 1_200), st.sampled_from([4_000, 8_000, 48_000, 250_000]), st.floats(0.03, 0.6))
def test_the_spectrum_peaks_at_the_tone_and_the_trace_keeps_its_height(tone_hz, rate_hz, length_s):
    samples = 0.1 * np.sin(2 * np.pi * tone_hz * np.arange(int(length_s * rate_hz)) / rate_hz)
    soundfile.write(file := io.BytesIO(), samples, rate_hz, format="WAV")
    views = views_of(file.getvalue())
    assert max(views.spectrum, key=lambda point: point[1])[0] == pytest.approx(tone_hz, abs=15)
    assert max(height for _, height in views.trace) == pytest.approx(0.1, abs=0.03)
    assert len(views.trace) <= 2_400


def test_a_cookie_hides_its_key_and_opens_only_with_the_same_secret():
    first, replica, stranger = (
        Sessions(DashboardSettings.read(dashboard_secret=letter * 20)) for letter in "aab"
    )
    cookie = first.begin("tn_the key")
    assert b"the key" not in base64.urlsafe_b64decode(cookie)
    assert replica.open(cookie).key == "tn_the key"
    assert [stranger.open(cookie), first.open(cookie[:-8]), first.open("é")] == [None] * 3


def test_sessions_and_links_expire():
    sessions = Sessions(DashboardSettings.read(dashboard_session_hours=1e-15))
    assert sessions.open(sessions.begin("key")) is None
    assert sessions.redeem(sessions.link("key", lasts_s=-1).partition("=")[2]) is None


def test_a_wrong_tile_address_names_its_setting():
    with pytest.raises(BadInput, match="TRAPNET_MAP_TILES: give an address"):
        DashboardSettings.read(map_tiles="tiles.example.org")
