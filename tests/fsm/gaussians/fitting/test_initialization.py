"""Initialising Gaussians for a wall at z = 4, with no network and no scene."""

import numpy as np
import torch
from torch.testing import assert_close

from fsm.gaussians.fitting.initialization import initialize_gaussians
from fsm.gaussians.fitting.views import TrainingView
from fsm.gaussians.model import View

SIDE = 12
IMAGE = torch.tensor([0.9, 0.5, 0.2]).view(3, 1, 1).expand(3, SIDE, SIDE)


def view_from(x, time):
    pose = torch.eye(4, dtype=torch.float64)
    pose[0, 3] = x
    return TrainingView(View(pose, pose.new_tensor([12, 12, 6, 6]), (SIDE, SIDE), time), lambda: IMAGE)


VIEWS = [view_from(-0.1, 0), view_from(0, 0.5), view_from(0.1, 1)]


def initialize(depths):
    def depth_of(index):
        return torch.full((SIDE, SIDE), depths[index])

    return initialize_gaussians(VIEWS, depth_of, np.random.default_rng(0), count=SIDE * SIDE)


def test_a_static_scene_starts_on_the_surface_without_points_that_other_views_see_through():
    model = initialize([4.0, 3.0, 4.0])
    assert len(model.parameters) == SIDE * SIDE
    assert model.placement.unit == 4
    assert_close(model.in_world(time=0).means[:, 2], torch.full((SIDE * SIDE,), 4.0))


def test_no_gaussian_starts_where_a_view_shows_empty_space():
    left_half = torch.full((SIDE, SIDE), 4.0).index_fill(1, torch.arange(SIDE // 2, SIDE), torch.inf)
    model = initialize_gaussians(VIEWS, lambda _: left_half, np.random.default_rng(0), count=SIDE * SIDE)
    assert model.in_world(time=0).means[:, 0].max() < 0
