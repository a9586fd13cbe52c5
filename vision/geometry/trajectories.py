"""Smooth camera paths that stay near the cameras of a capture."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from vision.geometry.poses import flip_axes, look_along, nearest_orthogonal, pose_from


def interpolate_poses(
    world_from_camera: Float[Tensor, "views 4 4"], positions: Float[Tensor, " frames"]
) -> Float[Tensor, "frames 4 4"]:
    """Poses at fractional view numbers: straight between centres, along the shortest arc between rotations."""
    count = len(world_from_camera)
    if count == 1:
        return world_from_camera.repeat(len(positions), 1, 1)
    mirrored = torch.linalg.det(world_from_camera[:, :3, :3]) < 0
    proper = torch.where(mirrored[:, None, None], flip_axes(world_from_camera, "x"), world_from_camera)
    positions = positions.clamp(0, count - 1)
    rotations = Slerp(range(count), Rotation.from_matrix(proper[:, :3, :3].numpy()))(positions.numpy())
    before = positions.long().clamp(max=count - 2)
    centres = torch.lerp(proper[before, :3, 3], proper[before + 1, :3, 3], (positions - before)[:, None])
    poses = pose_from(torch.from_numpy(rotations.as_matrix()).to(centres.dtype), centres)
    return flip_axes(poses, "x") if mirrored.all() else poses


def smooth_poses(world_from_camera: Float[Tensor, "frames 4 4"], sigma_frames: float) -> Float[Tensor, "frames 4 4"]:
    """Round a path's corners and remove its shake with a Gaussian filter."""
    blurred = torch.from_numpy(gaussian_filter1d(world_from_camera.numpy(), sigma_frames, axis=0, mode="nearest"))
    return pose_from(nearest_orthogonal(blurred[:, :3, :3]), blurred[:, :3, 3])


def subject_point(world_from_camera: Float[Tensor, "views 4 4"]) -> Float[Tensor, "3"] | None:
    """The point nearest to all optical axes, or None unless the cameras converge on something before them."""
    centres, forwards = world_from_camera[:, :3, 3], world_from_camera[:, :3, 2]
    across_axis = torch.eye(3, dtype=centres.dtype) - forwards[:, :, None] * forwards[:, None]
    if torch.linalg.eigvalsh(across_axis.mean(0))[0] < 1e-3:
        return None
    origin = centres.mean(0)
    offset = torch.linalg.solve(across_axis.sum(0), (across_axis @ (centres - origin)[..., None]).sum(0))
    point: Tensor = origin + offset[:, 0]
    in_view = F.cosine_similarity(point - centres, forwards, dim=-1, eps=1e-30) > math.cos(math.radians(35))
    return point if in_view.double().mean() >= 0.9 else None


def circle_around(
    world_from_camera: Float[Tensor, "frames 4 4"], radius: float, subject_depth: float, turns: float
) -> Float[Tensor, "frames 4 4"]:
    """Move each camera to its place on a circle about its own axis, still facing the point at `subject_depth`."""
    count = len(world_from_camera)
    angles = torch.arange(count, dtype=world_from_camera.dtype) * (2 * math.pi * turns / count)
    offsets = radius * torch.stack([angles.cos(), angles.sin(), torch.zeros_like(angles)], dim=-1)
    subject, down = offsets.new_tensor([0, 0, subject_depth]), offsets.new_tensor([0, 1, 0])
    return world_from_camera @ look_along(offsets, subject - offsets, down)


def orbit(
    world_from_camera: Float[Tensor, "views 4 4"], subject: Float[Tensor, "3"], frames: int
) -> Float[Tensor, "frames 4 4"]:
    """Circle `subject` at the cameras' mean height and distance: all the way round if they surround it, or else
    back and forth over the arc that they cover."""
    offsets = world_from_camera[:, :3, 3] - subject
    axis = _vertical_axis(world_from_camera)
    heights = offsets @ axis
    level = offsets - heights[:, None] * axis
    radii = level.norm(dim=-1)
    zero = F.normalize(level[radii.argmax()], dim=0, eps=1e-30)
    quarter = torch.linalg.cross(axis, zero)
    taken = torch.atan2(level @ quarter, level @ zero).sort().values
    gaps = torch.diff(taken, append=taken[:1] + 2 * math.pi)
    phase = torch.arange(frames, dtype=offsets.dtype) * (2 * math.pi / frames)
    if gaps.max() <= math.radians(100):
        angles = phase
    else:
        half_arc = math.pi - gaps.max() / 2
        angles = taken[gaps.argmax()] - half_arc + half_arc * phase.sin()
    path = heights.mean() * axis + radii.mean() * (angles.cos()[:, None] * zero + angles.sin()[:, None] * quarter)
    held_sideways = world_from_camera[:, :3, 0].mean(0) @ axis
    if held_sideways.abs() > 0.5:
        return look_along(subject + path, -path, torch.linalg.cross(-path, held_sideways.sign() * axis[None]))
    return look_along(subject + path, -path, axis)


def _vertical_axis(world_from_camera: Float[Tensor, "views 4 4"]) -> Float[Tensor, "3"]:
    """The direction that the cameras turn about. Where they hardly turn, it is their mean y axis."""
    rotations = world_from_camera[:, :3, :3]
    mean = rotations.mean(0)
    # Turning about an axis leaves that axis the same in every camera's frame, so it survives averaging.
    directions, lengths, _ = torch.linalg.svd(mean)
    axis = directions[:, 0] if lengths[0] - lengths[1] > 0.05 else F.normalize(mean[:, 1], dim=0)
    oriented: Tensor = axis if axis @ mean[:, 1] >= 0 else -axis
    return oriented
