"""Keeping the frames of a camera path inside what the inputs saw. Beyond that, a render can only smear."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.scene.camera import Camera
from vision.data.splits import evenly_spaced
from vision.geometry.poses import Poses, pose_distances

_ZOOMS = np.linspace(1, 1.2, 11).tolist()
_MAX_UNSEEN = 0.02  # The share of the borders, over all frames and depths
_SAMPLED_FRAMES = 40
_POINTS_PER_SIDE = 8
_NEAREST_VIEWS = 6  # A frame is drawn from about so many.
_INSET = 1e-3  # Of the frame. With it, an input camera sees its own border in spite of rounding.
_DISPARITIES = (0.2, 0.6)  # Where surfaces are assumed, from the far to the near end of the range


def frame_path(
    candidates: Iterable[Poses], inputs: Poses, lens: Camera, depth_range: tuple[float, float]
) -> tuple[Poses, Camera]:
    """Return the first path whose borders the `inputs` saw, and `lens` zoomed in just enough. Or else the last."""
    near, far = depth_range
    depths = (1 / far + (1 / near - 1 / far) * inputs.new_tensor(_DISPARITIES)).reciprocal()
    for poses in candidates:
        sampled = poses[evenly_spaced(range(len(poses)), _SAMPLED_FRAMES)]
        distances = torch.stack([pose_distances(pose, inputs, float(depths.mean())) for pose in sampled])
        nearest = inputs[distances.argsort(dim=1, stable=True)[:, :_NEAREST_VIEWS]]
        inputs_from_frames = torch.linalg.solve(nearest, sampled[:, None])
        for zoom in _ZOOMS:
            if _unseen_share(inputs_from_frames, lens, zoom, depths) <= _MAX_UNSEEN:
                return poses, _zoomed(lens, zoom)
    return poses, _zoomed(lens, _ZOOMS[-1])


def _zoomed(lens: Camera, zoom: float) -> Camera:
    fx, fy, cx, cy = lens.intrinsics_px
    return replace(lens, intrinsics_px=(zoom * fx, zoom * fy, cx, cy))


def _unseen_share(
    inputs_from_frames: Float[Tensor, "frame view 4 4"], lens: Camera, zoom: float, depths: Tensor
) -> float:
    """Return how much of the frames' borders, at the `depths`, lies in none of their nearest inputs."""
    focal_px, principal_px = depths.new_tensor(lens.intrinsics_px).split(2)
    size_px = depths.new_tensor(lens.size_hw[::-1])
    along = torch.linspace(_INSET, 1 - _INSET, _POINTS_PER_SIDE, dtype=depths.dtype)
    level_edges = torch.cartesian_prod(along, along[[0, -1]])
    slopes = (torch.cat([level_edges, level_edges.flip(1)]) * size_px - principal_px) / (zoom * focal_px)
    points = (torch.nn.functional.pad(slopes, (0, 1), value=1) * depths[:, None, None]).flatten(0, 1)
    moved = points @ inputs_from_frames[..., :3, :3].mT + inputs_from_frames[..., None, :3, 3]
    points_px = moved[..., :2] / moved[..., 2:] * focal_px + principal_px
    seen = ((points_px >= 0) & (points_px <= size_px)).all(dim=-1) & (moved[..., 2] > 0)
    return 1 - float(seen.any(dim=1).double().mean())
