"""Colour that depends on the direction of view, in the real spherical harmonics that splat files use."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

CONSTANT = 0.5 / math.sqrt(math.pi)
COUNTS = (1, 4, 9, 16)
"""Of coefficients, up to each degree."""


def colours_of(harmonics: Float[Tensor, "gaussian term 3"], offsets: Float[Tensor, "gaussian 3"]) -> Tensor:
    """`offsets` lead from the camera to the Gaussians."""
    colours = CONSTANT * harmonics[:, 0] + 0.5
    if (count := harmonics.shape[1]) > 1:
        colours = colours + (_basis(F.normalize(offsets), count)[..., None] * harmonics[:, 1:]).sum(dim=1)
    return colours.clamp(min=0)


def harmonics_of(colours: Float[Tensor, "gaussian 3"], count: int = 1) -> Float[Tensor, "gaussian term 3"]:
    return F.pad((colours[:, None] - 0.5) / CONSTANT, (0, 0, 0, count - 1))


def _basis(directions: Float[Tensor, "gaussian 3"], count: int) -> Float[Tensor, "gaussian term"]:
    """Without the constant. Each term is a polynomial, and the square of its factor in units of CONSTANT."""
    x, y, z = directions.unbind(1)
    terms: list[tuple[Tensor, float]] = [(-y, 3), (z, 3), (-x, 3)]
    if count > 4:
        xx, yy, zz = x * x, y * y, z * z
        terms += [(x * y, 15), (-y * z, 15), (3 * zz - 1, 5 / 4), (-x * z, 15), (xx - yy, 15 / 4)]
        if count > 9:
            terms += [(y * (yy - 3 * xx), 35 / 8), (x * y * z, 105), (y * (1 - 5 * zz), 21 / 8)]
            terms += [(z * (5 * zz - 3), 7 / 4), (x * (1 - 5 * zz), 21 / 8), (z * (xx - yy), 105 / 4)]
            terms += [(x * (3 * yy - xx), 35 / 8)]
    return torch.stack([CONSTANT * math.sqrt(square) * polynomial for polynomial, square in terms], dim=1)
