"""The named camera paths of `fsm render`, in space and in time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.scene.camera import Camera
from fsm.scene.framing import frame_path
from vision.core.errors import InputError
from vision.core.limits import VIEWS
from vision.core.settings import require_one_of
from vision.data.splits import evenly_spaced
from vision.geometry import trajectories
from vision.geometry.poses import is_stationary

PATHS = ("capture", "orbit", "spiral", "bullet-time")
# The shares of its full width that a path tries in turn, until the inputs saw all that it shows
_RADII = (1, 0.7, 0.5, 0.35)
_ARCS = (1, 0.8, 0.6)
# A step between cameras is a jump if it is this long as seen from the subject, and passes nearer cameras.
_JUMP_RAD = 0.25
_JUMP_SPACINGS = 2


class Trajectory(NamedTuple):
    """Camera poses in order of time, in a capture's own coordinates and in float64."""

    world_from_camera: Float[Tensor, "view 4 4"]
    times: Float[Tensor, " view"]


def path_cameras(
    name: str,
    inputs: Trajectory,
    frames: int,
    template: Camera,
    *,
    time: float | None = None,
    dynamic: bool = False,
    depth_range: tuple[float, float] | None = None,
    framed: bool = False,
) -> list[Camera]:
    """Return `frames` cameras along a named path near the `inputs`, with the lens and size of `template`.

    Time runs through the capture unless `time` freezes it. Bullet-time, and an orbit of a static scene, always do.
    A `framed` path with a `depth_range` zooms in and narrows until it shows only what the inputs saw.
    """
    if frames < 1:
        raise InputError(f"A path needs at least one frame, not {frames}.")
    VIEWS.check(frames, "The path")
    require_one_of("The path", name, PATHS)
    if time is None and (name == "bullet-time" or (name == "orbit" and not dynamic)):
        time = float(inputs.times[len(inputs.times) // 2])
    poses, times = _smooth_trajectory(inputs, frames, evenly_in_time=dynamic)
    subject, subject_depth, radius = _find_subject(inputs.world_from_camera, depth_range)
    if _is_unordered(inputs.world_from_camera, subject_depth):
        poses = trajectories.orbit(inputs.world_from_camera, subject, frames)
    candidates = [poses]
    if name == "bullet-time" and time is not None:
        position = np.interp([time], inputs.times, np.arange(len(inputs.times)))
        frozen = trajectories.interpolate_poses(inputs.world_from_camera, torch.from_numpy(position)).expand_as(poses)
        candidates = [trajectories.circle_around(frozen, 1.5 * radius * share, subject_depth, 1) for share in _RADII]
    elif name == "spiral":
        candidates = [trajectories.circle_around(poses, radius * share, subject_depth, 2) for share in _RADII]
    elif name == "orbit":
        candidates = [trajectories.orbit(inputs.world_from_camera, subject, frames, share) for share in _ARCS]
    poses = candidates[0]
    if framed and depth_range:
        poses, template = frame_path(candidates, inputs.world_from_camera, template, depth_range)
    if time is not None:
        times = torch.full_like(times, time)
    rows = zip(poses.numpy(), times.tolist(), strict=True)
    return [replace(template, world_from_camera=pose, time=moment) for pose, moment in rows]


def _smooth_trajectory(inputs: Trajectory, frames: int, *, evenly_in_time: bool) -> Trajectory:
    """Resample the captured path to `frames` poses, without its corners and shake."""
    count = len(inputs.times)
    positions = np.linspace(0, count - 1, frames)
    if evenly_in_time and bool((inputs.times.diff() > 0).all()):
        even_times = np.linspace(float(inputs.times[0]), float(inputs.times[-1]), frames)
        positions = np.interp(even_times, inputs.times, range(count))
    poses = trajectories.interpolate_poses(inputs.world_from_camera, torch.from_numpy(positions))
    poses = trajectories.smooth_poses(poses, sigma_frames=frames * max(1 / 80, 0.4 / count))
    return Trajectory(poses, torch.from_numpy(np.interp(positions, range(count), inputs.times)))


def _is_unordered(poses: Tensor, subject_depth: float) -> bool:
    """Tell whether the cameras jump about, as a rig's or a folder of photographs' may. Their path would cut across."""
    if len(poses) < 3:
        return False
    centres = poses[:, :3, 3]
    step = float(centres.diff(dim=0).norm(dim=1).median())
    distances = torch.cdist(centres[evenly_spaced(range(len(centres)), 64)], centres)
    spacing = float(distances.masked_fill(distances < 1e-3 * subject_depth, torch.inf).amin(dim=1).median())
    return step > max(_JUMP_RAD * subject_depth, _JUMP_SPACINGS * spacing)


def _find_subject(poses: Tensor, depth_range: tuple[float, float] | None) -> tuple[Float[Tensor, "3"], float, float]:
    """Return the point that the cameras look at, its distance from them, and how far a path may stray from them."""
    centres = poses[:, :3, 3]
    stationary = is_stationary(centres)
    extent = 1.0 if stationary else float((centres - centres.mean(0)).norm(dim=-1).max())
    subject = None if stationary else trajectories.subject_point(poses)
    if subject is None:  # The cameras do not converge, so take a point a little beyond the harmonic mean of the depths.
        typical_depth = 2.5 / (1 / depth_range[0] + 1 / depth_range[1]) if depth_range else 4 * extent
        subject = centres.mean(0) + typical_depth * poses[len(centres) // 2, :3, 2]
    distance = float((centres - subject).norm(dim=-1).median())
    return subject, distance, min(0.15 * extent, 0.04 * distance)
