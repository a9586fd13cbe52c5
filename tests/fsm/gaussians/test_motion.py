"""Skinning, trajectories, and storing them."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from fsm.gaussians.model import GaussianModel, Placement
from fsm.gaussians.motion import Motion
from fsm.gaussians.parameters import covariances_from
from fsm.gaussians.skinning import STILL, reference_skin, skin
from fsm.gaussians.storage import restore_gaussians, store_gaussians
from tests.fsm.gaussians.toy_world import opaque

CPU = torch.device("cpu")


def swinging():
    """Two needles at x = 1, along x. The second follows a node that rises as t², and turns 90° about z by t = 1."""
    needles = opaque(torch.tensor([[1.0, 0, 0]] * 2), 0.1, torch.ones(2, 3))
    needles.log_scales[:, 0] = 0
    needles.quaternions[:, 1:] = 0
    times = torch.tensor([0, 0.25, 0.5, 0.75, 1])
    translations = torch.tensor([0, 0, 1]) * times[:, None, None] ** 2
    rotations = torch.stack([(math.pi / 4 * times).cos(), 0 * times, 0 * times, (math.pi / 4 * times).sin()], dim=1)
    indices = torch.tensor([[STILL] * 4, [0] * 4], dtype=torch.int32)
    motion = Motion(
        torch.zeros(1, 3), times, translations, rotations[:, None], torch.ones(5, 1), indices, torch.full((2, 4), 0.25)
    )
    return GaussianModel(needles, Placement((0, 0, 0), 1, 0.1), (1.0, 0.5, 0.0), motion=motion)


def test_the_kernels_give_the_values_and_gradients_of_the_reference():
    torch.manual_seed(0)
    means, quaternions, transforms, weights = (torch.randn(30, size, requires_grad=True) for size in (3, 4, 16, 4))
    indices = torch.randint(30, (30, 4), dtype=torch.int32)
    indices[::3] = STILL
    grads = torch.randn(30, 3), torch.randn(30, 4)
    results = []
    for function in (skin, reference_skin):
        outputs = function(means, quaternions, transforms, indices, weights)
        results.append([*outputs, *torch.autograd.grad(outputs, (means, quaternions, transforms, weights), grads)])
    assert_close(*results, atol=1e-4, rtol=1e-4)


def test_a_gaussian_moves_and_turns_with_its_node_and_a_still_one_stays():
    posed = swinging().visible_at(1)
    assert_close(posed.means, torch.tensor([[1.0, 0, 0], [0, 1, 1]]))
    variances = covariances_from(posed.quaternions, posed.log_scales)[:, [0, 3, 5]]
    assert_close(variances, torch.tensor([[1, 0.01, 0.01], [0.01, 1, 0.01]]))


def test_a_throw_is_a_parabola_between_knots_and_rests_after_the_last():
    heights = [float(swinging().visible_at(time).means[1, 2]) for time in (0.1, 0.6, 3)]
    assert heights == pytest.approx([0.01, 0.36, 1], abs=1e-6)


def test_a_retiring_node_stays_opaque_for_half_of_the_way_to_the_next_knot():
    model = swinging()
    model.motion.presences[2:] = 0
    opacities = [
        model.visible_at(time).opacity_logits.sigmoid() / torch.tensor(3).sigmoid() for time in (0.375, 0.4375, 0.5)
    ]
    assert_close(opacities, [torch.tensor([1.0, 1]), torch.tensor([1, 0.5]), torch.tensor([1.0])])


def test_stored_gaussians_move_as_before():
    restored = restore_gaussians(*store_gaussians(swinging()), CPU)
    assert_close(restored.visible_at(0.3).tensors, swinging().visible_at(0.3).tensors)
    assert restored.background == (1, 0.5, 0)


@pytest.mark.parametrize(
    "damage",
    [
        {"node_indices": torch.tensor([[0, 0, 0, 1]] * 2, dtype=torch.int32)},
        {"node_indices": torch.tensor([[0, 0, 0, -1]] * 2, dtype=torch.int32)},
        {"node_weights": torch.ones(1, 4)},
        {"knot_times": torch.zeros(5)},
        {"nodes": torch.full((1, 3), torch.nan)},
    ],
)
def test_damaged_motion_never_reaches_the_kernels(damage):
    model = swinging()
    with pytest.raises(ValueError, match="motion"):
        restore_gaussians(*store_gaussians(replace(model, motion=replace(model.motion, **damage))), CPU)
