"""Standing a scene on its ground: down is +y, as in COLMAP, and the ground below its middle is the origin."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters, rotations_from
from fsm.gaussians.spherical_harmonics import rotate_harmonics
from fsm.motion.ground import find_down
from fsm.scene.camera import Camera
from vision.geometry.poses import look_along

_LEVEL_WEIGHT = 0.02  # If the cameras all face one way, they are taken to be level.
_NEAR_SHARE = 0.7  # Of the Gaussians. The rest may be a far background, or sky.
_GROUND_QUANTILE = 0.98


def find_ground(gaussians: GaussianParameters, cameras: Sequence[Camera]) -> Tensor:
    """Return the pose of the ground in the scene's coordinates, in float64. The middle camera faces along its z."""
    poses = torch.from_numpy(np.stack([camera.world_from_camera for camera in cameras]))
    solid = gaussians[gaussians.opacity_logits >= gaussians.opacity_logits.median()]
    distances = (solid.means.double() - poses[:, :3, 3].mean(0)).norm(dim=1)
    near = solid[distances <= float(np.quantile(distances, _NEAR_SHARE))]
    means = near.means.double()

    # The thinnest axis of a Gaussian is the normal of its surface. Floors and walls correct the cameras' guess.
    normals = rotations_from(near.quaternions)[:, near.log_scales.argmin(dim=1), torch.arange(len(near))].T.double()
    right = poses[len(poses) // 2, :3, 0]
    guess = _level_axes(right, _down_of_cameras(poses))
    down = guess @ torch.from_numpy(find_down((normals @ guess).numpy()))
    middle = means.median(dim=0).values
    drop = float(np.quantile((means - middle) @ down, _GROUND_QUANTILE))
    return look_along(middle + drop * down, _level_axes(right, down)[:, 2], down)


def relative_to(ground: Tensor, gaussians: GaussianParameters) -> GaussianParameters:
    """Express static Gaussians in the frame whose pose is `ground`."""
    rotation = ground[:3, :3].T
    turn = scipy.spatial.transform.Rotation.from_matrix(rotation.numpy())
    turned = turn * scipy.spatial.transform.Rotation.from_quat(gaussians.quaternions.numpy(), scalar_first=True)
    return replace(
        gaussians,
        means=((gaussians.means.double() - ground[:3, 3]) @ rotation.T).float(),
        quaternions=torch.from_numpy(turned.as_quat(scalar_first=True)).float(),
        harmonics=rotate_harmonics(gaussians.harmonics, rotation.float()),
    )


def cameras_relative_to(frame: NDArray[np.float64], cameras: Sequence[Camera]) -> list[Camera]:
    """Express cameras in the frame whose pose is `frame`."""
    from_world = np.linalg.inv(frame).astype(np.float64)
    return [replace(camera, world_from_camera=from_world @ camera.world_from_camera) for camera in cameras]


def _down_of_cameras(poses: Tensor) -> Tensor:
    """People tilt a camera up and down but do not roll it, so down is across the x axes of all."""
    rights, downs = poses[:, :3, 0], poses[:, :3, 1]
    costs = rights.T @ rights - _LEVEL_WEIGHT * downs.T @ downs
    down: Tensor = torch.linalg.eigh(costs).eigenvectors[:, 0]
    return down if down @ downs.sum(0) >= 0 else -down


def _level_axes(right: Tensor, down: Tensor) -> Tensor:
    forward = F.normalize(torch.linalg.cross(right, down), dim=0)
    return torch.stack([torch.linalg.cross(down, forward), down, forward], dim=1)
