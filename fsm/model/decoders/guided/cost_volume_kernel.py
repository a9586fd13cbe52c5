"""`cost_volume.reference_cost_volume` as one compiled pass, on runs of points so that the arithmetic is vectorised."""

import math

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from fsm.model.decoders.guided.warping import FAR_OUTSIDE, MIN_DEPTH_RATIO
from vision.core.jit import Float32Array as Array
from vision.core.jit import fast_math_kernel

FEATURES = 14
COLOUR_TOLERANCES = (0.015, 0.06)  # Colour differences at which two views half agree
OUTSIDE_WEIGHT = 1e-3  # For a view outside its frame, so that a pixel that no view sees takes their edges' colours
_RUN = 256  # Points in one run: enough to pay for a call, and few enough for the first-level cache
_DIVISOR_ROWS = (12, 12, 12, 14, 13, 14, 13, 14, 13, 13, 13, 12)  # The row of total weights for each weighted mean


@fast_math_kernel
def _project(matrix: Array, xs: Array, y: f32, disparities: Array, size_hw: tuple[int, int], located: Array) -> None:
    """Fill the rows of `located` with each point's column and row in a source, and its visibility there."""
    height, width = f32(size_hw[0]), f32(size_hw[1])
    ux, uy, u1, ud = matrix[0]
    vx, vy, v1, vd = matrix[1]
    wx, wy, w1, wd = matrix[2]
    u0 = uy * y + u1
    v0 = vy * y + v1
    w0 = wy * y + w1
    for point in range(len(disparities)):
        x = xs[point]
        disparity = disparities[point]
        w = wx * x + w0 + wd * disparity
        scale = f32(1) / max(w, f32(MIN_DEPTH_RATIO))
        u = f32(FAR_OUTSIDE) if w < f32(MIN_DEPTH_RATIO) else (ux * x + u0 + ud * disparity) * scale
        v = (vx * x + v0 + vd * disparity) * scale
        located[0, point] = min(max(((u + f32(1)) * width - f32(1)) * f32(0.5), f32(0)), width - f32(1.001))
        located[1, point] = min(max(((v + f32(1)) * height - f32(1)) * f32(0.5), f32(0)), height - f32(1.001))
        margin = min((f32(1) - abs(u)) * width, (f32(1) - abs(v)) * height) * f32(0.5) + f32(0.5)
        located[2, point] = min(max(margin, f32(0)), f32(1))


@fast_math_kernel
def _sample(image: Array, visibility: Array, located: Array, corners: NDArray[np.uint32], samples: Array) -> None:
    """Fill the rows of `samples` with bilinear samples of RGB and contrast, and with their weight.

    `visibility` has a weight for each pixel, row after row, or is empty.
    """
    height, width = np.int32(image.shape[0]), np.int32(image.shape[1])
    flat = image.reshape(-1)
    down = np.uint64(4 * width)
    for point in range(located.shape[1]):
        # Clamped again as integers, so that not even a NaN reads outside the image.
        left = min(max(np.int32(located[0, point]), np.int32(0)), np.int32(width - 2))
        top = min(max(np.int32(located[1, point]), np.int32(0)), np.int32(height - 2))
        corners[point] = 4 * (top * width + left)
        located[0, point] -= f32(left)
        located[1, point] -= f32(top)
    for point in range(located.shape[1]):
        dx, dy = located[0, point], located[1, point]
        for channel in range(4):
            at = corners[point] + np.uint64(channel)
            upper = flat[at] + dx * (flat[at + np.uint64(4)] - flat[at])
            lower = flat[at + down] + dx * (flat[at + down + np.uint64(4)] - flat[at + down])
            samples[channel, point] = upper + dy * (lower - upper)
    if len(visibility):
        for point in range(located.shape[1]):
            dx, dy = located[0, point], located[1, point]
            pixel = corners[point] // 4
            upper = visibility[pixel] + dx * (visibility[pixel + 1] - visibility[pixel])
            lower = visibility[pixel + width] + dx * (visibility[pixel + width + 1] - visibility[pixel + width])
            located[2, point] *= upper + dy * (lower - upper)
    for point in range(located.shape[1]):
        samples[4, point] = located[2, point] + f32(OUTSIDE_WEIGHT)


