"""Gaussians that persist and move: linear blend skinning to control nodes, as in SC-GS (Huang et al. 2024) and MoSca.

The Gaussians are stored in one canonical pose. Each node has a rigid motion at every knot in time, and a Catmull-Rom
spline between the knots. A moving Gaussian follows a blend of a few nodes near it.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters, rotations_from
from fsm.gaussians.skinning import NODES_PER_GAUSSIAN, STILL, skin


@dataclass(frozen=True)
class Motion:
    """The trajectories of control nodes, and the nodes that each Gaussian follows."""

    nodes: Float[Tensor, "node 3"]  # Their positions in the canonical pose.
    knot_times: Float[Tensor, " knot"]
    translations: Float[Tensor, "knot node 3"]
    rotations: Float[Tensor, "knot node 4"]  # Quaternions of any length, about the node itself.
    presences: Float[Tensor, "knot node"]  # 1 where the Gaussians of a node are rendered, and otherwise 0.
    node_indices: Int[Tensor, "gaussian 4"]  # A Gaussian that stands still has a row of `STILL`.
    node_weights: Float[Tensor, "gaussian 4"]

    @property
    def tensors(self) -> dict[str, Tensor]:
        return dict(vars(self))

    @property
    def is_moving(self) -> Tensor:
        """For each Gaussian, whether it follows any nodes."""
        return self.node_indices[:, 0] != STILL

    def fits(self, gaussian_count: int) -> bool:
        """Tell whether this is a valid motion of so many Gaussians. The compiled kernels check no bounds."""
        knots = self.knot_times.numel()
        nodes = self.nodes.numel() // 3
        per_gaussian = (gaussian_count, NODES_PER_GAUSSIAN)
        expected = [(nodes, 3), (knots,), (knots, nodes, 3), (knots, nodes, 4), (knots, nodes), *[per_gaussian] * 2]
        if [tuple(tensor.shape) for tensor in self.tensors.values()] != expected or knots < 2 or nodes < 1:
            return False
        if [tensor.dtype for tensor in self.tensors.values()] != [*[torch.float32] * 5, torch.int32, torch.float32]:
            return False
        followed = self.node_indices[self.is_moving]
        finite = all(tensor.isfinite().all() for tensor in self.tensors.values())
        return finite and bool((self.knot_times.diff() > 0).all() and ((followed >= 0) & (followed < nodes)).all())

    def nodes_at(self, time: float) -> tuple[Float[Tensor, "node 3"], Float[Tensor, "node 4"]]:
        """Return the nodes' translations and unit quaternions. Before the first knot and after the last, they rest."""
        knot_times = self.knot_times.cpu().double().numpy()
        time = min(max(time, knot_times[0]), knot_times[-1])
        following = int(np.searchsorted(knot_times, time))
        near = slice(max(following - 2, 0), following + 2)
        basis = np.eye(len(knot_times[near]))
        slopes = np.gradient(basis, knot_times[near], axis=0, edge_order=2 if len(basis) > 2 else 1)
        spline = scipy.interpolate.CubicHermiteSpline(knot_times[near], basis, slopes)
        weights = torch.from_numpy(spline(time)).to(self.translations)
        translations = torch.tensordot(weights, self.translations[near], dims=1)
        return translations, F.normalize(torch.tensordot(weights, self.rotations[near], dims=1))

    def pose(self, gaussians: GaussianParameters, time: float) -> GaussianParameters:
        """Return the canonical Gaussians that are present at `time`, moved to where they are then."""
        transforms = node_transforms(self.nodes, *self.nodes_at(time))
        if self.presences.all():
            return deform(gaussians, transforms, self.node_indices, self.node_weights)
        presences = torch.where(self.is_moving, self._presences_at(time)[self.node_indices[:, 0]], 1)
        shown = presences.nonzero()[:, 0]
        posed = deform(gaussians[shown], transforms, self.node_indices[shown], self.node_weights[shown])
        return replace(posed, opacity_logits=torch.logit(posed.opacity_logits.sigmoid() * presences[shown], eps=1e-6))

    def _presences_at(self, time: float) -> Float[Tensor, " node"]:
        """Between two knots, what comes has faded in by the time that what goes starts to fade. So all stays solid."""
        position = float(np.interp(time, self.knot_times.cpu(), range(len(self.knot_times))))
        before = min(int(position), len(self.knot_times) - 2)
        return (2 * self.presences[before].lerp(self.presences[before + 1], position - before)).clamp(max=1)


def node_transforms(nodes: Tensor, translations: Tensor, rotations: Tensor) -> Float[Tensor, "node 16"]:
    """Convert the nodes' translations and unit quaternions to the rows that `skin` blends."""
    matrices = rotations_from(rotations).permute(2, 0, 1)
    offsets = nodes + translations - (matrices * nodes[:, None]).sum(dim=2)
    return torch.cat([matrices.flatten(1), offsets, rotations], dim=1)


def deform(gaussians: GaussianParameters, transforms: Tensor, indices: Tensor, weights: Tensor) -> GaussianParameters:
    """Move each canonical Gaussian by a blend of the transforms of the nodes at its `indices`."""
    means, quaternions = skin(gaussians.means, gaussians.quaternions, transforms, indices, weights)
    return replace(gaussians, means=means, quaternions=quaternions)
