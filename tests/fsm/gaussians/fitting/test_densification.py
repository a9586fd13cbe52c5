from dataclasses import replace

import torch
from torch.testing import assert_close

from fsm.gaussians.fitting.densification import PositionGradientStats, densify_and_prune
from fsm.gaussians.parameters import GaussianParameters


def needles(count):
    """Gaussians at the origin that are long in their own y, which a quarter turn about x points along z."""
    log_scales = torch.tensor([0.1, 2, 0.1]).log().repeat(count, 1)
    quaternions = torch.tensor([1.0, 1, 0, 0]).repeat(count, 1)
    harmonics = torch.zeros(count, 1, 3)
    return GaussianParameters(torch.zeros(count, 3), log_scales, quaternions, torch.zeros(count), harmonics)


def densify(gaussians, sums, target_count, counts=1):
    stats = PositionGradientStats(gaussians)
    stats.sums += torch.tensor(sums)
    stats.counts += torch.tensor(counts)
    return densify_and_prune(gaussians, stats, target_count)


def test_gradients_are_scaled_by_distance_and_counted_where_they_are_not_zero():
    gaussians = needles(2)
    gaussians.means.grad = torch.tensor([[3.0, 4, 0], [0, 0, 0]])
    stats = PositionGradientStats(gaussians)
    for distance in (2.0, 10.0):
        stats.update(gaussians.means, torch.tensor([0, 0, -distance]))
    assert stats.sums.tolist() == [5 * 2 + 5 * 10, 0]
    assert stats.counts.tolist() == [2, 0]


def test_faint_gaussians_are_pruned_and_the_largest_gradient_is_split_along_its_longest_axis():
    gaussians = replace(needles(4), opacity_logits=torch.tensor([0.021, 0.019, 0.5, 0.5]).logit())
    densified, old_indices = densify(gaussians, [1, 9, 5, 2], target_count=4)
    assert old_indices.tolist() == [0, 3, 2, 2]
    assert_close(densified.means[2:], torch.tensor([[0, 0, -0.7 * 2], [0, 0, 0.7 * 2]]))
    assert_close(densified.log_scales[3].exp(), torch.tensor([0.1, 0.65 * 2, 0.1]))


def test_a_round_gaussian_is_split_along_one_axis_only():
    densified, _ = densify(replace(needles(3), log_scales=torch.zeros(3, 3)), [1, 0, 0], target_count=4)
    assert_close(densified.log_scales[3].exp(), torch.tensor([0.65, 1, 1]))


def test_the_score_divides_by_the_root_of_the_number_of_views():
    # The scores are 4, 5 and 3. The largest mean is the first's, and the largest sum the last's.
    _, old_indices = densify(needles(3), [4, 10, 12], target_count=4, counts=[1, 4, 16])
    assert old_indices.tolist() == [0, 2, 1, 1]


def test_growth_stops_at_the_target_or_at_a_third():
    counts = [len(densify(needles(9), [1] * 9, target_count)[0]) for target_count in (5, 11, 100)]
    assert counts == [9, 11, 12]


def test_pruning_never_removes_every_gaussian():
    densified, _ = densify(replace(needles(2), opacity_logits=torch.full((2,), -9.0)), [0, 0], target_count=2)
    assert len(densified) == 2
