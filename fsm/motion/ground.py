"""The ground in one view: which way is down, and where a subject may stand on it."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fsm.motion.filters import blurred
from fsm.motion.warps import Pinhole
from vision.geometry.quads import Floats

_CONE_SLOPE = 1.0
_LEVEL_CAMERA_WEIGHT = 0.02  # As a fraction of the picture. Without walls or floors, the camera is taken to be level.


def find_down(normals: Floats) -> Floats:
    """Return the direction of gravity in the camera's frame: along the normals of floors, and across those of walls."""
    down = np.array([0.0, 1, 0])
    for tolerance in (0.4, 0.3, 0.2, 0.1):
        squared_cosines = (normals @ down) ** 2
        walls, floors = (1 / (1 + errors / tolerance**2) ** 2 for errors in (squared_cosines, 1 - squared_cosines))
        costs = (normals.T * (walls - floors)) @ normals / len(normals) - _LEVEL_CAMERA_WEIGHT * np.diag([0, 1, 0])
        down = np.linalg.eigh(costs).eigenvectors[:, 0]
    return down if down[1] > 0 else -down


def find_soles(solid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the lowest pixels of downward tips of a mask, unless the frame cuts them off."""
    reach = max(2, len(solid) // 40)
    below = np.zeros((4 * reach + 1, 2 * reach + 1), np.uint8)
    below[2 * reach + 1 :] = 1
    soles: NDArray[np.bool_] = solid & (cv2.dilate(solid.astype(np.uint8), below) == 0)
    soles[-2:] = False
    # A hand that hangs beside a leg is such a tip too, but has more of the mask in a cone below it.
    rows, columns = np.nonzero(soles)
    lowest_rows = (solid * np.arange(len(solid))[:, None]).max(axis=0)
    drops = lowest_rows - rows[:, None] - _CONE_SLOPE * np.abs(np.arange(len(lowest_rows)) - columns[:, None])
    soles[rows, columns] = drops.max(axis=1) <= 0
    return soles


def surface_normals(camera: Pinhole, inverse_depth: Tensor) -> Floats:
    """Return normals that face away from the camera. On a plane, they are the coefficients of the inverse depth."""
    smooth = blurred(inverse_depth[None], len(inverse_depth) / 30)
    padded = F.pad(smooth, (1, 1, 1, 1), mode="replicate")[0]
    slopes = torch.stack([padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]], dim=-1) / 2
    forward = smooth[0] - (slopes * (camera.pixels() - camera.intrinsics_px[2:])).sum(dim=-1)
    normals = F.normalize(torch.cat([slopes * camera.intrinsics_px[:2], forward[..., None]], dim=-1), dim=-1)
    return normals.double().cpu().numpy()
