"""The parameters of Gaussians as 3DGS optimises and stores them, and their activations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.activation_kernels import Activate
from fsm.gaussians.rasterizer import Gaussians
from fsm.gaussians.spherical_harmonics import TERM_COUNTS, harmonics_to_rgb


@dataclass(frozen=True)
class GaussianParameters:
    """Static Gaussians or, with the last three fields, 4D Gaussians that move in straight lines and fade in and out."""

    means: Float[Tensor, "gaussian 3"]
    log_scales: Float[Tensor, "gaussian 3"]
    quaternions: Float[Tensor, "gaussian 4"]  # w, x, y, z, of any length.
    opacity_logits: Float[Tensor, " gaussian"]
    harmonics: Float[Tensor, "gaussian term 3"]
    velocities: Float[Tensor, "gaussian 3"] | None = None
    times: Float[Tensor, " gaussian"] | None = None  # When each is at its mean, and most opaque.
    log_durations: Float[Tensor, " gaussian"] | None = None  # A duration is a standard deviation in time.

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, selection: Tensor) -> "GaussianParameters":
        return self.map(lambda tensor: tensor[selection])

    def map(self, function: Callable[[Tensor], Tensor]) -> "GaussianParameters":
        """Apply `function` to every tensor."""
        return GaussianParameters(**{name: function(tensor) for name, tensor in self.tensors.items()})

    def to(self, device: torch.device | str) -> "GaussianParameters":
        return self.map(lambda tensor: tensor.to(device))

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    @property
    def is_dynamic(self) -> bool:
        return self.times is not None

    @property
    def is_well_formed(self) -> bool:
        """Whether there are any Gaussians, and every tensor has its declared shape."""
        terms = self.harmonics.shape[1] if self.harmonics.ndim == 3 else 0
        expected = [(3,), (3,), (4,), (), (terms, 3), *([(3,), (), ()] if self.is_dynamic else [])]
        shapes = [tuple(tensor.shape) for tensor in self.tensors.values()]
        return terms in TERM_COUNTS and len(self) > 0 and shapes == [(len(self), *shape) for shape in expected]

    def presence(self, time: float) -> Float[Tensor, " gaussian"]:
        """Return the fraction of its opacity that each has at `time`, which is the marginal p(t) of 4DGS."""
        if self.times is None or self.log_durations is None:
            return torch.ones_like(self.opacity_logits)
        deviations = (time - self.times) * torch.exp(-self.log_durations)
        return torch.exp(-0.5 * deviations.square().clamp(max=100))

    def at(self, time: float) -> "GaussianParameters":
        """Return the static Gaussians that these are at `time`."""
        if self.velocities is None or self.times is None:
            return self
        means = self.means + self.velocities * (time - self.times)[:, None]
        logits = torch.logit(self.opacity_logits.sigmoid() * self.presence(time), eps=1e-6)
        return replace(self, means=means, opacity_logits=logits, velocities=None, times=None, log_durations=None)

    def activate(self, time: float, camera_centre: Float[Tensor, "3"]) -> Gaussians:
        """Return the Gaussians to render at `time`, with the colours that a camera at `camera_centre` sees."""
        if self.means.is_cpu:
            return Gaussians(*Activate.apply((*camera_centre.tolist(), float(time)), *self.tensors.values()))
        return self.reference_activate(time, camera_centre)

    def reference_activate(self, time: float, camera_centre: Float[Tensor, "3"]) -> Gaussians:
        """Do what `activate` does in plain PyTorch, on any device."""
        static = self.at(time)
        colours = harmonics_to_rgb(self.harmonics, static.means.detach() - camera_centre.to(self.means))
        covariances = covariances_from(self.quaternions, self.log_scales)
        return Gaussians(static.means, covariances, static.opacity_logits.sigmoid(), colours)


def concatenate(parts: Sequence[GaussianParameters]) -> GaussianParameters:
    """Join sets of Gaussians that have the same fields."""
    return GaussianParameters(**{name: torch.cat([part.tensors[name] for part in parts]) for name in parts[0].tensors})


def rotations_from(quaternions: Float[Tensor, "gaussian 4"]) -> Float[Tensor, "3 3 gaussian"]:
    """Return rotation matrices with the Gaussians last, where PyTorch is several times faster than on small ones."""
    w, x, y, z = F.normalize(quaternions.T.contiguous(), dim=0)
    halves = (
        (0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        (x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        (x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    )
    return torch.stack([entry for row in halves for entry in row]).mul(2).view(3, 3, len(w))


def covariances_from(quaternions: Float[Tensor, "gaussian 4"], log_scales: Float[Tensor, "gaussian 3"]) -> Tensor:
    """Return the upper triangles of Σ = R S Sᵀ Rᵀ (3DGS, Eq. 6)."""
    rs = (rotations_from(quaternions) * log_scales.T.contiguous().exp()).unbind()
    return torch.stack([(rs[i] * rs[j]).sum(dim=0) for i in range(3) for j in range(i, 3)], dim=1)
