"""Sorting Gaussians by depth, and finding the tiles and blocks of the image that each reaches (3DGS, §6)."""

import math
from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from fsm.gaussians.rasterizer.records import CONIC, DEPTH, MEAN, MIN_ALPHA, OPACITY
from fsm.gaussians.rasterizer.simd import WIDTH, bits_at_least, clamp, load, minimum
from fsm.gaussians.rasterizer.vectors import get_vector
from vision.core.jit import Float32Array, Int32Array, kernel, kernel_helper, parallel_kernel

BLOCK = 4  # The side in pixels of a block, which fills one SIMD value.
TILE = 8  # The side of a tile in blocks. Its state then fits the first-level cache, and its blocks a 64-bit mask.
TILE_PX = BLOCK * TILE
Offsets = NDArray[np.int64]
Masks = NDArray[np.uint64]
_Boxes = NDArray[np.int16]  # The first and last column of tiles that each Gaussian covers, and the first and last row
_CULLED = np.uint64(2**64 - 1)  # A sort key that comes last.
_SLACK = 1.001  # Rounding must not cost a Gaussian a pixel.
# The centre of the first pixel of each of a tile's blocks
_BLOCK_Y, _BLOCK_X = (BLOCK * np.indices((TILE, TILE)) + 0.5).astype(np.float32)


class Bins(NamedTuple):
    """The Gaussians that may reach a tile are the rows `members[starts[tile] : starts[tile + 1]]`, nearest first."""

    projected: Float32Array
    reaches: Float32Array  # The squared Mahalanobis distance at which each one's alpha falls to MIN_ALPHA
    starts: Offsets
    members: Int32Array


def bin_gaussians(projected: Float32Array, height: int, width: int) -> Bins:
    """Cull projected Gaussians that reach no pixel, sort the rest, and assign them to tiles."""
    boxes = np.empty((len(projected), 4), np.int16)
    reaches = np.empty(len(projected), np.float32)
    keys = np.empty(len(projected), np.uint64)
    _find_boxes_and_keys(projected, (height, width), boxes, reaches, keys)
    keys.sort()  # NumPy's sort is vectorised, and Numba's is not.
    order = keys[: np.searchsorted(keys, _CULLED)].astype(np.int32)
    rows, columns = math.ceil(height / TILE_PX), math.ceil(width / TILE_PX)
    return Bins(projected, reaches, *_list_members(order, boxes.take(order, axis=0), rows, columns))


@kernel_helper
def blocks_reached(bins: Bins, index: int, top: int, left: int) -> np.uint64:
    """Return a bit for each block of a tile, which is set if the block overlaps a Gaussian's ellipse.

    A block's nearest point lies on the edge that faces the mean, either the upright or the level one.
    """
    row = bins.projected[index]
    xx, xy, yy = row[CONIC], row[CONIC + 1], row[CONIC + 2]
    first_x = load(_BLOCK_X, 0) + (np.float32(left) - row[MEAN])
    last_x = first_x + (BLOCK - 1)
    edge_x = clamp(0, first_x, last_x)
    mask = np.uint64(0)
    for group in range(TILE * TILE // WIDTH):
        first_y = load(_BLOCK_Y, group) + (np.float32(top) - row[MEAN + 1])
        last_y = first_y + (BLOCK - 1)
        edge_y = clamp(0, first_y, last_y)
        y = clamp(edge_x * (-xy / yy), first_y, last_y)
        x = clamp(edge_y * (-xy / xx), first_x, last_x)
        to_upright = xx * edge_x * edge_x + y * ((xy + xy) * edge_x + yy * y)
        to_level = yy * edge_y * edge_y + x * ((xy + xy) * edge_y + xx * x)
        mask |= bits_at_least(bins.reaches[index], minimum(to_upright, to_level)) << np.uint64(WIDTH * group)
    return mask


@parallel_kernel
def _find_boxes_and_keys(
    projected: Float32Array, size_hw: tuple[int, int], boxes: _Boxes, reaches: Float32Array, keys: Masks
) -> None:
    """A box bounds the ellipse in which alpha reaches MIN_ALPHA. A key holds the depth's bits above the index."""
    height, width = size_hw
    bits = projected.view(np.uint32)  # Positive floats sort as their bits do.
    for index in prange(len(projected)):
        keys[index] = _CULLED
        opacity = projected[index, OPACITY]
        if not opacity >= MIN_ALPHA:
            continue
        x, y = projected[index, MEAN] - 0.5, projected[index, MEAN + 1] - 0.5
        xx, xy, yy = get_vector(projected, index, CONIC)
        reaches[index] = 2 * _SLACK * math.log(opacity * np.float32(1 / MIN_ALPHA))
        scale = reaches[index] / (xx * yy - xy * xy)
        radius_x, radius_y = np.sqrt(np.float32(scale * yy)), np.sqrt(np.float32(scale * xx))
        left, right = np.ceil(x - radius_x), np.floor(x + radius_x)
        top, bottom = np.ceil(y - radius_y), np.floor(y + radius_y)
        if left < width and right >= 0 and top < height and bottom >= 0:
            boxes[index, 0], boxes[index, 1] = int(max(left, 0)) // TILE_PX, int(min(right, width - 1)) // TILE_PX
            boxes[index, 2], boxes[index, 3] = int(max(top, 0)) // TILE_PX, int(min(bottom, height - 1)) // TILE_PX
            keys[index] = np.uint64(bits[index, DEPTH]) << np.uint64(32) | np.uint64(index)


@kernel
def _list_members(order: Int32Array, boxes: _Boxes, rows: int, columns: int) -> tuple[Offsets, Int32Array]:
    # The 2D running sum of ±1 at the boxes' corners counts each tile's members, with no loop over a box's tiles.
    corners = np.zeros((rows + 1, columns + 1), np.int64)
    for rank in range(len(boxes)):
        left, right = boxes[rank, 0], boxes[rank, 1] + 1
        top, bottom = boxes[rank, 2], boxes[rank, 3] + 1
        corners[top, left] += 1
        corners[top, right] -= 1
        corners[bottom, left] -= 1
        corners[bottom, right] += 1
    starts = np.zeros(rows * columns + 1, np.int64)
    for row in range(rows):
        count = 0
        for column in range(columns):
            count += corners[row, column]
            corners[row + 1, column] += corners[row, column]
            starts[row * columns + column + 1] = starts[row * columns + column] + count
    members = np.empty(starts[-1], np.int32)
    ends = starts.copy()
    for rank in range(len(boxes)):
        for row in range(boxes[rank, 2], boxes[rank, 3] + 1):
            for tile in range(row * columns + boxes[rank, 0], row * columns + boxes[rank, 1] + 1):
                members[ends[tile]] = order[rank]
                ends[tile] += 1
    return starts, members
