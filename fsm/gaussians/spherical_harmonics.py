"""View-dependent colour from real spherical harmonics, in the order and with the signs of 3DGS's files."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

SH_C0 = 0.5 / math.sqrt(math.pi)  # The harmonic of degree 0.
TERM_COUNTS = (1, 4, 9, 16)  # The number of harmonics up to each degree.


def harmonics_to_rgb(harmonics: Float[Tensor, "gaussian term 3"], directions: Float[Tensor, "gaussian 3"]) -> Tensor:
    """Evaluate colours along `directions`, which lead from the camera to the Gaussians and may have any length."""
    colours = SH_C0 * harmonics[:, 0] + 0.5
    if harmonics.shape[1] > 1:
        basis = higher_basis(F.normalize(directions), harmonics.shape[1])
        colours = colours + (basis[..., None] * harmonics[:, 1:]).sum(dim=1)
    return colours.clamp(min=0)


def rgb_to_harmonics(colours: Float[Tensor, "gaussian 3"], terms: int = 1) -> Float[Tensor, "gaussian term 3"]:
    """Return the coefficients that give these colours in every direction."""
    return F.pad((colours[:, None] - 0.5) / SH_C0, (0, 0, 0, terms - 1))


def rotate_harmonics(harmonics: Float[Tensor, "gaussian term 3"], rotation: Float[Tensor, "3 3"]) -> Tensor:
    """Return the coefficients that show along each rotated direction the colour that `harmonics` show along it."""
    terms = harmonics.shape[1]
    if terms == 1:
        return harmonics
    # A rotation mixes the harmonics linearly, so a fit on enough directions is exact.
    directions = F.normalize(torch.randn(4 * terms, 3, generator=torch.Generator().manual_seed(0)))
    mixing = torch.linalg.lstsq(higher_basis(directions @ rotation.T, terms), higher_basis(directions, terms)).solution
    return torch.cat([harmonics[:, :1], mixing @ harmonics[:, 1:]], dim=1)


def higher_basis(directions: Float[Tensor, "gaussian 3"], count: int) -> Float[Tensor, "gaussian term"]:
    """Evaluate the harmonics above degree 0. Each is a polynomial times CONSTANT times the root of its number."""
    x, y, z = directions.unbind(1)
    terms: list[tuple[Tensor, float]] = [(-y, 3), (z, 3), (-x, 3)]
    if count > 4:
        xx, yy, zz = directions.square().unbind(1)
        terms += [(x * y, 15), (-y * z, 15), (3 * zz - 1, 5 / 4), (-x * z, 15), (xx - yy, 15 / 4)]
        if count > 9:
            terms += [(y * (yy - 3 * xx), 35 / 8), (x * y * z, 105), (y * (1 - 5 * zz), 21 / 8)]
            terms += [(z * (5 * zz - 3), 7 / 4), (x * (1 - 5 * zz), 21 / 8), (z * (xx - yy), 105 / 4)]
            terms += [(x * (3 * yy - xx), 35 / 8)]
    return torch.stack([SH_C0 * math.sqrt(square) * polynomial for polynomial, square in terms], dim=1)
