"""Jointed figures, their shadows, and the ways of filming them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fsm.generated.filming import film
from tests.fsm.motion.conftest import walker


def lowest_point(figure, time):
    centres, rotations = figure.pose(time)
    reaches = np.linalg.norm(rotations[:, 1] * [part.half_size for part in figure.parts], axis=1)
    return (centres[:, 1] + reaches)[:12].max()


def test_a_figure_stands_on_the_ground_unless_it_jumps():
    (figure,) = walker(cycles=1).world.figures
    times = np.linspace(0, 1, 40)
    assert [lowest_point(figure, time) for time in times] == pytest.approx([0.99] * 40)
    heights = [0.99 - lowest_point(replace(figure, jump_height=0.4), time) for time in times]
    assert (min(heights), max(heights)) == pytest.approx((0, 0.4), abs=0.01)


def test_the_masks_cover_all_that_differs_from_the_still_world():
    world, path, _ = walker()
    shot = path.poses(np.array([0.5])), path.intrinsics_px((48, 64), 1), torch.tensor([0.5]), (48, 64)
    moving, still = world.render(*shot), world.without_motion().render(*shot)
    ground = moving.subjects[0] == 0
    assert 0.03 < moving.subjects.mean() < 0.3
    assert moving.shadows[0, ground].max() == pytest.approx(0.4)
    assert (still.subjects.max(), still.shadows.max()) == (0, 0)
    unclipped = ground & (still.images[0].amax(dim=0) < 1)
    torch.testing.assert_close(moving.images[0][:, unclipped], (still.images[0] * (1 - moving.shadows))[:, unclipped])
    columns = torch.arange(64.0).expand(48, 64)
    assert columns[ground & (moving.shadows[0] > 0.2)].mean() > columns[~ground].mean()  # The lamp is on the left.


@pytest.mark.parametrize(
    ("filming", "places", "times"), [("path", 12, 12), ("jumping", 12, 12), ("fixed", 1, 12), ("rig", 4, 3)]
)
def test_each_way_of_filming_has_its_places_and_times(filming, places, times):
    shots = film(np.random.default_rng(0), walker().path, filming, 12)
    assert (len(shots.world_from_camera.unique(dim=0)), len(shots.times.unique())) == (places, times)
    assert shots.times[[0, -1]].tolist() == [0, 1]
