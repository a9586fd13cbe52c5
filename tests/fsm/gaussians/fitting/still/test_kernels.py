"""The fit's CPU kernels against their reference implementations in PyTorch."""

import pytest
import torch
from torch.testing import assert_close

from fsm.gaussians.fitting.still.loss import photometric_gradient, photometric_loss
from fsm.gaussians.fitting.still.optimizer import AutogradOptimizer
from fsm.gaussians.fitting.still.simd_optimizer import SimdOptimizer
from fsm.gaussians.fitting.still.table import VIEW_COUNT, Rates, gaussians_in, new_table
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import Pinhole
from vision.geometry.poses import look_along

SIZE = (37, 50)
RATES = Rates(1e-3, 1e-2, 5e-3, 5e-2, 2e-2, 3e-3)


def scattered(count, terms):
    """Some are behind the cameras, some off their images, and some too dark to have a colour."""
    torch.manual_seed(0)
    shapes = torch.randn(count, 3) * 1.5, torch.randn(count, 3) * 0.7 - 2.5, torch.randn(count, 4)
    return new_table(GaussianParameters(*shapes, torch.randn(count) - 1, torch.randn(count, terms, 3) / 2))


def camera(x):
    centre = torch.tensor([x, 0.4, -2.5])
    pose = look_along(centre, -centre, torch.tensor([0.1, 1, 0]))
    return Pinhole(pose, torch.tensor([45.0, 40, 24, 20]), SIZE, 0.3)


@pytest.mark.parametrize(("stored_terms", "terms"), [(1, 1), (4, 4), (16, 9), (16, 16)])
def test_the_kernels_render_and_step_as_autograd_does(stored_terms, terms):
    table = initial = scattered(700, stored_terms)
    for x in (-1, 0.5, 2):  # Each step starts from the same table, as Adam would blow up the rounding of the last.
        fast, reference = SimdOptimizer(table), AutogradOptimizer(table)
        image, expected = (each.render(camera(x), terms, colour_only=x > 1) for each in (fast, reference))
        assert_close(image, expected, atol=2e-3, rtol=1e-4)
        gradient = torch.randn_like(expected)
        assert_close(fast.step(gradient, RATES), reference.step(gradient, RATES), atol=0.1, rtol=2e-3)
        table = reference.table()
        assert torch.isclose(fast.table(), table, atol=1e-4, rtol=2e-3).float().mean(dim=0).min() > 0.99
    unseen = table[:, VIEW_COUNT] == 0
    assert 10 < unseen.sum() < 500
    assert torch.equal(fast.table()[unseen], initial[unseen])
    changed = (gaussians_in(table).harmonics != gaussians_in(initial).harmonics).any(dim=0).all(dim=1)
    assert changed.tolist() == [term < terms for term in range(stored_terms)]


@pytest.mark.parametrize("size_hw", [(1, 2), (20, 33), (101, 17)])
def test_the_gradient_kernel_is_that_of_the_loss(size_hw):
    torch.manual_seed(0)
    target = torch.rand(3, *size_hw)
    image = (target + 0.1 * torch.randn_like(target)).requires_grad_()
    gradient = torch.full_like(target, torch.nan)
    photometric_gradient(image, target, 0.3, out=gradient)
    assert_close(gradient, torch.autograd.grad(photometric_loss(image, target, 0.3), image)[0], atol=1e-4, rtol=1e-4)
