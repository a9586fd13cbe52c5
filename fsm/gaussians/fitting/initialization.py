"""Initial Gaussians from pixels that are back-projected with depth maps. This is ours: 3DGS starts from SfM points."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.views import TrainingView, look_up
from fsm.gaussians.model import GaussianModel, Placement, View
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import Pinhole
from fsm.gaussians.spherical_harmonics import rgb_to_harmonics
from vision.core.console import progress
from vision.core.errors import InputError
from vision.data.splits import evenly_spaced
from vision.geometry.cameras import back_project, pixel_grid

_MAX_VIEWS = 32
_CANDIDATES_PER_GAUSSIAN = 2
_NEIGHBOURS = 3
NEAR = 0.1  # The near plane, as a fraction of the median depth.
_OPACITY_LOGIT = -1.0
_HARMONIC_TERMS = 4  # Degree 1.
_DEPTH_TOLERANCE = 0.04  # A view confirms a point whose depth is within this fraction of its depth map's.
_FREE_SPACE = 0.85  # It sees through a point that is nearer than this fraction.


def initialize_gaussians(
    views: Sequence[TrainingView], depth_of: Callable[[int], Tensor], rng: np.random.Generator, count: int
) -> GaussianModel:
    """Return at most `count` Gaussians, in units of the median depth. `depth_of(i)` is view i's depth map.

    Where that is infinite, the view shows empty space, and where it is NaN, nothing.
    """
    indices = evenly_spaced(range(len(views)), _MAX_VIEWS)
    rgbd = [(views[index], depth_of(index).double()) for index in progress(indices, "Finding depth")]
    per_view = math.ceil(_CANDIDATES_PER_GAUSSIAN * count / len(rgbd))
    samples = [_sample_pixels(view, depth_map, per_view, rng) for view, depth_map in rgbd]
    points, *attributes = map(torch.cat, zip(*samples, strict=True))
    if not len(points):
        raise InputError("The masks and the transparency hide every pixel. Black in a mask is ignored: invert them.")

    # A doubtful point has a wrong depth, and would be a floater.
    votes = (_vote(points, view.camera, depth_map) for view, depth_map in rgbd)
    confirming, seeing_through = sum(votes, torch.zeros(2, 1))
    doubtful = seeing_through > confirming
    # Points that many views share are thinned out, and doubtful ones come last.
    sort_keys = torch.from_numpy(rng.random(len(points))) * confirming.sqrt() + 100 * doubtful
    count = min(count, int((~doubtful).sum()))
    chosen = sort_keys.argsort()[: max(count, _NEIGHBOURS + 1)]
    points, depths, pixel_sizes, colours = (values[chosen] for values in (points, *attributes))

    origin = points.median(dim=0).values
    unit = float(depths.median())
    gaussians = isotropic_gaussians(points - origin, pixel_sizes, colours, unit)
    placement = Placement(tuple(origin.tolist()), unit, NEAR)
    return GaussianModel(gaussians, placement)


def _sample_pixels(view: TrainingView, depth_map: Tensor, count: int, rng: np.random.Generator) -> tuple[Tensor, ...]:
    """Return the 3D points of random pixels, and their depths, sizes in the world and colours."""
    pose, intrinsics_px, size_hw, _ = view.camera
    pixels = torch.from_numpy(rng.permutation(depth_map.numel()))
    pixels = pixels[depth_map.flatten()[pixels].isfinite()]
    if view.visibility:
        pixels = pixels[view.visibility().cpu().flatten()[pixels] > 0.5]
    pixels = pixels[:count]
    depths = depth_map.flatten()[pixels]
    points = pose[:3, 3] + depths[:, None] * back_project(pixel_grid(size_hw, pose)[pixels], pose, intrinsics_px)
    return points, depths, depths / intrinsics_px[0], view.image().flatten(1).T[pixels]


def _vote(points: Float[Tensor, "point 3"], camera: View, depth_map: Tensor) -> Float[Tensor, "2 point"]:
    """Return whether a view finds a surface at each point, and whether it sees through the point."""
    pinhole = Pinhole(camera.world_from_camera, camera.intrinsics_px, camera.size_hw, near=0)
    surfaces, depths, inside = look_up(depth_map, points, pinhole)
    ratios = depths / surfaces
    return (inside & torch.stack([(ratios - 1).abs() < _DEPTH_TOLERANCE, ratios < _FREE_SPACE])).float()


def isotropic_gaussians(points: Tensor, pixel_sizes: Tensor, colours: Tensor, unit: float) -> GaussianParameters:
    """Size each by the mean distance to its neighbours (3DGS, §5.1), but keep it between 0.4 and 3 pixels."""
    distances, _ = scipy.spatial.KDTree(points).query(points, _NEIGHBOURS + 1)  # The nearest is the point itself.
    spacings = torch.from_numpy(distances[:, 1:]).mean(dim=1)
    scales = (0.6 * spacings).clamp(0.4 * pixel_sizes, 3 * pixel_sizes) / unit
    gaussians = GaussianParameters(
        means=points / unit,
        log_scales=scales.log()[:, None].repeat(1, 3),
        quaternions=torch.tensor([1.0, 0, 0, 0]).repeat(len(points), 1),
        opacity_logits=torch.full_like(scales, _OPACITY_LOGIT),
        harmonics=rgb_to_harmonics(colours, _HARMONIC_TERMS),
    )
    return gaussians.map(lambda tensor: tensor.float().contiguous())
