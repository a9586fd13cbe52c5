"""Writing input views to the ray table: first depths from a small plane sweep of keyframes, then every view's colours.

Nothing here is learnt, and the memory that it needs does not depend on the number of views.
"""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.model.decoders.guided.cost_volume import add_contrast_channel, build_cost_volume
from fsm.model.decoders.guided.layers import blur
from fsm.model.decoders.guided.warping import sweep_matrices
from fsm.model.decoders.source_views import SourceViews, to_float64
from fsm.model.ray_table.table import RayTable, Scales, blank_table, write_colours, write_depths
from fsm.model.views import Size, Views
from vision.data.splits import evenly_spaced

_CELLS_ACROSS = 32  # The finest cells across a view's short side, and at most across the scene's duration
_MIN_CELL_FRAMES = 2
_PIXELS_PER_CELL = 1.5
_MAX_KEYFRAMES = 128
_VIEWS_AT_ONCE = 200
_PLANES = 24
_REFERENCE_PARALLAXES_RAD = (0.06, 0.1, 0.15, 0.22)
_MISALIGNMENT_COST = 8  # For each radian by which a reference differs in more than its place
_SAME_SIDE_COST = 0.5
_OWN_WEIGHT = 30  # In the first weighting, what counts is how the references match the keyframe itself.
_COSTS = slice(3, 6)  # The two colour costs and a contrast cost
_SHARPNESS = 20
_MIN_VISIBILITY = 0.8


@torch.no_grad()
def write_views(views: SourceViews, slots: int, earlier: RayTable | None = None, first_new: int = 0) -> RayTable:
    """Return a table with the views from `first_new` on added to an `earlier` one, or to a blank one of `slots`."""
    with torch.autocast(views.sweep_ranges.device.type, enabled=False):
        table = earlier or blank_table(_fit_scales(views), slots, views.sweep_ranges.device)
        size_hw = rays_to_read(table, views.size_hw, float(views.cameras.intrinsics_px[:, 0].median()))
        table = _write_keyframe_depths(table, views, first_new, size_hw)
        new = range(first_new, len(views.sweep_ranges))
        passes = math.ceil(len(new) / _VIEWS_AT_ONCE)
        for offset in range(passes):  # Each pass spans the whole video, so that the first settles the coarse levels.
            indices = new[offset::passes]
            cameras = views.cameras.at(torch.tensor(indices)).resized(views.size_hw, size_hw)
            visible = views.visibility(indices, size_hw)[:, 0] > _MIN_VISIBILITY if views.visibility else None
            table = write_colours(table, Views(views.images(indices, size_hw), cameras), visible)
    return table


def rays_to_read(table: RayTable, size_hw: Size, focal_px: float) -> Size:
    """Return the size at which a view's rays are just dense enough to sample the table's finest cells."""
    scale = min(1.0, _PIXELS_PER_CELL / (table.scales.cell_rad * focal_px))
    return max(2, round(size_hw[0] * scale)), max(2, round(size_hw[1] * scale))


def _fit_scales(views: SourceViews) -> Scales:
    far, near = views.sweep_ranges.median(dim=0).values.tolist()
    far = max(far, near / 100)  # A range may reach to infinity.
    field_of_view = min(views.size_hw) / float(views.cameras.intrinsics_px[:, 0].median())
    frame_intervals = len(views.cameras.times.unique()) - 1
    cell_duration = max(1 / _CELLS_ACROSS, _MIN_CELL_FRAMES / max(1, frame_intervals)) if views.dynamic else 0.0
    return Scales(1 / near, 1 / far, 1 / math.sqrt(near * far), field_of_view / _CELLS_ACROSS, cell_duration)


def _write_keyframe_depths(table: RayTable, views: SourceViews, first_new: int, size_hw: Size) -> RayTable:
    old = evenly_spaced(range(first_new), _MAX_KEYFRAMES)
    new = evenly_spaced(range(first_new, len(views.sweep_ranges)), _MAX_KEYFRAMES)
    keyframes = views.subset(old + new)
    depth_hw = max(2, size_hw[0] // 2), max(2, size_hw[1] // 2)
    images = keyframes.images(range(len(old + new)), size_hw)
    swept = [_sweep(keyframes, images, view, depth_hw) for view in range(len(old), len(images))]
    cameras = views.cameras.at(torch.tensor(new)).resized(views.size_hw, depth_hw)
    return write_depths(table, cameras, torch.stack(swept))


def _sweep(views: SourceViews, images: Tensor, view: int, depth_hw: Size) -> Float[Tensor, "height width"]:
    """Return a view's mean inverse depth under a softmin of its cost volume."""
    sources = [view, *_references(views, view)]
    target = views.cameras.at(slice(view, view + 1))
    sweep_range = views.sweep_ranges[view : view + 1]
    cameras = views.cameras.at(torch.tensor(sources)).at(None)
    matrices = sweep_matrices(target, views.size_hw, cameras, views.size_hw, sweep_range)
    weights = images.new_ones(1, len(sources), 2)
    weights[0, 0, 0] = _OWN_WEIGHT
    disparities = (torch.arange(_PLANES, device=images.device) + 0.5) / _PLANES
    candidates = disparities.expand(1, 2 * depth_hw[0], 2 * depth_hw[1], -1)
    visibility = views.visibility(sources, (images.shape[2], images.shape[3]))[None] if views.visibility else None
    compared = add_contrast_channel(images[None, sources])
    volume = build_cost_volume(compared, matrices, weights, candidates, 2, visibility)
    costs = blur(volume[..., _COSTS].mean(dim=-1).movedim(-1, 1))
    disparity = ((-_SHARPNESS * costs).softmax(dim=1) * disparities[:, None, None]).sum(dim=1)
    far, near = sweep_range[0]
    return torch.lerp(far, near, disparity[0])


def _references(views: SourceViews, view: int) -> list[int]:
    """Choose views that face as `view` does, from several distances and sides. A short capture repeats some."""
    centres = to_float64(views.cameras.world_from_camera[:, :3, 3])
    baselines = centres - centres[view]
    lengths = np.linalg.norm(baselines, axis=1)
    directions = baselines / (lengths[:, None] + 1e-9)
    parallaxes = lengths * 0.8 * float(views.sweep_ranges[view].mean())
    costs = _MISALIGNMENT_COST * np.maximum(views.separations(view)[0] - parallaxes, 0)
    costs[view] = np.inf
    references = []
    for wanted in _REFERENCE_PARALLAXES_RAD:
        best = int(np.argmin(costs + np.abs(np.log((parallaxes + 1e-4) / wanted))))
        references.append(best)
        costs += _SAME_SIDE_COST * np.maximum(directions @ directions[best], 0)
        costs[best] = np.inf
    return references
