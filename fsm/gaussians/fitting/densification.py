"""Densification, or adaptive density control (3D Gaussian Splatting, §5.2): prune and split Gaussians during a fit.

A Gaussian whose position gradient stays large covers more detail than it can explain, so it is split in two. Unlike the
paper, we grow to a count and use no threshold, split without sampling, and never clone.
"""

import math
from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters, concatenate, rotations_from

_MIN_OPACITY = 0.02
# Two children add up to about their parent if they lie 0.7 standard deviations to each side, and are 0.65 as long.
_SPLIT_OFFSET = 0.7
_SPLIT_SCALE = 0.65


class PositionGradientStats:
    """For each Gaussian, the summed size of its position gradients, and the number of views that gave it one."""

    def __init__(self, gaussians: GaussianParameters) -> None:
        self.sums = gaussians.means.new_zeros(len(gaussians))
        self.counts = gaussians.means.new_zeros(len(gaussians))

    def update(self, means: Float[Tensor, "gaussian 3"], camera_centre: Float[Tensor, "3"]) -> None:
        """Add one view's gradient norms. Times the camera's distance, they approximate the view-space gradient."""
        assert means.grad is not None
        sizes = means.grad.norm(dim=1) * (means.detach() - camera_centre.to(means)).norm(dim=1)
        self.sums += sizes
        self.counts += sizes > 0


def unpruned_indices(gaussians: GaussianParameters) -> Int[Tensor, " gaussian"]:
    """Return the indices of the Gaussians that are not nearly transparent, or of all if every one is."""
    indices = (gaussians.opacity_logits.sigmoid() >= _MIN_OPACITY).nonzero()[:, 0]
    return indices if len(indices) else torch.arange(len(gaussians), device=indices.device)


def densify_and_prune(
    gaussians: GaussianParameters, stats: PositionGradientStats, target_count: int
) -> tuple[GaussianParameters, Int[Tensor, " gaussian"]]:
    """Prune faint Gaussians, and split those with the largest gradients, at most a third, to approach `target_count`.

    Return the new Gaussians, and for each the index of the old one that it came from.
    """
    survivors = unpruned_indices(gaussians)
    parents = survivors[strongest_gradients(stats.sums[survivors], stats.counts[survivors], target_count)]
    unsplit = survivors[~torch.isin(survivors, parents)]
    return concatenate([gaussians[unsplit], *split_in_two(gaussians[parents])]), torch.cat([unsplit, parents, parents])


def strongest_gradients(sums: Tensor, view_counts: Tensor, target_count: int) -> Int[Tensor, " parent"]:
    """Return the indices of the Gaussians to split, at most a third of them, to approach `target_count`."""
    # Unlike the paper's mean gradient, this score favours Gaussians that many views see.
    scores = sums / view_counts.clamp(min=1).sqrt()
    return scores.argsort(descending=True, stable=True)[: min(max(target_count - len(sums), 0), len(sums) // 3)]


def split_in_two(parents: GaussianParameters) -> list[GaussianParameters]:
    """Return the children on the one and on the other side of each parent's longest axis."""
    is_longest = torch.nn.functional.one_hot(parents.log_scales.argmax(dim=1), 3)
    rotations = rotations_from(parents.quaternions)  # (3, 3, gaussian), with each Gaussian's axes as columns
    offsets = _SPLIT_OFFSET * (rotations * (parents.log_scales.exp() * is_longest).T).sum(dim=1).T
    log_scales = parents.log_scales + math.log(_SPLIT_SCALE) * is_longest
    return [replace(parents, means=parents.means + side * offsets, log_scales=log_scales) for side in (-1, 1)]
