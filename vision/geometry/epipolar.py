"""Two-view geometry: how well poses explain matched image points. Poses and intrinsics have a row for each view."""

from typing import NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vision.geometry.cameras import Intrinsics, back_project, intrinsics_matrix, project
from vision.geometry.poses import Poses

Matches: TypeAlias = Float[Tensor, "2 points 2"]  # Each point's (x, y) in the first image, and in the second
PerMatch: TypeAlias = Float[Tensor, " points"]


class Triangulation(NamedTuple):
    """Where the two rays of each match meet."""

    depths: Float[Tensor, "2 points"]  # In each camera, at the rays' closest approach; negative behind the camera
    parallax_rad: PerMatch  # The angle between the rays. Depths mean little where it is small.


def fundamental_matrix(world_from_camera: Poses, intrinsics_px: Intrinsics) -> Float[Tensor, "3 3"]:
    """Return the F for which x₂ᵀ F x₁ = 0, whatever the length of the baseline."""
    first, second = world_from_camera[:, :3, :3]
    baseline = F.normalize(world_from_camera[0, :3, 3] - world_from_camera[1, :3, 3], dim=0, eps=1e-30)
    essential = second.T @ torch.linalg.cross(baseline[:, None], first, dim=0)  # R₂ᵀ [b]ₓ R₁
    first_inverse, second_inverse = intrinsics_matrix(intrinsics_px).inverse()
    fundamental: Tensor = second_inverse.T @ essential @ first_inverse
    return fundamental


def epipolar_errors_px(matches_px: Matches, world_from_camera: Poses, intrinsics_px: Intrinsics) -> PerMatch:
    """Return each match's distance from its epipolar line, averaged over the two images."""
    # kornia, which the tests compare this with, takes longer to import than all of a capture's matches take here.
    fundamental = fundamental_matrix(world_from_camera, intrinsics_px)
    points = F.pad(matches_px, (0, 1), value=1)
    lines = torch.stack([points[1] @ fundamental, points[0] @ fundamental.T])  # In the first image, and in the second
    distances: Tensor = (lines * points).sum(-1).abs() / lines[..., :2].norm(dim=-1).clamp_min(1e-30)
    return distances.mean(0)


def rotation_errors_px(matches_px: Matches, world_from_camera: Poses, intrinsics_px: Intrinsics) -> PerMatch:
    """For two cameras at one place, return how far each match is from where the rotation alone takes it."""
    directions = back_project(matches_px[0], world_from_camera[0], intrinsics_px[0])
    expected_px, _ = project(directions + world_from_camera[1, :3, 3], world_from_camera[1], intrinsics_px[1])
    errors: Tensor = (expected_px - matches_px[1]).norm(dim=-1)
    return errors


def triangulate(matches_px: Matches, world_from_camera: Poses, intrinsics_px: Intrinsics) -> Triangulation:
    """Triangulate matches. With directions d, baseline b and n = d₁ × d₂, the first depth is (b × d₂) · n / |n|²."""
    first, second = back_project(matches_px, world_from_camera, intrinsics_px)
    baseline = (world_from_camera[1, :3, 3] - world_from_camera[0, :3, 3]).expand_as(first)
    normal = torch.linalg.cross(first, second)
    numerators = torch.stack([(torch.linalg.cross(baseline, other) * normal).sum(-1) for other in (second, first)])
    parallax = torch.atan2(normal.norm(dim=-1), (first * second).sum(-1))
    return Triangulation(numerators / normal.square().sum(-1).clamp_min(1e-30), parallax)
