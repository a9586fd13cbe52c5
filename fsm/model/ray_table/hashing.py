"""The sparse code of an address: the corners of the lattice simplex around it, each hashed to a slot of a table.

Neighbouring addresses share corners, so what is written for one ray is found again by the rays near it. A scene's file
holds slots, so the constants here are part of its format.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from numpy.typing import NDArray
from torch import Tensor

from vision.core.jit import Float32Array, as_float32_array, kernel

# Large odd numbers, one for each axis of an address. Their products wrap around, as a hash's should.
_AXIS_MULTIPLIERS = (
    0x1E3779B97F4A7C15,
    0x42B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x27D4EB2F165667C5,
    0x05EBCA77C2B2AE63,
    0x2545F4914F6CDD1D,
    0x369DEA0F31A53F85,
)
_MIXER = 0x3F58476D1CE4E5B9
_LOW_32_BITS = 2**32 - 1


class Code(NamedTuple):
    """The entries of each address's code that are not 0."""

    slots: Int[Tensor, "address corner"]
    coefficients: Float[Tensor, "address corner"]  # Their magnitudes sum to 1.


def sparse_code(addresses: Float[Tensor, "address axis"], slot_count: int) -> Code:
    """Compute `reference_sparse_code`, with a compiled kernel on a CPU."""
    if not addresses.is_cpu:
        return reference_sparse_code(addresses, slot_count)
    shape = len(addresses), addresses.shape[1] + 1
    slots = np.empty(shape, np.int64)
    coefficients = np.empty(shape, np.float32)
    _fill_code(as_float32_array(addresses), slot_count, slots, coefficients)
    return Code(torch.from_numpy(slots), torch.from_numpy(coefficients))


def reference_sparse_code(addresses: Float[Tensor, "address axis"], slot_count: int) -> Code:
    """Encode addresses, which are in units of the lattice's cells.

    A cell in seven dimensions has 128 corners, but the simplex of its Freudenthal triangulation that holds an address
    has eight. They are reached by stepping along the axes in order of the address's offset within the cell.
    """
    multipliers = torch.tensor(_AXIS_MULTIPLIERS[: addresses.shape[-1]], device=addresses.device)
    cells = addresses.floor()
    offsets, axes = (addresses - cells).sort(dim=-1, descending=True, stable=True)
    barycentric = F.pad(offsets, (1, 0), value=1) - F.pad(offsets, (0, 1))
    first_corner = (cells.long() * multipliers).sum(dim=-1, keepdim=True)
    corners = torch.cat([first_corner, multipliers[axes]], dim=-1).cumsum(dim=-1)
    hashes = (corners ^ (corners >> 31)) * _MIXER
    # With a random sign for each corner, the corners that collide in a slot are noise to one another, and no bias.
    signs = 1 - 2 * ((hashes >> 60) & 1)
    return Code(((hashes >> 28) & _LOW_32_BITS) * slot_count >> 32, signs * barycentric)


@kernel
def _fill_code(addresses: Float32Array, slot_count: int, slots: NDArray[np.int64], coefficients: Float32Array) -> None:
    axes = addresses.shape[1]
    offsets = np.empty(axes, np.float32)
    sorted_offsets = np.zeros(axes + 1, np.float32)
    steps = np.zeros(axes + 1, np.int64)
    for row in range(len(addresses)):
        corner = np.int64(0)
        for axis in range(axes):
            cell = np.floor(addresses[row, axis])
            offset = addresses[row, axis] - cell
            offsets[axis] = offset if offset >= 0 else 0  # NaN has no rank.
            corner += np.int64(cell) * _AXIS_MULTIPLIERS[axis]
        for axis in range(axes):  # Counting ranks takes no branch, and so is faster than sorting.
            rank = 0
            for other in range(axes):
                rank += (offsets[other] > offsets[axis]) | ((offsets[other] == offsets[axis]) & (other < axis))
            sorted_offsets[rank] = offsets[axis]
            steps[rank] = _AXIS_MULTIPLIERS[axis]
        previous_offset = np.float32(1)
        for rank in range(axes + 1):
            hashed = (corner ^ (corner >> 31)) * _MIXER
            slots[row, rank] = ((hashed >> 28) & _LOW_32_BITS) * slot_count >> 32
            coefficients[row, rank] = (1 - 2 * ((hashed >> 60) & 1)) * (previous_offset - sorted_offsets[rank])
            previous_offset = sorted_offsets[rank]
            corner += steps[rank]
