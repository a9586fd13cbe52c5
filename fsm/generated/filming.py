"""The ways in which moving scenes are filmed: along a path, by a camera that jumps or stands still, or by a rig."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.generated.camera_noise import perturb_rotations
from fsm.generated.camera_paths import CameraPath
from fsm.generated.world import log_uniform

Filming: TypeAlias = Literal["path", "jumping", "fixed", "rig"]
FILMINGS: tuple[Filming, ...] = get_args(Filming)
_RIG_CAMERAS = 4


class Shots(NamedTuple):
    """Where and when views are taken, in order of time."""

    world_from_camera: Float[Tensor, "view 4 4"]
    times: Float[Tensor, " view"]


def film(rng: np.random.Generator, path: CameraPath, filming: Filming, views: int) -> Shots:
    """Return the shots of one capture, around the middle of `path`."""
    order = np.arange(views)
    times = order / max(1, views - 1)
    if filming == "path":
        span = log_uniform(rng, 0.15, 1)
        shake = span * path.length() / views * log_uniform(rng, 0.02, 0.5)
        poses = path.poses(0.5 + span * (times - 0.5), shake * rng.uniform(-1, 1, (views, 3)))
        return Shots(perturb_rotations(rng, poses, path.field_of_view * 0.005), torch.from_numpy(times))

    cameras = {"jumping": views, "fixed": 1, "rig": _RIG_CAMERAS}[filming]
    poses = _camera_array(rng, path, cameras)[order % cameras]
    if filming == "rig":
        times = order // cameras / max(1, (views - 1) // cameras)
    return Shots(poses, torch.from_numpy(times))


def _camera_array(rng: np.random.Generator, path: CameraPath, cameras: int) -> Float[Tensor, "camera 4 4"]:
    """Place cameras in two rows, and number them along the first and back along the second."""
    columns = (cameras + 1) // 2
    across = np.linspace(-0.5, 0.5, columns)
    grid = np.stack([np.r_[across, across[::-1]], np.repeat([0.12, -0.12], columns), np.zeros(2 * columns)], axis=1)
    local_offsets = log_uniform(rng, 0.3, 1.6) * (grid[:cameras] + rng.normal(0, 0.02, (cameras, 3)))
    middle = np.full(cameras, 0.5)
    rotation = path.poses(middle[:1])[0, :3, :3].numpy()
    return perturb_rotations(rng, path.poses(middle, local_offsets @ rotation.T), path.field_of_view * 0.02)
