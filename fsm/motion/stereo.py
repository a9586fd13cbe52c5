"""Multi-view stereo for the cameras of a rig at one time, which may stand far apart and differ in colour.

Each view is swept against its neighbours with normalised cross-correlation (NCC), and the cost volume is smoothed by
semi-global matching (Hirschmüller 2008). Depths that no other views confirm are then filled in from those around them.
"""

import cv2
import numpy as np
import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from vision.core.console import progress
from vision.core.jit import Float32Array
from vision.geometry.cameras import back_project, intrinsics_matrix, pixel_grid, project

_PLANES = 128
_SOURCES = 6
_BEST_SOURCES = 3  # A surface is often hidden from some sources, so only the best few count.
_WINDOW = (5, 5)
_NOISE_VARIANCE = 1e-5  # A window with less contrast than this correlates with nothing.
_STEP_PENALTY = 0.1  # The costs of semi-global matching for a change of one plane, and for a larger one.
_JUMP_PENALTY = 1.5
_TOLERANCE = 0.02  # Two views agree if their depths differ by less than this fraction.
_FREE_SPACE = 0.85  # A view sees through a point that is nearer than this fraction of its own depth.
_BEHIND = 0.55  # A surface counts as background if it lies beyond this fraction of the greatest depth around it.
_MIN_VIEWS = 3  # These must agree, including the pixel's own.


def stereo_depths(
    images: Float[Tensor, "view 3 height width"],
    world_from_camera: Float[Tensor, "view 4 4"],
    intrinsics_px: Float[Tensor, "view 4"],
    sweep_ranges: Float[Tensor, "view 2"],
) -> tuple[Float[Tensor, "view height/2 width/2"], Bool[Tensor, "view height/2 width/2"]]:
    """Return depth maps at half the size of the images, whose sides must be even, and where other views confirm them.

    `sweep_ranges` holds each view's smallest and largest inverse depth. About 256 pixels across are enough.
    """
    greys = images.mean(dim=1).numpy()
    inverse_depths = []
    for view in progress(range(len(images)), "Matching views"):
        farthest, nearest = sweep_ranges[view].tolist()
        planes = np.linspace(farthest, nearest, _PLANES)
        costs = _cost_volume(view, greys, world_from_camera, intrinsics_px, planes)
        inverse_depths.append(np.interp(_best_planes(_aggregate(costs)), np.arange(_PLANES), planes))
    depths = 1 / torch.from_numpy(np.stack(inverse_depths)).clamp(min=1e-3 * float(sweep_ranges.max()))
    confirmed = _cross_check(depths, world_from_camera, intrinsics_px / 2)
    guides = torch.nn.functional.avg_pool2d(images, 2)
    filled = [
        _fill_from_behind(depth, known, guide) for depth, known, guide in zip(depths, confirmed, guides, strict=True)
    ]
    return torch.stack(filled), confirmed


