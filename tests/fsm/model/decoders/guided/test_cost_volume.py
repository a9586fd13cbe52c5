import math

import pytest
import torch
from torch.testing import assert_close

from fsm.model.decoders.guided.cost_volume import add_contrast_channel, build_cost_volume, reference_cost_volume
from fsm.model.decoders.guided.warping import sweep_matrices
from tests.fsm.model.conftest import cameras_at

both_implementations = pytest.mark.parametrize("build", [reference_cost_volume, build_cost_volume])


def random_matrices(targets, sources):
    return torch.eye(3, 4) + 0.1 * torch.randn(targets, sources, 3, 4)


@both_implementations
def test_the_features_of_three_flat_views_by_hand(build):
    colours_and_contrasts = torch.tensor([[0.2, 0.4, 0.6, 1], [0.2, 0.4, 0.6, 1], [0.26, 0.34, 0.66, -0.5]])
    images = colours_and_contrasts.view(1, 3, 4, 1, 1).expand(-1, -1, -1, 4, 4)
    weights = torch.tensor([[[0.5, 1 / 3], [0.25, 1 / 3], [0.25, 1 / 3]]])
    features = build(images, torch.eye(3, 4).expand(1, 3, 3, 4), weights, torch.zeros(1, 4, 4, 1))[0, 1, 1, 0]

    # The pairs (0, 1), (0, 2) and (1, 2) weigh 2:2:1 in the first weighting, and 1:1:1 in the second. The first pair
    # agrees. The others, 3/5 or 2/3 of the weight, differ by 0.06 in colour and by 1.5 in contrast.
    differing = (3 / 5, 2 / 3)
    expected = [
        *(0.215, 0.385, 0.615),  # Three quarters of the first colour, and a quarter of the last
        *(4 * math.sqrt(0.06 * fraction) for fraction in differing),
        *(1.5 * fraction for fraction in differing),
        *((1 - fraction) * 2 / 2.1 - fraction / 1.35 for fraction in differing),
        1 / 3 + 2 / 3 / (1 + 4**2),  # 0.06 is four times the tight tolerance,
        1 / 3 + 2 / 3 / (1 + 1**2),  # and equal to the loose one.
        0.75 * 1 + 0.25 * 0.5,
        1.001,
        1.001 * math.sqrt(2 * 3 / 9),
    ]
    assert_close(features, torch.tensor(expected))


@both_implementations
def test_the_cost_is_lowest_at_the_true_depth(build):
    # A wall at inverse depth 0.5, with a focal length of 16: sources 0.25 to each side see it shifted by 2 pixels.
    wall = torch.rand(3, 8, 20)
    images = add_contrast_channel(torch.stack([wall[..., :16], wall[..., 4:]])[None])
    target = cameras_at([[0.0, 0, 0]], [16, 16, 8, 4])
    sources = cameras_at([[-0.25, 0, 0], [0.25, 0, 0]], [16, 16, 8, 4]).at(None)
    matrices = sweep_matrices(target, (8, 16), sources, (8, 16), torch.tensor([[0.0, 1]]))
    disparities = torch.linspace(0, 1, 5).expand(1, 8, 16, 5)
    volume = build(images, matrices, torch.full((1, 2, 2), 0.5), disparities)[0, :, 4:12]
    assert (volume[..., 3].argmin(dim=-1) == 2).all()
    assert_close(volume[:, :, 2, :3].movedim(-1, 0), wall[..., 6:14], atol=2e-3, rtol=0)


@pytest.mark.parametrize(("size_hw", "candidates", "pool"), [((32, 32), 12, 2), ((5, 7), 3, 1)])
@pytest.mark.parametrize("masked", [False, True])
def test_the_fused_kernel_matches_the_reference_implementation(size_hw, candidates, pool, masked):
    images = add_contrast_channel(torch.rand(2, 4, 3, 24, 32))
    matrices = random_matrices(2, 4)
    matrices[0, 1] *= -1  # A source that faces away
    visibility = torch.rand(2, 4, 1, 24, 32) if masked else None
    arguments = images, matrices, torch.rand(2, 4, 2), torch.rand(2, *size_hw, candidates), pool, visibility
    errors = (build_cost_volume(*arguments) - reference_cost_volume(*arguments)).abs()
    assert errors.max() < 0.02
    assert errors.mean() < 1e-4


def test_threads_share_the_rows(monkeypatch):
    arguments = torch.rand(1, 3, 4, 8, 8), random_matrices(1, 3), torch.rand(1, 3, 2), torch.rand(1, 8, 8, 2), 2
    volumes = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        volumes.append(build_cost_volume(*arguments))
    assert torch.equal(*volumes)


def test_neither_the_order_of_views_nor_a_view_of_no_weight_matters():
    images = torch.rand(1, 4, 4, 8, 8)
    disparities = torch.rand(1, 8, 8, 2)
    matrices = random_matrices(1, 4)
    weights = torch.rand(1, 4, 2)
    weights[:, 3] = 0
    fewer = [2, 0, 1]
    assert_close(
        build_cost_volume(images, matrices, weights, disparities),
        build_cost_volume(images[:, fewer], matrices[:, fewer], weights[:, fewer], disparities),
    )


def test_contrast_ignores_brightness_and_nearly_ignores_gain():
    images = torch.rand(1, 1, 3, 8, 8)
    contrast = add_contrast_channel(images)[:, :, 3]
    assert contrast.std() > 0.5
    assert_close(add_contrast_channel(2 * images + 0.3)[:, :, 3], contrast, atol=1e-4, rtol=0.1)
