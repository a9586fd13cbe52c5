"""The two sets of Gaussians in a fit, each with its optimiser: those that stand still, and those that follow nodes."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from fsm.gaussians.fitting.adam import GaussianAdam, GroupedAdam
from fsm.gaussians.fitting.densification import PositionGradientStats, densify_and_prune
from fsm.gaussians.motion import deform
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.skinning import transform_points

_WEIGHT_LEARNING_RATE = 0.03
_MAX_DISAGREEMENT = 2  # In node spacings.
_RELEASED_LOGIT = 10


class GaussianSet:
    """Gaussians that are optimised, split and pruned together."""

    def __init__(self, gaussians: GaussianParameters) -> None:
        self._adam = GaussianAdam(gaussians)
        self._stats = PositionGradientStats(gaussians)

    def __len__(self) -> int:
        return len(self.gaussians)

    @property
    def gaussians(self) -> GaussianParameters:
        return self._adam.gaussians

    def detached(self) -> GaussianParameters:
        return self.gaussians.map(Tensor.detach)

    def step(self, lr_factor: float, camera_centre: Float[Tensor, "3"], **factors: float) -> None:
        """Follow the gradients from one view. `factors` scale the learning rates of single tensors, by name."""
        self._stats.update(self.gaussians.means, camera_centre)
        self._adam.step(lr_factor, **factors)

    def densify(self, target_count: int) -> None:
        self._replace(*densify_and_prune(self.detached(), self._stats, target_count))

    def keep(self, indices: Tensor) -> None:
        """Drop all the Gaussians but these."""
        self._replace(self.detached()[indices], indices)

    def _replace(self, gaussians: GaussianParameters, old_indices: Tensor) -> None:
        self._adam.replace_gaussians(gaussians, old_indices)
        self._stats = PositionGradientStats(gaussians)


class SkinnedSet(GaussianSet):
    """Canonical Gaussians, and the weights with which they follow their nodes. A split passes those on."""

    def __init__(self, gaussians: GaussianParameters, node_indices: Tensor, weight_logits: Tensor) -> None:
        super().__init__(gaussians)
        self.bind(node_indices, weight_logits)

    def bind(self, node_indices: Tensor, weight_logits: Float[Tensor, "gaussian 4"]) -> None:
        self.node_indices = node_indices
        self._logits = weight_logits.T.contiguous().requires_grad_()  # A softmax is much faster across rows.
        self._weight_adam = GroupedAdam([self._logits])

    @property
    def node_weights(self) -> Float[Tensor, "gaussian 4"]:
        return self._logits.softmax(dim=0).T

    @property
    def leaders(self) -> Int[Tensor, " gaussian"]:
        """The node that each Gaussian follows most."""
        return self.node_indices.gather(1, self._logits.argmax(dim=0)[:, None])[:, 0].long()

    def posed(self, transforms: Float[Tensor, "node 16"], *, frozen: bool = False) -> GaussianParameters:
        """Move the Gaussians with their nodes. If they are `frozen`, only the nodes' transforms get gradients."""
        if frozen:
            return deform(self.detached(), transforms, self.node_indices, self.node_weights.detach())
        return deform(self.gaussians, transforms, self.node_indices, self.node_weights)

    def step(self, lr_factor: float, camera_centre: Float[Tensor, "3"], **factors: float) -> None:
        super().step(lr_factor, camera_centre, **factors)
        self._weight_adam.step(lr_factor * _WEIGHT_LEARNING_RATE)

    @torch.no_grad()
    def release_strays(self, transforms: Float[Tensor, "node 16"], spacing: float) -> None:
        """Stop following nodes that would put a Gaussian far from where its leader does. Nodes are `spacing` apart."""
        positions = transform_points(transforms[self.node_indices], self.gaussians.means[:, None])
        led = transform_points(transforms[self.leaders], self.gaussians.means)
        strays = (positions - led[:, None]).norm(dim=2) > _MAX_DISAGREEMENT * spacing
        self._logits -= _RELEASED_LOGIT * strays.T

    def _replace(self, gaussians: GaussianParameters, old_indices: Tensor) -> None:
        super()._replace(gaussians, old_indices)
        self.bind(self.node_indices[old_indices], self._logits.detach().T[old_indices])
