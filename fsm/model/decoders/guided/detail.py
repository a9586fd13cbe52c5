"""The fine detail of a large view, which comes straight from the source views.

The decoder's stages see shrunken sources. What those lost is warped and blended at full size, with the positions and
weights that the stages found. On a CPU a kernel does that, since in PyTorch it takes three times as long as the stages.
"""

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from numba import prange
from numpy.typing import NDArray
from torch import Tensor

from fsm.gaussians.rasterizer.simd import add_quarters, load, load_int16
from fsm.model.decoders.guided.source_batch import SourceBatch, load_images
from fsm.model.decoders.guided.warping import Positions, warp
from fsm.model.decoders.source_views import Loader
from fsm.model.views import Size
from vision.core.jit import (
    Float32Array,
    Int32Array,
    as_float32_array,
    fast_math_kernel,
    kernel,
    kernel_threads,
    parallel_kernel,
)
from vision.io.pixels import resize

Weights = Float[Tensor, "target source height width"]
_Packed = NDArray[np.int16]  # (row, column, 4): four pixels of a row fill one SIMD value.
_UNIT = 2**13  # Of the packed values
_MARGIN = 4  # Repeated pixels around a packed image, which stand in for clamping each tap
_MIN_WEIGHT = 1e-3
# PyTorch's bicubic weights of the four taps, as polynomials in the fraction, highest power first
_CUBIC = np.array([[-0.75, 1.25, -1.25, 0.75], [1.5, -2.25, 1.5, -0.75], [-0.75, 0, 0.75, 0], [0, 1, 0, 0]], np.float32)
_CUBIC_LANES = _CUBIC.repeat(4, axis=1)


def lost_detail(sources: SourceBatch, positions: Positions, weights: Weights, full_hw: Size, size_hw: Size) -> Tensor:
    """Warp and blend, at `size_hw`, what the sources lost in shrinking from `full_hw`."""
    if not positions.is_cpu or weights.requires_grad:
        return reference_lost_detail(sources, positions, weights, full_hw, size_hw)
    total = torch.zeros(len(positions), *size_hw, 4)
    for target, (scene, indices) in enumerate(sources.selected):
        for place, index in enumerate(indices):
            maps = torch.cat([positions[target, place].movedim(-1, 0), weights[target, place, None]])
            if maps[2].max() >= _MIN_WEIGHT:
                packed = scene.derived(_pack_detail, index, sources.source_hw, full_hw)
                wide = resize(maps[None].float(), (maps.shape[1], size_hw[1]))[0]
                with kernel_threads():
                    _add_warped(packed, as_float32_array(wide), total[target].numpy())
    return total[..., :3].movedim(-1, 1)


def reference_lost_detail(
    sources: SourceBatch, positions: Positions, weights: Weights, full_hw: Size, size_hw: Size
) -> Tensor:
    """Do what `lost_detail` does in plain PyTorch, on any device and with gradients. One view is loaded at a time."""
    total = positions.new_zeros(len(positions), 3, *size_hw)
    for view in range(positions.shape[1]):
        full = load_images([(scene, [indices[view]]) for scene, indices in sources.selected], full_hw)
        detail = full[:, 0] - resize(sources.images[:, view], full_hw, "bicubic")
        upsampled = resize(positions[:, view].movedim(-1, 1), size_hw).movedim(1, -1)
        total.addcmul_(resize(weights[:, view, None], size_hw), warp(detail[:, None], upsampled[:, None])[:, 0])
    return total


def _pack_detail(load_images: Loader, index: int, small_hw: Size, full_hw: Size) -> _Packed:
    detail = load_images([index], full_hw) - resize(load_images([index], small_hw), full_hw, "bicubic")
    padded = F.pad(detail.mul_(_UNIT).round_(), [_MARGIN] * 4, mode="replicate")[0]
    packed = torch.zeros(*padded.shape[1:], 4, dtype=torch.int16)
    packed[..., :3] = padded.movedim(0, -1)
    return packed.numpy()


@fast_math_kernel
def _enlarged_row(maps: Float32Array, row: int, height: int) -> Float32Array:
    """Return a row of `maps` as they would be at `height`, by linear interpolation."""
    channels, rows, width = maps.shape
    place = min(max((row + 0.5) * rows / height - 0.5, 0), rows - 1)
    fraction = np.float32(place - int(place))
    values = np.empty((channels, width), np.float32)
    for channel in range(channels):
        upper, lower, between = maps[channel, int(place)], maps[channel, min(int(place) + 1, rows - 1)], values[channel]
        for column in range(width):
            between[column] = upper[column] + fraction * (lower[column] - upper[column])
    return values


@kernel
def _first_taps(coordinates: Float32Array, packed_side: int) -> Int32Array:
    """Return the first tap for coordinates from −1 to 1 across the frame, and leave their fractions in place."""
    half = np.float32(packed_side / 2 - _MARGIN)
    middle = np.float32(packed_side / 2 - 1.5)
    last = np.float32(packed_side - 4)
    taps = np.empty(len(coordinates), np.int32)
    for column in range(len(coordinates)):
        place = middle + half * coordinates[column]
        place = place if place > np.float32(0) else np.float32(0)  # Written so, it catches NaN too.
        place = place if place < last else last
        taps[column] = np.int32(place)
        coordinates[column] = place - np.float32(np.int32(place))
    return taps


@kernel
def _add_row(packed: _Packed, maps: Float32Array, row: int, total: Float32Array) -> None:
    height, width, _ = total.shape
    values = _enlarged_row(maps, row, height)
    xs, ys, weights = values[0], values[1], values[2]
    lefts = _first_taps(xs, packed.shape[1])
    tops = _first_taps(ys, packed.shape[0])
    row_weights = np.empty((4, width), np.float32)
    for tap in range(4):
        a, b, c, d = _CUBIC[:, tap] / np.float32(_UNIT)
        tap_weights = row_weights[tap]
        for column in range(width):
            tap_weights[column] = weights[column] * (((a * ys[column] + b) * ys[column] + c) * ys[column] + d)
    stride = 4 * packed.shape[1]
    for column in range(width):
        if weights[column] < _MIN_WEIGHT:
            continue
        x = xs[column]
        across = ((load(_CUBIC_LANES, 0) * x + load(_CUBIC_LANES, 1)) * x + load(_CUBIC_LANES, 2)) * x
        start = tops[column] * stride + 4 * lefts[column]
        down = row_weights[0, column] * load_int16(packed, start)
        for tap in range(1, 4):
            down += row_weights[tap, column] * load_int16(packed, start + tap * stride)
        add_quarters(total, 4 * (row * width + column), (across + load(_CUBIC_LANES, 3)) * down)


@parallel_kernel
def _add_warped(packed: _Packed, maps: Float32Array, total: Float32Array) -> None:
    """`maps` holds x, y and the weight, and has the width of `total` already."""
    for row in prange(len(total)):
        _add_row(packed, maps, int(np.int64(row)), total)