@fast_math_kernel
def _add_pair(a: Array, b: Array, nearest_weight: f32, flat_weight: f32, sums: Array, scratch: Array) -> None:
    """Add the terms of two views' samples. Loops are short, as the compiler vectorises none that writes many rows."""
    count = a.shape[1]
    for x in range(count):  # Colour error
        scratch[0, x] = (abs(a[0, x] - b[0, x]) + abs(a[1, x] - b[1, x]) + abs(a[2, x] - b[2, x])) / f32(3)
    for x in range(count):  # Contrast error
        scratch[1, x] = abs(a[3, x] - b[3, x])
    for x in range(count):  # Correlation of contrasts
        scratch[2, x] = f32(2) * a[3, x] * b[3, x] / (a[3, x] * a[3, x] + b[3, x] * b[3, x] + f32(0.1))
    for x in range(count):  # Joint visibility
        scratch[3, x] = a[4, x] * b[4, x]
    for measure in range(3):
        for x in range(count):
            sums[3 + 2 * measure, x] += nearest_weight * scratch[3, x] * scratch[measure, x]
        for x in range(count):
            sums[4 + 2 * measure, x] += flat_weight * scratch[3, x] * scratch[measure, x]
    tight = f32(COLOUR_TOLERANCES[0] ** 2)
    loose = f32(COLOUR_TOLERANCES[1] ** 2)
    for x in range(count):
        sums[9, x] += flat_weight * tight * scratch[3, x] / (tight + scratch[0, x] * scratch[0, x])
    for x in range(count):
        sums[10, x] += flat_weight * loose * scratch[3, x] / (loose + scratch[0, x] * scratch[0, x])
    for x in range(count):
        sums[13, x] += flat_weight * scratch[3, x]
    for x in range(count):
        sums[14, x] += nearest_weight * scratch[3, x]


@fast_math_kernel
def _compare_views(samples: Array, weights: Array, sums: Array, scratch: Array) -> None:
    """Leave the features of one run in the first rows of `sums`."""
    count = samples.shape[2]
    sums[:] = 0
    for index in range(len(samples)):
        view = samples[index]  # Indexed, since Numba forgets that the items of an iteration are contiguous
        nearest = weights[index, 0]
        flat = weights[index, 1]
        for channel in range(3):
            for x in range(count):
                sums[channel, x] += nearest * view[4, x] * view[channel, x]
        for x in range(count):
            sums[11, x] += nearest * view[4, x] * abs(view[3, x])
        for x in range(count):
            sums[12, x] += nearest * view[4, x]
        for other in range(index):
            _add_pair(view, samples[other], nearest * weights[other, 0], flat * weights[other, 1], sums, scratch)
    for feature, divisor in enumerate(_DIVISOR_ROWS):
        for x in range(count):
            sums[feature, x] /= sums[divisor, x] + f32(1e-20)
    for feature, gain in ((3, 16), (4, 16), (13, 2)):
        for x in range(count):
            sums[feature, x] = math.sqrt(f32(gain) * sums[feature, x])


@fast_math_kernel
def fill_cost_volume(
    images: Array,
    visibility: Array,
    matrices: Array,
    weights: Array,
    disparities: Array,
    volume: Array,
    parts: int,
    part: int,
) -> None:
    """Add every `parts`-th row, from `part` on, to a zeroed `volume`. Images are at least 2×2, with channels last."""
    targets, height, width, candidates = disparities.shape
    source_hw = images.shape[2], images.shape[3]
    pool = height // volume.shape[1]
    pool_weight = f32(1 / pool**2)
    samples = np.zeros((images.shape[1], 5, _RUN), f32)
    sums = np.empty((FEATURES + 1, _RUN), f32)
    scratch = np.zeros((4, _RUN), f32)
    corners = np.empty(_RUN, np.uint32)
    points = np.arange(width * candidates)
    xs = ((2 * (points // candidates) + 1) / width - 1).astype(f32)
    cells = (points // candidates // pool * candidates + points % candidates).astype(np.uint32)
    for target in range(targets):
        for row in range(height):
            if row // pool % parts != part:
                continue
            y = f32((2 * row + 1) / height - 1)
            row_disparities = disparities[target, row].reshape(-1)
            pooled = volume[target, row // pool].reshape(-1, FEATURES)
            for start in range(0, len(xs), _RUN):
                run = slice(start, start + _RUN)
                for view in range(len(samples)):
                    _project(matrices[target, view], xs[run], y, row_disparities[run], source_hw, scratch)
                    _sample(images[target, view], visibility[target, view], scratch, corners, samples[view])
                _compare_views(samples, weights[target], sums, scratch)
                for point, cell in enumerate(cells[run]):
                    for feature in range(FEATURES):
                        pooled[cell, feature] += pool_weight * sums[feature, point]
