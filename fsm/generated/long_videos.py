"""What sets a long handheld video apart: the camera looks about and returns, and its poses and exposure drift."""

import math

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from fsm.generated.camera_paths import CameraPath, Walk
from fsm.generated.raycast import Floats
from fsm.generated.world import log_uniform

_WAVES = 3
_MAX_CYCLES = 2.5  # Of the fastest wave, over the whole video


def wander(
    rng: np.random.Generator, path: CameraPath, times: Floats, reach: float, passes: float = 1
) -> Float[Tensor, "view 4 4"]:
    """Return poses that stray from `path`, to and fro for `passes`, and look about by up to `reach` fields of view."""
    progress = 1 - np.abs((times * passes) % 2 - 1)
    poses = path.poses(progress, offsets=_smooth_noise(rng, times) * rng.uniform(0.03, 0.25))
    reach *= 1 if isinstance(path, Walk) else 0.3  # A camera that circles a subject keeps it in view.
    turns_rad = _smooth_noise(rng, times) * [0.3, 0.7, 0.08] * reach * path.field_of_view
    return _turned(poses, turns_rad)


def drift(
    rng: np.random.Generator, poses: Float[Tensor, "view 4 4"], times: Float[Tensor, " view"], focal_px: float
) -> tuple[Float[Tensor, "view 4 4"], Float[Tensor, "view 3 1 1"]]:
    """Return poses whose errors change slowly with time, and each view's gains from automatic exposure."""
    moments = times.numpy()
    error_rad = log_uniform(rng, 0.1, 2) * (rng.random() < 0.6) / focal_px
    exposure = _smooth_noise(rng, moments)[:, :1] + 0.2 * _smooth_noise(rng, moments)
    gains = np.exp(log_uniform(rng, 0.02, 0.25) * (rng.random() < 0.7) * exposure)
    return _turned(poses, error_rad * _smooth_noise(rng, moments)), torch.from_numpy(gains).float()[..., None, None]


def _smooth_noise(rng: np.random.Generator, times: Floats) -> Floats:
    """Return three random sums of slow waves, each with a standard deviation of about 0.7."""
    cycles = rng.uniform(0.3, _MAX_CYCLES, (3, _WAVES))
    waves: Floats = np.sin(2 * np.pi * (cycles * times[:, None, None] + rng.random((3, _WAVES)))).sum(axis=-1)
    return waves / math.sqrt(_WAVES)


def _turned(poses: Float[Tensor, "view 4 4"], rotation_vectors: Floats) -> Float[Tensor, "view 4 4"]:
    turned = poses.clone()
    turned[:, :3, :3] = poses[:, :3, :3] @ torch.from_numpy(Rotation.from_rotvec(rotation_vectors).as_matrix())
    return turned
