"""The cost volume: how well the source views agree about each pixel of a target, at each candidate depth.

For each candidate, the source views are warped into the target and compared. At the true depth they show the same
surface, so the costs are low. Depths are given as disparities: inverse depths, normalised to run from 0 to 1.

The features are weighted means over views and over pairs of views, so neither the order of the views nor a view of
weight 0 has any effect. They are fixed rules, which carry over from generated scenes to real ones.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.model.decoders.guided.cost_volume_kernel import COLOUR_TOLERANCES, FEATURES, OUTSIDE_WEIGHT, fill_cost_volume
from fsm.model.decoders.guided.layers import blur
from fsm.model.decoders.guided.warping import Matrices, SourceImages, inside_frame, source_positions, warp
from vision.core.jit import as_float32_array

Disparities: TypeAlias = Float[Tensor, "target height width candidate"]
COLOUR = slice(0, 3)  # Where the mean colour and the colour costs are among the features
COLOUR_COSTS = slice(3, 5)
_CONTRAST_FLOOR = 0.01  # Keeps the noise of a flat region from counting as texture


def add_contrast_channel(images: SourceImages) -> SourceImages:
    """Append local contrast to RGB. Exposure does not change it, and it lifts faint texture."""
    grey = images.mean(dim=2).float()
    high_pass = grey - blur(blur(grey))
    contrast = high_pass / (blur(high_pass.square()).sqrt() + _CONTRAST_FLOOR)
    return torch.cat([images, contrast[:, :, None]], dim=2)


def build_cost_volume(
    images: SourceImages,
    matrices: Matrices,
    weights: Tensor,
    disparities: Disparities,
    pool: int = 1,
    visibility: SourceImages | None = None,
) -> Float[Tensor, "target pooled_height pooled_width candidate feature"]:
    """Compute `reference_cost_volume`, with a fused kernel on a CPU. The result has no gradient."""
    if not images.is_cpu or min(images.shape[-2:]) < 2:  # Its bilinear reads check no bounds.
        return reference_cost_volume(images, matrices, weights, disparities, pool, visibility)
    targets, height, width, candidates = disparities.shape
    volume = np.zeros((targets, height // pool, width // pool, candidates, FEATURES), np.float32)
    visibility = images.new_empty(*images.shape[:2], 0) if visibility is None else visibility.flatten(2)
    arrays = map(as_float32_array, (images.movedim(2, -1), visibility, matrices, weights, disparities))
    threads = min(torch.get_num_threads(), height // pool)
    kernel: Callable[..., None] = fill_cost_volume
    fill_part = partial(kernel, *arrays, volume, threads)
    with ThreadPoolExecutor(threads) as workers:
        other_parts = workers.map(fill_part, range(1, threads))
        fill_part(0)
        list(other_parts)  # Waits, and raises any error
    return torch.from_numpy(volume)


@torch.no_grad()
def reference_cost_volume(
    images: SourceImages,
    matrices: Matrices,
    weights: Tensor,
    disparities: Disparities,
    pool: int = 1,
    visibility: SourceImages | None = None,
) -> Float[Tensor, "target pooled_height pooled_width candidate feature"]:
    """Return the features of each pixel and candidate, averaged over squares of `pool` pixels a side.

    `images` have RGB and contrast. `matrices` take a target's pixel and disparity to a position in each source.
    `weights` (target, source, 2) has two weightings of the views: one that favours the nearest, and one almost flat.
    `visibility` weighs each pixel of the sources.
    """
    planes = []
    for disparity in disparities.unbind(-1):
        positions = source_positions(matrices, disparity[:, None])
        inside = inside_frame(positions, (images.shape[-2], images.shape[-1]))
        if visibility is not None:
            inside = inside * warp(visibility, positions, "bilinear")[:, :, 0]
        view_weights = weights[..., None, None] * (inside[:, :, None] + OUTSIDE_WEIGHT)
        planes.append(F.avg_pool2d(_compare_views(warp(images, positions, "bilinear"), view_weights), pool))
    return torch.stack(planes, dim=-1).movedim(1, -1)


def _compare_views(warped: SourceImages, weights: Float[Tensor, "target source 2 h w"]) -> Tensor:
    colours, contrasts = warped.split([3, 1], dim=2)
    nearest_weights = weights[:, :, :1] / weights[:, :, :1].sum(dim=1, keepdim=True)
    first, second = torch.triu_indices(warped.shape[1], warped.shape[1], 1, device=warped.device)
    pair_weights = weights[:, first] * weights[:, second]
    pair_totals = pair_weights.sum(dim=1) + 1e-20

    def pair_mean(values: Tensor) -> Tensor:  # Two channels, one for each weighting
        return (pair_weights * values).sum(dim=1) / pair_totals

    colour_error = (colours[:, first] - colours[:, second]).abs().mean(dim=2, keepdim=True)
    one, other = (contrasts[:, views] for views in (first, second))
    features = [
        (nearest_weights * colours).sum(dim=1),  # 0-2: the mean colour
        4 * pair_mean(colour_error).sqrt(),  # 3-4: the colour cost
        pair_mean((one - other).abs()),  # 5-6: the contrast cost
        pair_mean(2 * one * other / (one.square() + other.square() + 0.1)),  # 7-8: the correlation of contrasts
        # 9-10: the fraction of pairs that agree in colour, within a tight and a loose tolerance
        *(pair_mean(1 / (1 + (colour_error / tolerance).square()))[:, 1:] for tolerance in COLOUR_TOLERANCES),
        (nearest_weights * contrasts.abs()).sum(dim=1),  # 11: the amount of texture
        weights[:, :, 0].sum(dim=1, keepdim=True),  # 12: the weight of the views that see the point
        (2 * pair_totals[:, 1:]).sqrt(),  # 13: the same for pairs of views
    ]
    return torch.cat(features, dim=1)
