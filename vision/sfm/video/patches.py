"""Keeping tracks from drifting: each is aligned with the patch in which it was first seen, by an affine warp.

This is the inverse compositional algorithm (Baker and Matthews, 2004), on patches of zero mean and unit length.
"""

import numpy as np
from numpy.typing import NDArray

from vision.core.jit import Float32Array, fast_math_helper, fast_math_kernel

_RADIUS = 6
_SIDE = 2 * _RADIUS + 1
_AREA = _SIDE * _SIDE
_ITERATIONS = 6
_CONVERGED_PX = 0.02
_MIN_CORRELATION = 0.85
_LOST_CORRELATION = 0.7
_MAX_CORRECTION_PX = 1.5
_MAX_STRETCH = 1.6
_SHAPE_DAMPING = 0.02  # One corner says little about its own scale.


class PatchAligner:
    """The patches of a tracker's corners, in the same order. A patch that no longer fits is taken anew."""

    def __init__(self) -> None:
        self._patches = np.empty((0, _AREA), np.float32)
        self._solvers = np.empty((0, 6, _AREA), np.float32)  # From a patch's error to the step of its warp
        self._shapes = np.empty((0, 2, 2), np.float32)

    def add(self, grey: NDArray[np.uint8], points: Float32Array) -> None:
        patches, solvers, shapes = _take_patches(grey, points)
        self._patches = np.concatenate([self._patches, patches])
        self._solvers = np.concatenate([self._solvers, solvers])
        self._shapes = np.concatenate([self._shapes, shapes])

    def subset(self, kept: NDArray[np.bool_]) -> "PatchAligner":
        """Return a copy with only the `kept` patches."""
        copy = PatchAligner()
        copy._patches = self._patches[kept]
        copy._solvers = self._solvers[kept]
        copy._shapes = self._shapes[kept]
        return copy

    def align(self, grey: NDArray[np.uint8], points: Float32Array) -> tuple[Float32Array, NDArray[np.bool_]]:
        """Return `points` moved to where their patches fit best, and which of them still resemble their patches."""
        aligned = points.copy()
        correlations = _align(grey, self._patches, self._solvers, self._shapes, aligned)
        stretches = np.linalg.norm(self._shapes, axis=1)
        fits = (correlations > _MIN_CORRELATION) & (np.linalg.norm(aligned - points, axis=1) < _MAX_CORRECTION_PX)
        fits &= ((aligned >= 0) & (aligned <= np.array(grey.shape[::-1]) - 1)).all(axis=1)
        aligned[~fits] = points[~fits]
        stale = ~(fits & ((stretches < _MAX_STRETCH) & (stretches > 1 / _MAX_STRETCH)).all(axis=1))
        self._patches[stale], self._solvers[stale], self._shapes[stale] = _take_patches(grey, aligned[stale])
        return aligned, correlations > _LOST_CORRELATION


def _take_patches(grey: NDArray[np.uint8], points: Float32Array) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return the normalised patch around each point, the matrix that solves for its warp, and its first shape."""
    shapes = np.tile(np.eye(2, dtype=np.float32), (len(points), 1, 1))
    patches = _sample_all(grey, shapes, points)
    down, across = (np.gradient(patches.reshape(-1, _SIDE, _SIDE), axis=axis) for axis in (1, 2))
    ys, xs = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].astype(np.float32)
    jacobians = np.stack([across * xs, across * ys, across, down * xs, down * ys, down], axis=1).reshape(-1, 6, _AREA)
    # Changes of brightness and contrast are normalised away, so they must not count as evidence of a warp.
    jacobians -= jacobians.mean(axis=2, keepdims=True)
    jacobians -= (jacobians @ patches[..., None]) * patches[:, None]
    hessians = jacobians @ jacobians.mT
    hessians += np.diag(np.array([_SHAPE_DAMPING, _SHAPE_DAMPING, 1e-4] * 2, np.float32))
    return patches, np.linalg.inv(hessians) @ jacobians, shapes


@fast_math_helper
def _sample(grey: NDArray[np.uint8], shape: Float32Array, point: Float32Array, patch: Float32Array) -> None:
    """Fill `patch` with the warped neighbourhood of a point, scaled to zero mean and unit length."""
    height, width = grey.shape
    total = 0.0
    for row in range(_SIDE):
        for column in range(_SIDE):
            x = point[0] + shape[0, 0] * (column - _RADIUS) + shape[0, 1] * (row - _RADIUS)
            y = point[1] + shape[1, 0] * (column - _RADIUS) + shape[1, 1] * (row - _RADIUS)
            left = min(max(int(x), 0), width - 2)
            top = min(max(int(y), 0), height - 2)
            right_share = min(max(x - left, 0.0), 1.0)
            lower_share = min(max(y - top, 0.0), 1.0)
            upper = (1 - right_share) * grey[top, left] + right_share * grey[top, left + 1]
            lower = (1 - right_share) * grey[top + 1, left] + right_share * grey[top + 1, left + 1]
            patch[row * _SIDE + column] = upper + lower_share * (lower - upper)
            total += patch[row * _SIDE + column]
    energy = 1e-3
    for index in range(_AREA):
        patch[index] -= total / _AREA
        energy += patch[index] * patch[index]
    for index in range(_AREA):
        patch[index] /= energy**0.5


@fast_math_kernel
def _sample_all(grey: NDArray[np.uint8], shapes: Float32Array, points: Float32Array) -> Float32Array:
    patches = np.empty((len(points), _AREA), np.float32)
    for track in range(len(points)):
        _sample(grey, shapes[track], points[track], patches[track])
    return patches


@fast_math_kernel
def _align(
    grey: NDArray[np.uint8], patches: Float32Array, solvers: Float32Array, shapes: Float32Array, points: Float32Array
) -> Float32Array:
    """Refine `shapes` and `points` in place, and return how well each patch correlates with the image there."""
    correlations = np.empty(len(points), np.float32)
    seen = np.empty(_AREA, np.float32)
    step = np.empty(6, np.float32)
    for track in range(len(points)):
        shape = shapes[track]
        for _ in range(_ITERATIONS):
            _sample(grey, shape, points[track], seen)
            for parameter in range(6):
                total = np.float32(0)
                for index in range(_AREA):
                    total += solvers[track, parameter, index] * (seen[index] - patches[track, index])
                step[parameter] = min(max(float(total), -1.0), 1.0)
            for axis in range(2):  # The step is small, so its inverse is its negative.
                by_x = shape[axis, 0]
                by_y = shape[axis, 1]
                points[track, axis] -= by_x * step[2] + by_y * step[5]
                shape[axis, 0] -= by_x * step[0] + by_y * step[3]
                shape[axis, 1] -= by_x * step[1] + by_y * step[4]
            if abs(step[2]) + abs(step[5]) < _CONVERGED_PX:
                break
        correlation = np.float32(0)
        for index in range(_AREA):
            correlation += seen[index] * patches[track, index]
        correlations[track] = correlation
    return correlations
