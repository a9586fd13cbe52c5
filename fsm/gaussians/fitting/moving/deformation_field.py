"""A small network from a canonical position and a time to a rigid motion, as in SC-GS (Huang et al. 2024).

With one view for each time, a node's motion at that time is barely constrained. The network shares it with the nodes
and times nearby. It serves the fit alone: what is stored is its value at each node and knot.
"""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

_WIDTH = 96
_SPACE_OCTAVES = 3


class DeformationField(nn.Module):
    """The motion of points within about `radius` of the origin, which is none at `canonical_time`."""

    def __init__(self, radius: float, canonical_time: float, time_steps: int) -> None:
        super().__init__()
        self._radius = radius
        self._canonical_time = canonical_time
        # Time is coded as smooth steps of several widths, which rise on the way out from the canonical time. A time
        # that has not been fitted yet therefore starts in the pose of the last one that has.
        counts = [max(2, time_steps // divisor) for divisor in (1, 3)]
        self._step_centres = torch.cat([(torch.arange(count) + 0.5) / count for count in counts])
        self._step_widths = torch.cat([torch.full((count,), 2 / count) for count in counts])
        self.space = nn.Linear(3 + 6 * _SPACE_OCTAVES, _WIDTH)
        self.time = nn.Parameter(torch.zeros(len(self._step_centres), _WIDTH))
        output = nn.Linear(_WIDTH, 6)
        self.layers = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), output
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        output.weight.data *= 0.05

    def forward(self, points: Float[Tensor, "point 3"], time: float) -> tuple[Tensor, Tensor]:
        """Return each point's translation, and its rotation as a unit quaternion."""
        unit_points = points / self._radius
        angles = torch.cat([math.pi * 2**octave * unit_points for octave in range(_SPACE_OCTAVES)], dim=1)
        damping = 0.5 ** torch.arange(1, _SPACE_OCTAVES + 1, device=points.device).repeat_interleave(3)
        features = self.space(torch.cat([2 * unit_points, damping * angles.sin(), damping * angles.cos()], dim=1))
        code = (self._steps(time) - self._steps(self._canonical_time)).to(points) @ self.time
        now, canonical = self.layers(torch.stack([features + code, features]))
        translations, turns = (now - canonical).split(3, dim=1)
        return self._radius * translations, F.normalize(F.pad(2 * turns, (1, 0), value=1))

    def _steps(self, time: float) -> Float[Tensor, " step"]:
        ramps = ((time - self._step_centres) / self._step_widths + 0.5).clamp(0, 1)
        return ramps * ramps * (3 - 2 * ramps)
