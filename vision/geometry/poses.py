"""Building, converting and normalising camera poses."""

from typing import NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Pose: TypeAlias = Float[Tensor, "*#batch 4 4"]
Poses: TypeAlias = Float[Tensor, "views 4 4"]
Vector: TypeAlias = Float[Tensor, "*#batch 3"]
_MIN_MEAN_AXIS = 0.05  # Below this length a mean of unit axes is mostly noise, as on a full orbit.


class WorldNormalization(NamedTuple):
    """A rigid motion and a scale that bring a capture's cameras into [−1, 1]³."""

    world_from_normalized: Float[Tensor, "4 4"]
    scale: float  # World units in one normalised unit

    def apply(self, world_from_camera: Pose) -> Pose:
        """Express cameras in the normalised frame."""
        rotation = self.world_from_normalized[:3, :3]
        centres = (world_from_camera[..., :3, 3] - self.world_from_normalized[:3, 3]) @ rotation / self.scale
        return pose_from(rotation.T @ world_from_camera[..., :3, :3], centres)


def fit_normalization(world_from_camera: Poses) -> WorldNormalization:
    """Centre the world on the mean camera, and scale it by the largest coordinate of a camera centre.

    Two cases are undefined in that rule. If the cameras' axes cancel out, the first camera gives the
    orientation; if the camera never moves, the scale stays. Use float64: georeferenced centres reach 6e6.
    """
    centres = world_from_camera[:, :3, 3]
    origin = centres.mean(0)
    _, down, forward = world_from_camera[:, :3, :3].mean(0).unbind(-1)
    right = torch.linalg.cross(down, F.normalize(forward, dim=0))
    if min(float(forward.norm()), float(right.norm())) < _MIN_MEAN_AXIS:
        _, down, forward = world_from_camera[0, :3, :3].unbind(-1)
    mean_camera = look_along(origin, forward, down)
    extent = float(((centres - origin) @ mean_camera[:3, :3]).abs().max())
    return WorldNormalization(mean_camera, 1.0 if is_stationary(centres) else extent)


def is_stationary(centres: Float[Tensor, "views 3"]) -> bool:
    """Tell whether camera centres differ by no more than the rounding of a pose file."""
    rounding = min(1e-6 * float(centres.abs().max()), 1e-3)
    return float((centres - centres[0]).abs().max()) <= max(rounding, 1e-12)


def pose_from(rotation: Float[Tensor, "*batch 3 3"], translation: Vector) -> Pose:
    """Assemble a 4×4 pose from a rotation matrix and a translation."""
    last_row = rotation.new_tensor([0, 0, 0, 1]).expand(*rotation.shape[:-2], 1, 4)
    return torch.cat([torch.cat([rotation, translation[..., None]], dim=-1), last_row], dim=-2)


def pose_from_quaternion(quaternion_wxyz: Float[Tensor, "*batch 4"], translation: Vector) -> Pose:
    """Assemble a 4×4 pose from a quaternion and a translation."""
    from kornia.geometry.conversions import quaternion_to_rotation_matrix  # Slow to import, and few formats need it.

    return pose_from(quaternion_to_rotation_matrix(quaternion_wxyz), translation)


def look_along(centre: Vector, forward: Vector, down: Vector) -> Pose:
    """Return the `world_from_camera` that faces `forward`, with its y axis as near to `down` as that allows."""
    z = F.normalize(forward, dim=-1)
    x = F.normalize(torch.linalg.cross(down.expand_as(z), z), dim=-1)
    return pose_from(torch.stack([x, torch.linalg.cross(z, x), z], dim=-1), centre)


def flip_axes(world_from_camera: Pose, axes: str = "yz") -> Pose:
    """Negate some camera axes. The default converts between OpenGL and OpenCV, either way."""
    return world_from_camera * world_from_camera.new_tensor([-1 if axis in axes else 1 for axis in "xyzw"])


def nearest_orthogonal(matrix: Float[Tensor, "*batch 3 3"]) -> Float[Tensor, "*batch 3 3"]:
    """Remove scale and rounding from a rotation. A reflection stays a reflection."""
    left, _, right = torch.linalg.svd(matrix)
    return torch.matmul(left, right)


def pose_distances(world_from_camera: Float[Tensor, "4 4"], others: Poses, scale: float) -> Float[Tensor, " views"]:
    """Return each other camera's distance from this one, in units of `scale`, plus that between their forward axes."""
    offsets = others[:, :3] - world_from_camera[:3]
    return torch.add(offsets[..., 3].norm(dim=-1) / scale, offsets[..., 2].norm(dim=-1))
