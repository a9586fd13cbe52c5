"""What happens to the Gaussians between two rounds of steps: fading, pruning, splitting and sorting."""

import scipy
import torch

from fsm.gaussians.fitting.densification import split_in_two, strongest_gradients
from fsm.gaussians.fitting.still.table import FIRST_MOMENTS, GRADIENT_SUM, VIEW_COUNT, Table, gaussians_in

_OPACITY_FADE = 3e-4  # For each step
_HARMONICS_FADE = 5e-4
_MIN_OPACITY = 0.005
_MAX_OPACITY = 0.999


def fade(table: Table, steps: float) -> None:
    """Lower opacities and higher harmonics. What several views need grows back, and what suits only one does not."""
    gaussians = gaussians_in(table)
    opacities = gaussians.opacity_logits.sigmoid() - _OPACITY_FADE * steps
    gaussians.opacity_logits.copy_(opacities.clamp(_MIN_OPACITY, _MAX_OPACITY).logit())
    gaussians.harmonics[:, 1:] *= 1 - _HARMONICS_FADE * steps


def grow(table: Table, target_count: int) -> Table:
    """Split the Gaussians with the largest gradients to approach `target_count`, and start the statistics again."""
    parents = strongest_gradients(table[:, GRADIENT_SUM], table[:, VIEW_COUNT], target_count)
    children = table[parents], table[parents]
    for rows, child in zip(children, split_in_two(gaussians_in(table[parents])), strict=True):
        gaussians_in(rows).means.copy_(child.means)
        gaussians_in(rows).log_scales.copy_(child.log_scales)
    grown = torch.cat([table, children[1]])
    grown[parents] = children[0]
    grown[:, :FIRST_MOMENTS] = 0
    return grown


def sort_in_space(table: Table) -> Table:
    """Put neighbours next to each other, so that a view reads few parts of the memory."""
    tree = scipy.spatial.KDTree(gaussians_in(table).means.cpu().numpy(), balanced_tree=False, compact_nodes=False)
    return table[torch.from_numpy(tree.indices).to(table.device)]
