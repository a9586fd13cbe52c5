"""Coarse harmonics keep their colours from the given viewpoints."""

import pytest
import torch

from fsm.gaussians.files.harmonic_rounding import round_harmonics
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.spherical_harmonics import harmonics_to_rgb


@pytest.mark.parametrize(("centre", "step"), [([0.0, 0, -8], 1 / 8), ([0.0, 0, 0], 1 / 16)])
def test_steps_are_coarse_for_a_narrow_range_of_views_and_the_colours_stay(centre, step):
    torch.manual_seed(0)
    means, harmonics = torch.randn(500, 3) / 4, torch.randn(500, 16, 3) / 20
    viewpoints = torch.randn(24, 3) + torch.tensor(centre)
    rounded = round_harmonics(GaussianParameters(means, means, torch.ones(500, 4), means[:, 0], harmonics), viewpoints)
    assert not (rounded[:, 1:] % step).any()
    assert (rounded[:, 1:] % (2 * step)).any()
    errors = [harmonics_to_rgb(rounded, means - eye) - harmonics_to_rgb(harmonics, means - eye) for eye in viewpoints]
    assert torch.stack(errors).std() < 0.02  # Plain rounding to an eighth gives 0.04.
