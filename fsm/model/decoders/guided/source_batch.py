"""The selected source views of a batch of targets, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.model.config import GuidedConfig
from fsm.model.decoders.guided.warping import (
    Matrices,
    Positions,
    SourceImages,
    inside_frame,
    parallax_px,
    sweep_matrices,
    warp,
)
from fsm.model.decoders.source_views import SourceViews, to_float64
from fsm.model.views import Cameras, Size

Selected: TypeAlias = list[tuple[SourceViews, list[int]]]  # For each target, its scene and the indices of its sources
_PLANE_SPACING_PX = 1.5  # The depth range is stretched until planes are this much parallax apart,
_MAX_STRETCH = 2.5  # but by no more than this factor.


class SourceBatch(NamedTuple):
    """The source views of each target, and the geometry of its plane sweep."""

    selected: Selected
    images: SourceImages
    matrices: Matrices  # From a target's pixel and disparity to a position in a source
    weights: Float[Tensor, "target source 2"]  # One weighting favours the nearest views, and one is almost flat.
    time_steps: Float[Tensor, "target source"]
    sweep_range: Float[Tensor, "target 2"]  # The inverse depths at disparities 0 and 1
    parallax_px: Float[Tensor, " target"]  # How far the whole sweep moves a pixel in a typical source
    dynamic: Float[Tensor, " target"]

    @property
    def source_hw(self) -> Size:
        return self.images.shape[-2], self.images.shape[-1]


def select_sources(
    scenes: Sequence[SourceViews], targets: Cameras, target_hw: Size, source_hw: Size, config: GuidedConfig
) -> SourceBatch:
    """Select and load the source views of the plane sweep. `scenes` and `targets` have an entry for each target."""
    rows = zip(scenes, to_float64(targets.world_from_camera), to_float64(targets.times), strict=True)
    selections = [scene.select(pose, time, config.sources) for scene, pose, time in rows]
    indices, *fields = (np.stack(field) for field in zip(*selections, strict=True))
    weights, sweep_range, time_steps = (targets.times.new_tensor(field) for field in fields)
    selected = list(zip(scenes, indices.tolist(), strict=True))
    matrices = _matrices(selected, targets, target_hw, sweep_range)
    parallax = (weights[..., 1] * parallax_px(matrices, source_hw)).sum(dim=1)
    # The range misses near surfaces that have no features. Reach for them where there are planes to spare.
    stretch = (_PLANE_SPACING_PX * config.planes / (parallax + 1e-6)).clamp(1, _MAX_STRETCH)
    sweep_range[:, 1] = torch.lerp(sweep_range[:, 0], sweep_range[:, 1], stretch)
    matrices[..., 3] *= stretch[:, None, None]
    dynamic = targets.times.new_tensor([scene.dynamic for scene in scenes])
    images = load_images(selected, source_hw)
    return SourceBatch(selected, images, matrices, weights, time_steps, sweep_range, parallax * stretch, dynamic)


def bracketing_sources(sources: SourceBatch, targets: Cameras, target_hw: Size) -> SourceBatch:
    """Load the views just before and after each target, weighted by time. A static scene's first weights are 0."""
    scenes = [scene for scene, _ in sources.selected]
    rows = list(zip(scenes, to_float64(targets.world_from_camera), to_float64(targets.times), strict=True))
    pairs, fractions = zip(*(scene.bracket(pose, time) for scene, pose, time in rows), strict=True)
    strengths = [scene.bracket_weight(pose, time, pair) for (scene, pose, time), pair in zip(rows, pairs, strict=True)]
    strength = sources.dynamic * targets.times.new_tensor(strengths)
    selected = list(zip(scenes, pairs, strict=True))
    weights = targets.times.new_tensor([[1 - fraction, fraction] for fraction in fractions])
    return sources._replace(
        selected=selected,
        images=load_images(selected, sources.source_hw),
        matrices=_matrices(selected, targets, target_hw, sources.sweep_range),
        weights=torch.stack([weights * strength[:, None], weights], dim=-1),
        time_steps=1 - weights,
    )


def concatenate_sources(first: SourceBatch, second: SourceBatch) -> SourceBatch:
    """Append each target's views in `second` to its views in `first`."""
    selected = [(scene, a + b) for (scene, a), (_, b) in zip(first.selected, second.selected, strict=True)]
    per_view = ("images", "matrices", "weights", "time_steps")
    tensors = {name: torch.cat([getattr(first, name), getattr(second, name)], dim=1) for name in per_view}
    return first._replace(selected=selected, **tensors)


def load_images(selected: Selected, size_hw: Size) -> SourceImages:
    """Load each target's source images at `size_hw`."""
    return torch.stack([scene.images(indices, size_hw) for scene, indices in selected])


def load_visibility(selected: Selected, size_hw: Size) -> Float[Tensor, "target source 1 height width"] | None:
    """Load the weight of each pixel of each target's sources, or return None if all count fully."""
    maps = [scene.visibility and scene.visibility(indices, size_hw) for scene, indices in selected]
    given = [visibility for visibility in maps if visibility is not None]
    if not given:
        return None
    return torch.stack([torch.ones_like(given[0]) if visibility is None else visibility for visibility in maps])


def seen_by(sources: SourceBatch, positions: Positions) -> Float[Tensor, "target source height width"]:
    """Return 1 where a source shows a target's pixel, and 0 where that is outside its frame or is to be ignored."""
    inside = inside_frame(positions, sources.source_hw, ramp_px=2)
    visibility = load_visibility(sources.selected, sources.source_hw)
    return inside if visibility is None else inside * warp(visibility, positions, "bilinear")[:, :, 0]


def _matrices(selected: Selected, targets: Cameras, target_hw: Size, sweep_range: Tensor) -> Matrices:
    rows = [scene.cameras.at(torch.tensor(indices)) for scene, indices in selected]
    cameras = Cameras(*map(torch.stack, zip(*rows, strict=True)))
    return sweep_matrices(targets, target_hw, cameras, selected[0][0].size_hw, sweep_range)
