"""Alpha compositing (3DGS, Eq. 3): `reference.composite` and its gradient, as CPU kernels.

A thread takes whole tiles, and blends a Gaussian into a block of 4×4 pixels at a time. Both passes go front to back. A
finished pixel has a transmittance of 0, and a block of such pixels is passed over. Each tile writes gradients of its
own, which are summed in a fixed order, so no result depends on the threads.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsm.gaussians.rasterizer import records, simd
from fsm.gaussians.rasterizer.binning import BLOCK, TILE, TILE_PX, Bins, Masks, bin_gaussians, blocks_reached
from fsm.gaussians.rasterizer.records import COLOUR, COLUMNS, CONIC, DEPTH, MAX_ALPHA, MEAN, MIN_TRANSMITTANCE, OPACITY
from fsm.gaussians.rasterizer.simd import WIDTH, Lanes, bits_at_least, broadcast, if_at_least, load, store
from fsm.gaussians.rasterizer.vectors import Arrays
from vision.core import jit
from vision.core.jit import Float32Array, Int32Array, as_float32_array, kernel, kernel_helper, parallel_kernel

# The rows of a block's state. First come the image's channels (RGB, depth, alpha), or their gradients. `_BEHIND` is
# what the Gaussians still to come add to the loss, to first order.
_COLOURS = 3
_CHANNELS = 5
_TRANSMITTANCE, _BEHIND, _X, _Y, _ROWS = range(_CHANNELS, _CHANNELS + 5)
_CHECK_EVERY = 64  # Gaussians between checks of which blocks are finished.
_MAX_EXPONENT = 5.6  # exp(−5.6) is below MIN_ALPHA.
_EIGHTH_ROOT = np.polynomial.Chebyshev.interpolate(lambda x: np.exp(-x / 8), 5, [0, _MAX_EXPONENT])
_C0, _C1, _C2, _C3, _C4, _C5 = _EIGHTH_ROOT.convert(kind=np.polynomial.Polynomial).coef.astype(np.float32)
_LANE_Y, _LANE_X = (np.indices((BLOCK, BLOCK)) + 0.5).astype(np.float32)
_ONE = np.uint64(1)
_Floats = tuple[Any, ...]


class Blending(NamedTuple):
    """A composited image, and what its gradient needs."""

    channels: Float[Tensor, "channel height width"]  # RGB, and then perhaps depth and alpha
    bins: Bins
    masks: Masks  # For each member of a tile, the blocks that it was blended into


def composite(projected: Float32Array, size_hw: tuple[int, int], *, colour_only: bool = False) -> Blending:
    """Blend projected Gaussians into an image. Without its depth and alpha, that is faster."""
    channels = torch.empty(_COLOURS if colour_only else _CHANNELS, *size_hw, dtype=torch.float32)
    with jit.kernel_threads() as threads:
        bins = bin_gaussians(projected, *size_hw)
        masks = np.zeros(len(bins.members), np.uint64)
        _forward(bins, _schedule_tiles(np.diff(bins.starts), threads), masks, channels.numpy())
    return Blending(channels, bins, masks)


def composite_gradient(blending: Blending, grad_channels: Float[Tensor, "channel height width"]) -> Float32Array:
    """Return the gradient of the projected Gaussians, given that of the image's channels."""
    channels, bins, masks = blending
    images = as_float32_array(channels), as_float32_array(grad_channels)
    member_grads = np.empty((len(masks), COLUMNS), np.float32)
    with jit.kernel_threads() as threads:
        _backward(bins, _schedule_tiles(np.diff(bins.starts), threads), masks, images, member_grads)
    return _sum_over_tiles(bins, masks, member_grads)


class Composite(torch.autograd.Function):
    """`Composite.apply(projected, size_hw)` gives the channels of `composite` to autograd."""

    @staticmethod
    def forward(ctx: Any, projected: records.Projected, size_hw: tuple[int, int]) -> Float[Tensor, "5 height width"]:
        channels, ctx.bins, ctx.masks = composite(as_float32_array(projected), size_hw)
        ctx.save_for_backward(channels, projected)  # Autograd then notices if the bins' array is changed.
        return channels

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_channels: Tensor) -> tuple[Tensor, None]:
        blending = Blending(ctx.saved_tensors[0], ctx.bins, ctx.masks)
        return torch.from_numpy(composite_gradient(blending, grad_channels)), None


