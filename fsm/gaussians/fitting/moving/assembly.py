"""Joining the sets of a finished fit into one `GaussianModel`."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.densification import unpruned_indices
from fsm.gaussians.fitting.moving.sets import GaussianSet, SkinnedSet
from fsm.gaussians.model import GaussianModel, Placement
from fsm.gaussians.motion import Motion
from fsm.gaussians.parameters import concatenate
from fsm.gaussians.skinning import STILL


class Animation(NamedTuple):
    """Fitted Gaussians that move, and their nodes' translations and rotations at consecutive knots."""

    gaussians: SkinnedSet
    nodes: Float[Tensor, "node 3"]
    poses: dict[int, tuple[Tensor, Tensor]]
    shown: range  # The knots at which they are rendered.

    def padded_poses(self, knot_count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return translations, rotations and presences for all knots. Beyond their own poses, the nodes rest."""
        first, last = min(self.poses), max(self.poses)
        poses = [self.poses[min(max(knot, first), last)] for knot in range(knot_count)]
        translations, rotations = map(torch.stack, zip(*poses, strict=True))
        presences = self.nodes.new_tensor([knot in self.shown for knot in range(knot_count)])
        return translations, rotations, presences[:, None].expand(-1, len(self.nodes))


@torch.no_grad()
def assemble(
    still: GaussianSet | None, animations: Sequence[Animation], knot_times: Sequence[float], placement: Placement
) -> GaussianModel:
    """Return all the Gaussians that are not too faint, with their motion if there is any."""
    parts = [still.detached()] if still else []
    gaussians = concatenate(parts + [animation.gaussians.detached() for animation in animations])
    visible = unpruned_indices(gaussians)
    if not animations:
        return GaussianModel(gaussians[visible], placement)
    indices = []
    node_count = 0
    for animation in animations:
        indices.append(animation.gaussians.node_indices + node_count)
        node_count += len(animation.nodes)
    padding = (0, 0, len(still) if still else 0, 0)
    node_indices = F.pad(torch.cat(indices), padding, value=STILL)
    node_weights = F.pad(torch.cat([animation.gaussians.node_weights for animation in animations]), padding)
    nodes = torch.cat([animation.nodes for animation in animations])
    poses = [animation.padded_poses(len(knot_times)) for animation in animations]
    translations, rotations, presences = (torch.cat(field, dim=1) for field in zip(*poses, strict=True))
    times = nodes.new_tensor(knot_times)
    motion = Motion(nodes, times, translations, rotations, presences, node_indices[visible], node_weights[visible])
    return GaussianModel(gaussians[visible], placement, motion=motion)
