import numpy as np
import pytest

from trapnet.core.wings import alignment
from trapnet.core.wings.prepare import cut_out
from trapnet.core.wings.simulator import simulate_jpeg
from trapnet.core.wings.views import transmitted


@pytest.mark.parametrize(
    "flip", [np.eye(3), [[-1, 0, 383], [0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, -1, 191], [0, 0, 1]]]
)
def test_a_shifted_shrunken_or_flipped_wing_is_put_back(flip):
    picture = transmitted(cut_out(simulate_jpeg()))
    move = np.array([[1.06, 0.03, -14], [-0.02, 1.05, 3], [0, 0, 1]]) @ flip
    pose = alignment.find_pose(alignment.warp(picture, move, 1), alignment.learn_template([picture]))
    places = np.array([[60, 190, 320], [80, 140, 90], [1, 1, 1]])
    assert move @ pose @ places == pytest.approx(places, abs=1.5)


def test_a_picture_with_no_veins_stays_where_it_is():
    template = alignment.learn_template([transmitted(cut_out(simulate_jpeg()))])
    assert alignment.find_pose(np.ones((192, 384), np.float32), template) == pytest.approx(np.eye(3))
