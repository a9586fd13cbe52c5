"""Unpacking PlayCanvas's compressed PLY, in which each run of 256 Gaussians is quantised within its own bounds."""

import math

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.spherical_harmonics import rgb_to_harmonics

_CHUNK = 256
_VECTOR_BITS = (11, 10, 11)


def unpack(chunks: NDArray[np.void], vertices: NDArray[np.void]) -> GaussianParameters:
    """Return the Gaussians without their view-dependent colour. A damaged file raises a `ValueError`."""
    if len(chunks) != math.ceil(len(vertices) / _CHUNK):
        raise ValueError(f"it has {len(chunks)} chunks for {len(vertices)} Gaussians")

    def within_bounds(fractions: Tensor, *names: str) -> Tensor:
        bounds = np.array([[chunks[f"{end}_{name}"] for name in names] for end in ("min", "max")], np.float32)
        low, high = torch.from_numpy(bounds).mT.repeat_interleave(_CHUNK, dim=1)[:, : len(fractions)]
        return torch.lerp(low, high, fractions)

    means = within_bounds(_fractions(vertices["packed_position"], _VECTOR_BITS), "x", "y", "z")
    log_scales = within_bounds(_fractions(vertices["packed_scale"], _VECTOR_BITS), "scale_x", "scale_y", "scale_z")
    colours, opacities = _fractions(vertices["packed_color"], (8, 8, 8, 8)).split(3, dim=1)
    if "min_r" in (chunks.dtype.names or ()):  # Early files have no bounds for colour.
        colours = within_bounds(colours, "r", "g", "b")
    logits = torch.logit(opacities[:, 0], eps=1e-4)
    return GaussianParameters(
        means, log_scales, _quaternions(vertices["packed_rotation"]), logits, rgb_to_harmonics(colours)
    )


def unpack_harmonics(levels: Tensor) -> Tensor:
    """Turn bytes into coefficients from −4 to 4. Writers round down, but we keep 0 exact, as most of them are."""
    return torch.where(levels == 128, 0, (levels + 0.5) / 32 - 4)


def _fractions(words: NDArray[np.generic], widths: tuple[int, ...]) -> Float[Tensor, "gaussian field"]:
    """Split 32-bit words into fields of these widths, the highest first, and scale each to run from 0 to 1."""
    bits = torch.tensor(widths)
    largest = 2**bits - 1
    return ((torch.from_numpy(words.astype(np.int64))[:, None] >> (32 - bits.cumsum(0))) & largest) / largest


def _quaternions(words: NDArray[np.generic]) -> Float[Tensor, "gaussian 4"]:
    """A word names the largest component, and holds the three others."""
    which, others = _fractions(words, (2, 10, 10, 10)).split([1, 3], dim=1)
    others = (others - 0.5) * math.sqrt(2)
    is_largest = torch.arange(4) == (3 * which).round()
    quaternions: Tensor = (1 - others.square().sum(dim=1, keepdim=True)).clamp(min=0).sqrt().repeat(1, 4)
    quaternions[~is_largest] = others.flatten()
    return quaternions
