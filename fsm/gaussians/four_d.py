"""The 4D Gaussians of 4DGS, which FSM's LRM decoder predicts, and their slices at a time.

The covariance over (x, y, z, t) is Σ = R S Sᵀ Rᵀ, and two quaternions give the rotation R. At time t, with e = t − μt,
the slice has the mean μ + Σxt e / Σtt, the covariance Σxx − Σxt Σxtᵀ / Σtt, and its opacity times exp(−e² / 2Σtt).
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer.records import Gaussians, symmetric
from fsm.gaussians.spherical_harmonics import harmonics_to_rgb

_EIGH_BATCH = 2**16


class Slices(NamedTuple):
    """What a Gaussian's slices have in common at all times."""

    covariances: Float[Tensor, "gaussian 6"]
    velocities: Float[Tensor, "gaussian 3"]  # Σxt / Σtt
    time_variances: Float[Tensor, " gaussian"]  # Σtt


class Gaussians4D(NamedTuple):
    """4D Gaussians in the network's coordinates, where time runs from −1 to 1. `left` and `right` are quaternions."""

    means: Float[Tensor, "gaussian 3"]
    times: Float[Tensor, " gaussian"]
    harmonics: Float[Tensor, "gaussian 1 3"]
    log_scales: Float[Tensor, "gaussian 4"]
    left: Float[Tensor, "gaussian 4"]
    right: Float[Tensor, "gaussian 4"]
    opacity_logits: Float[Tensor, " gaussian"]

    def slices(self) -> Slices:
        """Condition on time. The covariance is formed from a factor, so that rounding cannot make it indefinite."""
        rs = rotation_4d(self.left, self.right) * self.log_scales.exp()[:, None]
        space_rows = rs[:, :3]
        time_row = rs[:, 3:]
        time_variances = time_row.square().sum(dim=2, keepdim=True).clamp(min=1e-12)
        velocities = (space_rows * time_row).sum(dim=2, keepdim=True) / time_variances
        factor = space_rows - velocities * time_row
        upper_triangles = (factor @ factor.mT).flatten(1)[:, [0, 1, 2, 4, 5, 8]]
        return Slices(upper_triangles, velocities[..., 0], time_variances.flatten())

    def at(self, time: Tensor, slices: Slices, min_presence: float = 0) -> Gaussians:
        """Slice at `time`. A Gaussian that has faded to `min_presence` of its opacity becomes transparent."""
        elapsed = time - self.times
        presence = torch.exp(-(elapsed.square() / (2 * slices.time_variances)).clamp(max=50))
        opacities = self.opacity_logits.sigmoid() * presence * (presence > min_presence)
        means = self.means + slices.velocities * elapsed[:, None]
        return Gaussians(means, slices.covariances, opacities, harmonics_to_rgb(self.harmonics, means))

    def as_parameters(self, rotation: Float[Tensor, "3 3"]) -> GaussianParameters:
        """Return the same Gaussians after `rotation`, and with times from 0 to 1."""
        from kornia.geometry.conversions import rotation_matrix_to_quaternion  # Slow to import, and seldom needed

        slices = self.slices()
        rotation = rotation.to(self.means)
        rotated = (rotation @ symmetric(batch) @ rotation.T for batch in slices.covariances.split(_EIGH_BATCH))
        variances, axes = map(torch.cat, zip(*map(torch.linalg.eigh, rotated), strict=True))
        right_handed_axes = axes * torch.linalg.det(axes).sign()[:, None, None]
        return GaussianParameters(
            means=self.means @ rotation.T,
            log_scales=variances.clamp(min=1e-20).log() / 2,
            quaternions=rotation_matrix_to_quaternion(right_handed_axes),
            opacity_logits=self.opacity_logits,
            harmonics=self.harmonics,
            velocities=2 * slices.velocities @ rotation.T,
            times=(self.times + 1) / 2,
            log_durations=slices.time_variances.log() / 2 - math.log(2),
        )


def rotation_4d(left: Float[Tensor, "gaussian 4"], right: Float[Tensor, "gaussian 4"]) -> Float[Tensor, "gaussian 4 4"]:
    """Multiply the isoclinic rotations of two quaternions of any length, with the signs that FSM's authors use."""
    a, b, c, d = F.normalize(left).unbind(1)
    p, q, r, s = F.normalize(right).unbind(1)
    left_matrix = torch.stack([a, b, -c, d, -b, a, d, c, c, -d, a, b, -d, -c, -b, a], dim=1)
    right_matrix = torch.stack([p, q, -r, -s, -q, p, s, -r, r, -s, p, -q, s, r, q, p], dim=1)
    return left_matrix.view(-1, 4, 4) @ right_matrix.view(-1, 4, 4)