def _cost_volume(view: int, greys: Float32Array, poses: Tensor, intrinsics_px: Tensor, planes: np.ndarray) -> Tensor:
    """Return 1 − NCC as (plane, height / 2, width / 2), averaged over the sources that match best."""
    reference = greys[view]
    height, width = reference.shape
    mean = cv2.blur(reference, _WINDOW)
    variance = cv2.blur(reference * reference, _WINDOW) - mean * mean + _NOISE_VARIANCE
    calibrations = intrinsics_matrix(intrinsics_px - intrinsics_px.new_tensor([0, 0, 0.5, 0.5])).numpy()
    sources = _choose_sources(view, poses, 1 / planes[len(planes) // 4])
    costs = np.empty((len(planes), height // 2, width // 2, len(sources)), np.float32)
    for column, source in enumerate(sources):
        source_from_view = torch.linalg.solve(poses[source], poses[view]).numpy()
        at_infinity = calibrations[source] @ source_from_view[:3, :3] @ np.linalg.inv(calibrations[view])
        parallax = np.outer(calibrations[source] @ source_from_view[:3, 3], [0, 0, 1])
        for plane, inverse_depth in enumerate(planes):
            homography = at_infinity + inverse_depth * parallax
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            warped = cv2.warpPerspective(greys[source], homography, (width, height), flags=flags)
            warped_mean = cv2.blur(warped, _WINDOW)
            warped_variance = cv2.blur(warped * warped, _WINDOW) - warped_mean * warped_mean + _NOISE_VARIANCE
            covariance = cv2.blur(warped * reference, _WINDOW) - warped_mean * mean
            correlation = covariance / np.sqrt(variance * warped_variance)
            costs[plane, ..., column] = 1 - cv2.resize(correlation, (width // 2, height // 2))
    costs.sort()
    return torch.from_numpy(costs[..., :_BEST_SOURCES]).mean(dim=-1)


def _choose_sources(view: int, poses: Tensor, depth: float) -> list[int]:
    """Return the other views that stand nearest, and look at the most similar point at `depth`."""
    centres = poses[:, :3, 3]
    targets = centres + depth * poses[:, :3, 2]
    distances = (centres - centres[view]).norm(dim=1) + 0.5 * (targets - targets[view]).norm(dim=1)
    return [other for other in distances.argsort(stable=True).tolist() if other != view][:_SOURCES]


def _aggregate(costs: Float[Tensor, "plane height width"]) -> Float[Tensor, "plane height width"]:
    """Sum the costs of the cheapest paths that reach each pixel from the left, right, top and bottom."""
    total = torch.zeros_like(costs)
    for axis in (1, 2):
        lines = costs.movedim(axis, 0).contiguous()
        for order in (range(len(lines)), reversed(range(len(lines)))):
            path = torch.zeros_like(lines[0])
            for index in order:
                path = path - path.amin(dim=0)
                cheapest = path.clamp(max=_JUMP_PENALTY)
                cheapest[1:] = cheapest[1:].minimum(path[:-1] + _STEP_PENALTY)
                cheapest[:-1] = cheapest[:-1].minimum(path[1:] + _STEP_PENALTY)
                path = lines[index] + cheapest
                total.select(axis, index).add_(path)
    return total


def _best_planes(costs: Float[Tensor, "plane height width"]) -> Float[Tensor, "height width"]:
    """Return the fractional plane of least cost, from a parabola through the best plane and its neighbours."""
    best = costs.argmin(dim=0, keepdim=True).clamp(1, len(costs) - 2)
    before, at, after = (costs.gather(0, best + shift) for shift in (-1, 0, 1))
    offsets = (before - after) / (2 * (before + after - 2 * at)).clamp(min=1e-6)
    return (best + offsets.clamp(-1, 1))[0]


def _cross_check(depths: Tensor, poses: Tensor, intrinsics_px: Tensor) -> Tensor:
    """Tell, for each pixel, whether enough views find a surface at its point, and fewer see through that point."""
    height, width = depths.shape[1:]
    rays = back_project(pixel_grid((height, width), poses), poses, intrinsics_px)
    points = (poses[:, None, :3, 3] + depths.flatten(1)[..., None] * rays).flatten(0, 1)
    confirming = torch.zeros(len(points))
    seeing_through = torch.zeros(len(points))
    for depth_map, pose, intrinsics in zip(depths, poses, intrinsics_px, strict=True):
        points_px, point_depths = project(points, pose, intrinsics)
        inside = ((points_px >= 0) & (points_px < points_px.new_tensor([width, height]))).all(dim=1)
        columns, rows = torch.where(inside[:, None], points_px, 0).long().T
        ratios = point_depths / depth_map[rows, columns]
        confirming += inside & ((ratios - 1).abs() < _TOLERANCE)
        seeing_through += inside & (ratios > 0) & (ratios < _FREE_SPACE)
    return ((confirming >= _MIN_VIEWS) & (seeing_through < confirming)).view_as(depths)


def _fill_from_behind(depth: Tensor, known: Tensor, guide: Tensor) -> Tensor:
    """Fill unknown depths from the farther surfaces around them. Near ones would bleed outward, and leave floaters."""
    reach = max(depth.shape) // 6
    farthest = torch.nn.functional.max_pool2d((depth * known)[None], 2 * reach + 1, stride=1, padding=reach)[0]
    return torch.where(known, depth, _fill(depth, known & (depth > _BEHIND * farthest), guide))


def _fill(values: Tensor, known: Tensor, guide: Float[Tensor, "3 height width"]) -> Tensor:
    """Replace unknown values by harmonic interpolation, which hardly crosses the edges of the image `guide`."""
    indices = torch.arange(values.numel()).view_as(values)
    first = torch.cat([indices[:-1].flatten(), indices[:, :-1].flatten()])
    second = torch.cat([indices[1:].flatten(), indices[:, 1:].flatten()])
    contrasts = (guide.flatten(1)[:, first] - guide.flatten(1)[:, second]).abs().mean(dim=0).double()
    weights = 0.01 + torch.exp(-contrasts / 0.02)
    graph = scipy.sparse.coo_array((weights, (first, second)), shape=(values.numel(),) * 2)
    trust = torch.where(known, 100.0, 1e-6).flatten().double()
    system = scipy.sparse.csgraph.laplacian(graph + graph.T) + scipy.sparse.diags_array(trust.numpy())
    solution = scipy.sparse.linalg.spsolve(system.tocsc(), (trust * values.flatten()).numpy())
    return torch.from_numpy(solution).view_as(values)
