"""Smooth camera paths that stay near the cameras of a capture."""

import math

import scipy  # Its subpackages load on first use, and encoding a capture needs none.
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vision.geometry.poses import Poses, Vector, flip_axes, look_along, nearest_orthogonal, pose_from

_ORBIT_SMOOTHING_RAD = 0.3


def interpolate_poses(world_from_camera: Poses, positions: Float[Tensor, " frames"]) -> Poses:
    """Return poses at fractional view numbers: straight between centres, along the shortest arc between rotations."""
    count = len(world_from_camera)
    if count == 1:
        return world_from_camera.repeat(len(positions), 1, 1)
    mirrored = torch.linalg.det(world_from_camera[:, :3, :3]) < 0
    proper = torch.where(mirrored[:, None, None], flip_axes(world_from_camera, "x"), world_from_camera)
    positions = positions.clamp(0, count - 1)
    key_rotations = scipy.spatial.transform.Rotation.from_matrix(proper[:, :3, :3].numpy())
    rotations = scipy.spatial.transform.Slerp(range(count), key_rotations)(positions.numpy())
    before = positions.long().clamp(max=count - 2)
    centres = torch.lerp(proper[before, :3, 3], proper[before + 1, :3, 3], (positions - before)[:, None])
    poses = pose_from(torch.from_numpy(rotations.as_matrix()).to(centres.dtype), centres)
    return flip_axes(poses, "x") if mirrored.all() else poses


def smooth_poses(world_from_camera: Poses, sigma_frames: float) -> Poses:
    """Round a path's corners and remove its shake with a Gaussian filter."""
    filtered = scipy.ndimage.gaussian_filter1d(world_from_camera.numpy(), sigma_frames, axis=0, mode="nearest")
    blurred = torch.from_numpy(filtered)
    return pose_from(nearest_orthogonal(blurred[:, :3, :3]), blurred[:, :3, 3])


def subject_point(world_from_camera: Poses) -> Vector | None:
    """Return the point nearest to all optical axes, or None unless 90% of the cameras face it to within 35°."""
    _, _, forwards, centres = world_from_camera[:, :3].unbind(-1)
    across_axis = torch.eye(3, dtype=centres.dtype) - forwards[:, :, None] * forwards[:, None]  # Projections
    if torch.linalg.eigvalsh(across_axis.mean(0))[0] < 1e-3:  # The axes are parallel.
        return None
    origin = centres.mean(0)
    offset = torch.linalg.solve(across_axis.sum(0), (across_axis @ (centres - origin)[..., None]).sum(0))
    point: Tensor = origin + offset[:, 0]
    in_view = F.cosine_similarity(point - centres, forwards, dim=-1, eps=1e-30) > math.cos(math.radians(35))
    return point if in_view.double().mean() >= 0.9 else None


def circle_around(world_from_camera: Poses, radius: float, subject_depth: float, turns: float) -> Poses:
    """Move a path's cameras round a circle about their own optical axes, still facing the point at `subject_depth`."""
    count = len(world_from_camera)
    angles = torch.arange(count, dtype=world_from_camera.dtype) * (2 * math.pi * turns / count)
    offsets = radius * torch.stack([angles.cos(), angles.sin(), torch.zeros_like(angles)], dim=-1)
    subject = offsets.new_tensor([0, 0, subject_depth])
    return world_from_camera @ look_along(offsets, subject - offsets, down=offsets.new_tensor([0, 1, 0]))


def orbit(world_from_camera: Poses, subject: Vector, frames: int, arc_share: float = 1) -> Poses:
    """Return a path round `subject`, at the height and distance of the cameras that it passes.

    If they do not surround it, the path swings back and forth over the middle `arc_share` of their arc.
    """
    offsets = world_from_camera[:, :3, 3] - subject
    axis = _vertical_axis(world_from_camera)
    heights = offsets @ axis
    horizontal = offsets - heights[:, None] * axis
    radii = horizontal.norm(dim=-1)
    x_axis = F.normalize(horizontal[radii.argmax()], dim=0, eps=1e-30)
    y_axis = torch.linalg.cross(axis, x_axis)
    own_azimuths = torch.atan2(horizontal @ y_axis, horizontal @ x_axis)
    azimuths = own_azimuths.sort().values
    gaps = torch.diff(azimuths, append=azimuths[:1] + 2 * math.pi)
    angles = torch.arange(frames, dtype=offsets.dtype) * (2 * math.pi / frames)
    if gaps.max() > math.radians(100):
        half_arc = math.pi - gaps.max() / 2
        angles = azimuths[gaps.argmax()] - half_arc + arc_share * half_arc * angles.sin()
    weights = (torch.cos(angles[:, None] - own_azimuths) / _ORBIT_SMOOTHING_RAD**2).softmax(dim=1)
    outward = angles.cos()[:, None] * x_axis + angles.sin()[:, None] * y_axis
    path = (weights @ heights)[:, None] * axis + (weights @ radii)[:, None] * outward
    path = F.normalize(path, eps=1e-30) * (weights @ offsets.norm(dim=-1))[:, None]
    sideways = world_from_camera[:, :3, 0].mean(0) @ axis  # Near ±1 if the cameras were held on their side
    down = torch.linalg.cross(-path, sideways.sign() * axis[None]) if sideways.abs() > 0.5 else axis
    return look_along(subject + path, -path, down)


def _vertical_axis(world_from_camera: Poses) -> Vector:
    """Find the direction that the cameras turn about. Where they hardly turn, it is their mean y axis."""
    # Turning about an axis leaves that axis the same in every camera's frame, so it survives averaging.
    mean = world_from_camera[:, :3, :3].mean(0)
    directions, lengths, _ = torch.linalg.svd(mean)
    axis: Tensor = directions[:, 0] if lengths[0] - lengths[1] > 0.05 else F.normalize(mean[:, 1], dim=0)
    return axis if axis @ mean[:, 1] >= 0 else -axis
