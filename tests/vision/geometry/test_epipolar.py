"""Epipolar errors and triangulation."""

import math

import torch
from hypothesis import given
from kornia.geometry import epipolar as kornia_epipolar
from torch.testing import assert_close

from tests.vision.geometry.conftest import DOWN, INTRINSICS, random_poses, seeds, tensor
from vision.geometry import cameras, epipolar, poses


def test_epipolar_error_of_a_sideways_pair_is_the_vertical_offset():
    pair = poses.pose_from(torch.eye(3, dtype=torch.float64).repeat(2, 1, 1), tensor([[0, 0, 0], [1e-5, 0, 0]]))
    matches = tensor([[[5, 7]], [[1, 10]]])
    assert_close(epipolar.epipolar_errors_px(matches, pair, INTRINSICS.repeat(2, 1)), tensor([3]))


@given(seeds)
def test_true_matches_have_no_error_and_triangulate_to_their_depths(seed):
    pair = random_poses(seed, 2)
    intrinsics = torch.stack([INTRINSICS, 2 * INTRINSICS])
    matches, depths = cameras.project(3 * random_poses(seed + 1, 6)[:, :3, 3], pair, intrinsics)
    assert epipolar.epipolar_errors_px(matches, pair, intrinsics).max() < 1e-4
    assert_close(epipolar.triangulate(matches, pair, intrinsics).depths, depths, atol=1e-5, rtol=1e-5)


@given(seeds)
def test_errors_are_those_of_kornia(seed):
    pair = random_poses(seed, 2)
    intrinsics = torch.stack([INTRINSICS, 2 * INTRINSICS])
    matches = 30 * random_poses(seed + 1, 12)[:, :2, 3].reshape(2, 6, 2)
    first, second = pair.inverse()[:, :3].split(1)
    essential = kornia_epipolar.essential_from_Rt(first[..., :3], first[..., 3:], second[..., :3], second[..., 3:])
    calibrations = cameras.intrinsics_matrix(intrinsics).split(1)
    fundamental = 1e6 * kornia_epipolar.fundamental_from_essential(essential, *calibrations)  # To dwarf its epsilon
    in_second = kornia_epipolar.left_to_right_epipolar_distance(matches[:1], matches[1:], fundamental)
    in_first = kornia_epipolar.right_to_left_epipolar_distance(matches[:1], matches[1:], fundamental)
    assert_close(epipolar.epipolar_errors_px(matches, pair, intrinsics), (in_first + in_second)[0] / 2)


def test_a_stereo_pair_triangulates_as_focal_length_times_baseline_over_disparity():
    # The depth is 50 * 2 / (16 - -9) = 4. The first ray is the optical axis, and the second meets it at atan(2 / 4).
    pair = poses.pose_from(torch.eye(3).double().repeat(2, 1, 1), tensor([[0, 0, 0], [2, 0, 0]]))
    depths, parallax = epipolar.triangulate(tensor([[[16, 12]], [[-9, 12]]]), pair, INTRINSICS.repeat(2, 1))
    assert_close(depths, tensor([[4], [4]]))
    assert_close(parallax, tensor([math.atan(2 / 4)]))


def test_a_turn_of_45_degrees_moves_the_image_centre_by_one_focal_length():
    # After a turn to the right, the point is at x = 16 - 50. The second match is off by (3, 4).
    pair = poses.look_along(tensor([[1, 2, 3]] * 2), tensor([[0, 0, 1], [1, 0, 1]]), DOWN)
    matches = tensor([[[16, 12], [16, 12]], [[-34, 12], [-31, 16]]])
    assert_close(epipolar.rotation_errors_px(matches, pair, INTRINSICS.repeat(2, 1)), tensor([0, 5]))
