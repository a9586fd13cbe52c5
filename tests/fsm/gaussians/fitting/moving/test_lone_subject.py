"""The fit of one subject on a plain background."""

import numpy as np
import pytest
import torch

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.moving.lone_subject import fit_lone_subject
from fsm.gaussians.fitting.silhouettes import plain_background
from tests.fsm.gaussians.toy_world import ball, ball_error, camera, render, training_view, wall

BLUE = (0.1, 0.2, 0.9)
FLIGHT = 1.2


def jumping_views(count, *others):
    """Each time has one camera, far round from the one before."""
    times = np.linspace(0, 1, count).tolist()
    cameras = [camera([3 * np.sin(2.4 * n), np.sin(n), -3 * np.cos(2.4 * n)], time) for n, time in enumerate(times)]
    return [training_view(view, render(view, ball(view.time, FLIGHT), *others, background=BLUE)[0]) for view in cameras]


def test_only_a_plain_background_is_taken_for_one():
    assert plain_background(jumping_views(5)).tolist() == pytest.approx(BLUE)
    assert plain_background(jumping_views(5, wall())) is None


@pytest.mark.slow
def test_each_time_is_seen_from_the_sides_that_only_other_times_showed():
    views = jumping_views(40)
    model = fit_lone_subject(
        views, plain_background(views), 100, np.random.default_rng(0), torch.device("cpu"), Checkpoint()
    )
    for time in (0.1, 0.5, 0.9):
        assert ball_error(model, camera([0.3, -2, -2.2], time), FLIGHT, background=BLUE) < 0.25
