"""The fit of a rig, and its parts."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.moving.colour_correction import ColourCorrection
from fsm.gaussians.fitting.moving.nodes import NodeGraph
from fsm.gaussians.fitting.moving.rig import fit_rig
from fsm.gaussians.fitting.moving.rig_layout import find_rig
from fsm.gaussians.motion import node_transforms
from tests.fsm.gaussians.toy_world import WALL_Z, ball, ball_error, camera, render, training_view, wall

CPU = torch.device("cpu")
CENTRES = [[x, y, -3] for x in (-1.5, -0.5, 0.5, 1.5) for y in (-0.8, 0.8)]


def test_a_rig_needs_fixed_cameras_that_share_their_times():
    views = [camera(centre, time) for time in (0, 0.5, 1) for centre in CENTRES]
    rig = find_rig(views[:-1], max_times=9)  # One camera dropped its last frame.
    assert rig.times == [0, 0.5, 1]
    assert [list(at_once.values()) for at_once in rig.views] == [[*range(8)], [*range(8, 16)], [*range(16, 23)]]
    assert rig.canonical == 1
    assert find_rig(views, max_times=2).times == [0, 1]
    assert find_rig([view._replace(time=index) for index, view in enumerate(views)], 9) is None
    assert find_rig([camera([x, y, z - time], time) for time in (0, 0.5, 1) for x, y, z in CENTRES], 9) is None


def test_the_canonical_time_has_every_camera_that_another_time_has():
    dropped = [(0, CENTRES[0]), (1, CENTRES[7])]
    views = [camera(centre, time) for time in (0, 0.5, 1) for centre in CENTRES if (time, centre) not in dropped]
    rig = find_rig(views, max_times=2)  # Even spacing alone would leave out the one time with all the cameras.
    assert rig.times == [0, 0.5, 1]
    assert all(at_once.keys() <= rig.views[rig.canonical].keys() for at_once in rig.views)


def test_cameras_are_corrected_to_their_average_whatever_the_render_gets_wrong():
    scene = torch.rand(3, 40, 40, generator=torch.Generator().manual_seed(0))
    rendered = scene.clone()
    rendered[:, :8] = 1
    gains = {4: 0.8, 7: 1.2}
    correction = ColourCorrection(gains, CPU)
    for _ in range(20):
        for index, gain in gains.items():
            correction.update(index, gain * scene, rendered)
    assert_close(correction.correct(4, 0.8 * scene), scene, atol=0.02, rtol=0)


def test_rigid_motion_costs_nothing_and_only_edges_between_parting_things_tear():
    graph = NodeGraph.covering(ball(0.5, 0), 40)
    nodes = graph.nodes
    unturned, half_turn = torch.eye(4)[[0, 3], None].expand(2, 40, 4)
    at_rest = graph.rigidity_loss(node_transforms(nodes, 0 * nodes, unturned))
    assert_close(graph.rigidity_loss(node_transforms(nodes, nodes * torch.tensor([-2, -2, 0]), half_turn)), at_rest)
    is_right = nodes[:, :1] > 0
    parted = node_transforms(nodes, 5.0 * is_right.expand(-1, 3), unturned)
    assert graph.rigidity_loss(parted) > 2 * at_rest
    assert_close(graph.torn(parted).edge_weights == 0, is_right[graph.neighbours, 0] != is_right)


@pytest.mark.slow
def test_a_fast_ball_is_solid_from_a_new_place_between_times_and_the_wall_stands_still():
    flight = 0.9
    cameras = [camera(centre, time) for time in (0, 0.5, 1) for centre in CENTRES]
    images, depths = zip(*(render(view, wall(), ball(view.time, flight)) for view in cameras), strict=True)
    depths = torch.stack(depths[8:16]).double()
    views = list(map(training_view, cameras, images))
    model = fit_rig(
        views, find_rig(cameras, 9), depths, depths.isfinite(), 200, np.random.default_rng(0), CPU, Checkpoint()
    )
    for time in (0.25, 0.75, 1):
        assert ball_error(model, camera([0, 0, -3], time), flight, wall()) < 0.2
    on_wall = model.placement.to_world(model.parameters.means)[:, 2] > WALL_Z - 0.3
    assert model.motion.is_moving[on_wall].float().mean() < 0.15
