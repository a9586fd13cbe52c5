"""Two-view geometry: how well poses explain matched image points."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from kornia.geometry import epipolar
from torch import Tensor

from vision.geometry.cameras import back_project, intrinsics_matrix, project


class Triangulation(NamedTuple):
    depths: Float[Tensor, "2 points"]
    """In each camera, at the rays' closest approach; negative behind the camera."""
    parallax_rad: Float[Tensor, " points"]
    """The angle between the rays. Depths mean little where it is small."""


def fundamental_matrix(
    world_from_camera: Float[Tensor, "2 4 4"], intrinsics_px: Float[Tensor, "2 4"]
) -> Float[Tensor, "3 3"]:
    """The F for which x₂ᵀ F x₁ = 0, whatever the length of the baseline."""
    (first, second), calibration = world_from_camera[:, :3, :3], intrinsics_matrix(intrinsics_px)
    baseline = F.normalize(world_from_camera[0, :3, 3] - world_from_camera[1, :3, 3], dim=0, eps=1e-30)
    essential = epipolar.cross_product_matrix((baseline @ second)[None])[0] @ second.T @ first
    return epipolar.fundamental_from_essential(essential, calibration[0], calibration[1])


def epipolar_errors_px(
    matches_px: Float[Tensor, "2 points 2"],
    world_from_camera: Float[Tensor, "2 4 4"],
    intrinsics_px: Float[Tensor, "2 4"],
) -> Float[Tensor, " points"]:
    """Each match's distance from its epipolar line, averaged over the two images."""
    # kornia guards its divisions with an absolute epsilon, so give the lines normals of about unit length.
    fundamental = fundamental_matrix(world_from_camera, intrinsics_px)[None] * intrinsics_px[:, :2].mean()
    first, second = matches_px[:1], matches_px[1:]
    in_second = epipolar.left_to_right_epipolar_distance(first, second, fundamental)
    in_first = epipolar.right_to_left_epipolar_distance(first, second, fundamental)
    return (in_first + in_second)[0] / 2


def rotation_errors_px(
    matches_px: Float[Tensor, "2 points 2"],
    world_from_camera: Float[Tensor, "2 4 4"],
    intrinsics_px: Float[Tensor, "2 4"],
) -> Float[Tensor, " points"]:
    """For two cameras at one place: how far each match is from where the rotation alone takes it."""
    directions = back_project(matches_px[0], world_from_camera[0], intrinsics_px[0])
    moved, _ = project(directions + world_from_camera[1, :3, 3], world_from_camera[1], intrinsics_px[1])
    errors: Tensor = (moved - matches_px[1]).norm(dim=-1)
    return errors


def triangulate(
    matches_px: Float[Tensor, "2 points 2"],
    world_from_camera: Float[Tensor, "2 4 4"],
    intrinsics_px: Float[Tensor, "2 4"],
) -> Triangulation:
    first, second = back_project(matches_px, world_from_camera, intrinsics_px)
    baseline = (world_from_camera[1, :3, 3] - world_from_camera[0, :3, 3]).expand_as(first)
    normal = torch.linalg.cross(first, second)
    depths = torch.stack([(torch.linalg.cross(baseline, other) * normal).sum(-1) for other in (second, first)])
    parallax = torch.atan2(normal.norm(dim=-1), (first * second).sum(-1))
    return Triangulation(depths / normal.square().sum(-1).clamp_min(1e-30), parallax)
