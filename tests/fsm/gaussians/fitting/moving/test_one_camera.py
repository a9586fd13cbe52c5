"""The fit of a scene from one camera, given its true layers."""

from dataclasses import replace

import numpy as np
import torch

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.moving.one_camera import fit_one_camera
from fsm.gaussians.fitting.moving.subject_targets import LayeredInputs
from fsm.gaussians.model import GaussianModel, Placement
from tests.fsm.gaussians.toy_world import ball, ball_error, camera, render, training_view, wall

FLIGHT = 1.5
CAMERAS = [camera([time - 0.5, 0, -3], time) for time in (0, 0.5, 1)]


def fit(balls):
    def subjects(view):
        alone, depth = render(CAMERAS[view], replace(balls[view], harmonics=0 * balls[view].harmonics))
        return torch.stack([2 * alone[0], depth.clamp(max=4)])

    def scene_flow(source, target):
        return torch.tensor([FLIGHT / 2 * (target - source), 0, 0]).view(3, 1, 1)

    views = [training_view(view, render(view, wall(), thing)[0]) for view, thing in zip(CAMERAS, balls, strict=True)]
    still = wall()
    still = replace(still, harmonics=torch.nn.functional.pad(still.harmonics, (0, 0, 0, 3)))
    background = GaussianModel(still, Placement((0, 0, 0), 1, 0.1))
    return fit_one_camera(
        LayeredInputs(views, subjects, scene_flow), background, 30, np.random.default_rng(0), Checkpoint()
    )


def test_a_subject_that_can_be_tracked_persists_and_is_solid_between_times():
    model = fit([ball(view.time, FLIGHT) for view in CAMERAS])
    assert model.motion.presences.all()
    assert ball_error(model, camera([0, 0, -3], 0.75), FLIGHT, wall()) < 0.25


def test_a_subject_that_changes_gets_a_new_generation():
    balls = [ball(view.time, FLIGHT) for view in CAMERAS]
    balls[2] = replace(balls[2], harmonics=balls[2].harmonics.flip(2))
    assert fit(balls).motion.presences.unique(dim=1).T.tolist() == [[0, 0, 1], [1, 1, 0]]


def test_nothing_moves_where_the_masks_are_empty():
    assert not fit([ball(9, 99)] * 3).is_dynamic
