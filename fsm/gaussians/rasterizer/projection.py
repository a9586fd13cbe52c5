"""Projecting Gaussians onto the image (3DGS, Eq. 5): `reference.project` and its gradient, as CPU kernels."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsm.gaussians.rasterizer.records import BLUR_PX2, COLOUR, COLUMNS, CONIC, DEPTH, MEAN, OPACITY, Pinhole, Projected
from fsm.gaussians.rasterizer.vectors import UPPER_TRIANGLE, Arrays, Vector, combine, dot, get_vector, matvec, put
from vision.core.jit import Float32Array, as_float32_array, kernel_helper, kernel_threads, parallel_kernel

RIGHT, DOWN, FORWARD, CENTRE = range(4)  # The rows of `KernelCamera.pose`.


class KernelCamera(NamedTuple):
    """A `Pinhole` as arrays."""

    pose: Float32Array
    focal_px: Float32Array
    principal_px: Float32Array
    slope_limits: Float32Array
    near: float


def kernel_camera(camera: Pinhole) -> KernelCamera:
    """Convert a camera for the kernels."""
    tensors = camera.world_from_camera[:3].T, *camera.intrinsics_px.split(2), camera.slope_limits
    return KernelCamera._make([*map(as_float32_array, tensors), float(camera.near)])


class Project(torch.autograd.Function):
    """`Project.apply(camera, *gaussians)` projects float32 Gaussians. Culled ones become zeros."""

    @staticmethod
    def forward(ctx: Any, camera: Pinhole, *gaussians: Tensor) -> Projected:
        means, covariances, _, _ = gaussians
        ctx.camera = kernel_camera(camera)
        projected = means.new_empty(len(means), COLUMNS)
        with kernel_threads():
            _forward(tuple(map(as_float32_array, gaussians)), ctx.camera, projected.numpy())
        ctx.save_for_backward(means, covariances, projected)
        return projected

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = tuple(map(as_float32_array, ctx.saved_tensors))
        grad_means = grads.new_zeros(len(grads), 3)
        grad_covariances = grads.new_zeros(len(grads), 6)
        with kernel_threads():
            _backward(saved, ctx.camera, as_float32_array(grads), (grad_means.numpy(), grad_covariances.numpy()))
        return None, grad_means, grad_covariances, grads[:, OPACITY], grads[:, COLOUR:DEPTH]


@kernel_helper
def _linearize(offset: Vector, inverse_depth: float, camera: KernelCamera, axis: int) -> tuple[float, bool, Vector]:
    """Return an offset's slope (x/z or y/z), whether that is within its limits, and the axis's row of J W."""
    direction = get_vector(camera.pose, axis)
    slope = dot(offset, direction) * inverse_depth
    clamped = min(max(slope, camera.slope_limits[0, axis]), camera.slope_limits[1, axis])
    scale = camera.focal_px[axis] * inverse_depth
    return slope, slope == clamped, combine(scale, direction, -scale * clamped, get_vector(camera.pose, FORWARD))


@kernel_helper
def _forward_one(gaussians: Arrays, camera: KernelCamera, out: Float32Array, index: int) -> None:
    means, covariances, opacities, colours = gaussians
    put(out, index, 0, (0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
    offset = combine(1.0, get_vector(means, index), -1.0, get_vector(camera.pose, CENTRE))
    depth = dot(offset, get_vector(camera.pose, FORWARD))
    if not depth > camera.near:  # Written so, it culls NaN too.
        return
    slope_x, _, jw_x = _linearize(offset, 1 / depth, camera, RIGHT)
    slope_y, _, jw_y = _linearize(offset, 1 / depth, camera, DOWN)
    xx = dot(jw_x, matvec(covariances, index, jw_x)) + BLUR_PX2
    xy = dot(jw_y, matvec(covariances, index, jw_x))
    yy = dot(jw_y, matvec(covariances, index, jw_y)) + BLUR_PX2
    determinant = xx * yy - xy * xy
    if 0 < determinant < np.inf:
        out[index, MEAN] = slope_x * camera.focal_px[0] + camera.principal_px[0]
        out[index, MEAN + 1] = slope_y * camera.focal_px[1] + camera.principal_px[1]
        put(out, index, CONIC, (yy / determinant, -xy / determinant, xx / determinant))
        put(out, index, OPACITY, (opacities[index], colours[index, 0], colours[index, 1], colours[index, 2]))
        out[index, DEPTH] = depth


@kernel_helper
def _backward_one(saved: Arrays, camera: KernelCamera, grads: Float32Array, out: Arrays, index: int) -> None:
    means, covariances, projected = saved
    grad_means, grad_covariances = out
    if not (projected[index, OPACITY] > 0 and grads[index, OPACITY] != 0):
        return
    offset = combine(1.0, get_vector(means, index), -1.0, get_vector(camera.pose, CENTRE))
    inverse_depth = 1 / np.float64(projected[index, DEPTH])
    slope_x, unclamped_x, jw_x = _linearize(offset, inverse_depth, camera, RIGHT)
    slope_y, unclamped_y, jw_y = _linearize(offset, inverse_depth, camera, DOWN)

    # From the gradient G of the conic K to that of the 2D covariance, −K G K, and on to the 3D covariance.
    a, b, c = get_vector(projected, index, CONIC)
    grad_conic = get_vector(grads, index, CONIC)
    grad_xx = -dot(grad_conic, (a * a, a * b, b * b))
    grad_xy = -dot(grad_conic, (a * b, (a * c + b * b) / 2, b * c))
    grad_yy = -dot(grad_conic, (b * b, b * c, c * c))
    row_x = combine(grad_xx, jw_x, grad_xy, jw_y)
    row_y = combine(grad_xy, jw_x, grad_yy, jw_y)
    for column, (i, j) in enumerate(UPPER_TRIANGLE):
        grad_covariances[index, column] = (1 if i == j else 2) * (jw_x[i] * row_x[j] + jw_y[i] * row_y[j])

    # From the rows of J W (whose gradients are twice these) and the 2D mean to the slopes and depth, and to the mean.
    grad_jw_x = matvec(covariances, index, row_x)
    grad_jw_y = matvec(covariances, index, row_y)
    forward = get_vector(camera.pose, FORWARD)
    fx, fy = camera.focal_px[0], camera.focal_px[1]
    grad_x = fx * (grads[index, MEAN] - unclamped_x * 2 * inverse_depth * dot(grad_jw_x, forward))
    grad_y = fy * (grads[index, MEAN + 1] - unclamped_y * 2 * inverse_depth * dot(grad_jw_y, forward))
    grad_zoom = 2 * (dot(grad_jw_x, jw_x) + dot(grad_jw_y, jw_y)) + grad_x * slope_x + grad_y * slope_y
    grad_depth = grads[index, DEPTH] - inverse_depth * grad_zoom
    sideways = combine(grad_x, get_vector(camera.pose, RIGHT), grad_y, get_vector(camera.pose, DOWN))
    put(grad_means, index, 0, combine(inverse_depth, sideways, grad_depth, forward))


@parallel_kernel
def _forward(gaussians: Arrays, camera: KernelCamera, out: Float32Array) -> None:
    for index in prange(len(out)):
        _forward_one(gaussians, camera, out, index)


@parallel_kernel
def _backward(saved: Arrays, camera: KernelCamera, grads: Float32Array, out: Arrays) -> None:
    for index in prange(len(grads)):
        _backward_one(saved, camera, grads, out, index)