def _schedule_tiles(loads: Any, threads: int) -> Int32Array:
    """Return a row of tiles for each thread: runs of neighbours, which share Gaussians, dealt out by their loads."""
    turns = np.cumsum(loads + 1) * (8 * threads) // (np.sum(loads + 1) + 1)
    owners = np.where(turns // threads % 2, threads - 1 - turns % threads, turns % threads)
    return np.where(owners == np.arange(threads)[:, None], np.arange(len(loads)), -1).astype(np.int32)


@kernel_helper
def _block_and_lane(row: int, column: int) -> tuple[int, int]:
    return row // BLOCK * TILE + column // BLOCK, row % BLOCK * BLOCK + column % BLOCK


@kernel
def _start_tile(tile: int, height: int, width: int) -> tuple[Float32Array, int, int]:
    """Return a tile's state before any Gaussian, and its top and left in pixels. Pixels off the image are finished."""
    columns = -(-width // TILE_PX)
    top, left = tile // columns * TILE_PX, tile % columns * TILE_PX
    state = simd.aligned_zeros(TILE * TILE * _ROWS).reshape(TILE * TILE, _ROWS, WIDTH)
    for block in range(TILE * TILE):
        x = load(_LANE_X, 0) + (left + block % TILE * BLOCK)
        y = load(_LANE_Y, 0) + (top + block // TILE * BLOCK)
        store(state, block * _ROWS + _X, x)
        store(state, block * _ROWS + _Y, y)
        store(state, block * _ROWS + _TRANSMITTANCE, if_at_least(x, width, 0, if_at_least(y, height, 0, 1)))
    return state, top, left


@kernel_helper
def _unfinished_blocks(state: Float32Array) -> np.uint64:
    mask = np.uint64(0)
    for block in range(TILE * TILE):
        lit = bits_at_least(load(state, block * _ROWS + _TRANSMITTANCE), MIN_TRANSMITTANCE)
        mask |= np.uint64(lit != 0) << np.uint64(block)
    return mask


@kernel_helper
def _read_gaussian(row: Float32Array) -> tuple[_Floats, _Floats]:
    """Return a Gaussian's shape, and its value in each channel."""
    xx, xy, yy = row[CONIC] / np.float32(2), row[CONIC + 1], row[CONIC + 2] / np.float32(2)
    shape = row[MEAN], row[MEAN + 1], xx, xy, yy, row[OPACITY]
    return shape, (row[COLOUR], row[COLOUR + 1], row[COLOUR + 2], row[DEPTH], np.float32(1))


@kernel_helper
def _exp_minus(x: Lanes) -> Lanes:
    """Return exp(−x) to one part in a million: a polynomial for its eighth root, squared three times."""
    square = x * x  # In pairs, fewer steps wait for each other than by Horner's rule.
    root = ((_C5 * x + _C4) * square + (_C3 * x + _C2)) * square + (_C1 * x + _C0)
    root *= root
    root *= root
    return if_at_least(_MAX_EXPONENT, x, root * root, 0)


@kernel_helper
def _blend(state: Float32Array, base: int, shape: _Floats) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Pass a block's light through a Gaussian. Return its weight and alpha, the transmittance left, and dx and dy."""
    x, y, xx, xy, yy, opacity = shape
    dx, dy = load(state, base + _X) - x, load(state, base + _Y) - y
    alpha = opacity * _exp_minus(dx * (xx * dx + xy * dy) + yy * dy * dy)  # Eq. 4
    alpha = if_at_least(alpha, records.MIN_ALPHA, simd.minimum(alpha, MAX_ALPHA), 0)
    transmittance = load(state, base + _TRANSMITTANCE)
    weight = alpha * transmittance
    remaining = transmittance - weight
    store(state, base + _TRANSMITTANCE, if_at_least(remaining, MIN_TRANSMITTANCE, remaining, 0))
    return if_at_least(remaining, MIN_TRANSMITTANCE, weight, 0), alpha, remaining, dx, dy


@kernel
def _forward_tile(bins: Bins, tile: int, masks: Masks, image: Float32Array) -> None:
    channels, height, width = image.shape
    state, top, left = _start_tile(tile, height, width)
    for first in range(bins.starts[tile], bins.starts[tile + 1], _CHECK_EVERY):
        unfinished = _unfinished_blocks(state)
        if not unfinished:
            break
        members = range(first, min(first + _CHECK_EVERY, bins.starts[tile + 1]))
        for member in members:  # A loop of its own has no branch that would wait for these reads.
            masks[member] = unfinished & blocks_reached(bins, bins.members[member], top, left)
        for member in members:
            shape, values = _read_gaussian(bins.projected[bins.members[member]])
            blocks = masks[member]
            while blocks:
                base = simd.lowest_bit(blocks) * _ROWS
                blocks &= blocks - _ONE
                weight = _blend(state, base, shape)[0]
                for channel in range(_CHANNELS):
                    if channel < _COLOURS or channels == _CHANNELS:
                        store(state, base + channel, load(state, base + channel) + weight * values[channel])
    for channel in range(channels):
        for row in range(min(TILE_PX, height - top)):
            pixels = image[channel, top + row, left : left + TILE_PX]
            for column in range(len(pixels)):
                block, lane = _block_and_lane(row, column)
                pixels[column] = state[block, channel, lane]


@kernel
def _start_gradient_tile(tile: int, images: Arrays) -> Float32Array:
    image, grad_image = images
    channels, height, width = image.shape
    state, top, left = _start_tile(tile, height, width)
    for channel in range(channels):
        for row in range(min(TILE_PX, height - top)):
            pixels = image[channel, top + row, left : left + TILE_PX]
            grads = grad_image[channel, top + row, left : left + TILE_PX]
            for column in range(len(pixels)):
                block, lane = _block_and_lane(row, column)
                state[block, channel, lane] = grads[column]
                state[block, _BEHIND, lane] += grads[column] * pixels[column]
    return state


@kernel_helper
def _backward_member(row: Float32Array, blocks: np.uint64, state: Float32Array, channels: int) -> _Floats:
    """Blend a Gaussian again, and return the gradient of each of its columns as lanes that are still to be summed."""
    shape, (red, green, blue, depth, _) = _read_gaussian(row)
    # The moments of log alpha's gradient about the mean give the gradients of the mean, conic and opacity.
    m_1 = m_x = m_y = m_xx = m_xy = m_yy = grad_red = grad_green = grad_blue = grad_depth = broadcast(0)
    while blocks:
        base = simd.lowest_bit(blocks) * _ROWS
        blocks &= blocks - _ONE
        weight, alpha, remaining, dx, dy = _blend(state, base, shape)
        r, g, b = load(state, base), load(state, base + 1), load(state, base + 2)
        own = r * red + g * green + b * blue
        if channels == _CHANNELS:
            own += load(state, base + 3) * depth + load(state, base + 4)
            grad_depth += weight * load(state, base + 3)
        own *= weight
        behind = load(state, base + _BEHIND) - own
        store(state, base + _BEHIND, behind)
        grad_log_alpha = if_at_least(alpha, MAX_ALPHA, 0, own - behind * (alpha / (1 - alpha)))
        grad_log_alpha = if_at_least(remaining, MIN_TRANSMITTANCE, grad_log_alpha, 0)
        along_x, along_y = grad_log_alpha * dx, grad_log_alpha * dy
        m_1, m_x, m_y = m_1 + grad_log_alpha, m_x + along_x, m_y + along_y
        m_xx, m_xy, m_yy = m_xx + along_x * dx, m_xy + along_x * dy, m_yy + along_y * dy
        grad_red, grad_green, grad_blue = grad_red + weight * r, grad_green + weight * g, grad_blue + weight * b
    _, _, xx, xy, yy, opacity = shape
    grad_x, grad_y = (xx + xx) * m_x + xy * m_y, xy * m_x + (yy + yy) * m_y
    grad_conic = -0.5 * m_xx, -1 * m_xy, -0.5 * m_yy
    return grad_x, grad_y, *grad_conic, m_1 / opacity, grad_red, grad_green, grad_blue, grad_depth


@kernel
def _backward_tile(bins: Bins, tile: int, masks: Masks, images: Arrays, out: Float32Array) -> None:
    """Write a row of `out` for each member of a tile that was blended into any block."""
    state = _start_gradient_tile(tile, images)
    for member in range(bins.starts[tile], bins.starts[tile + 1]):
        if masks[member]:
            grads = _backward_member(bins.projected[bins.members[member]], masks[member], state, len(images[0]))
            simd.store_sums(out, member, 0, grads)


@parallel_kernel
def _forward(bins: Bins, schedule: Int32Array, masks: Masks, image: Float32Array) -> None:
    for thread in prange(len(schedule)):
        for tile in schedule[thread]:
            if tile >= 0:
                _forward_tile(bins, tile, masks, image)


@parallel_kernel
def _backward(bins: Bins, schedule: Int32Array, masks: Masks, images: Arrays, member_grads: Float32Array) -> None:
    for thread in prange(len(schedule)):
        for tile in schedule[thread]:
            if tile >= 0:
                _backward_tile(bins, tile, masks, images, member_grads)


@kernel
def _sum_over_tiles(bins: Bins, masks: Masks, member_grads: Float32Array) -> Float32Array:
    grads = np.zeros(bins.projected.shape, np.float32)
    for member in range(len(masks)):
        if masks[member]:
            index = bins.members[member]
            for column in range(COLUMNS):
                grads[index, column] += member_grads[member, column]
    return grads
