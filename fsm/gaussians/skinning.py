"""Linear blend skinning of Gaussians, with its gradient: CPU kernels, and their reference implementation.

A node's transform is a row of 16 numbers: a rotation matrix, the offset that follows it, and the same rotation as a
quaternion. A Gaussian blends the rows of its nodes. The matrix and offset move its mean, and the quaternion turns it.
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsm.gaussians.rasterizer.simd import WIDTH, broadcast, load, store, sum_lanes
from fsm.gaussians.rasterizer.vectors import Arrays, put
from vision.core.jit import Float32Array, Int32Array, as_float32_array, kernel, kernel_helper

NODES_PER_GAUSSIAN = 4
STILL = -1  # The node index of a Gaussian that does not move.
_OFFSET, _QUATERNION = 9, 12  # Where they start in a transform.
_Quaternion = tuple[Any, Any, Any, Any]


def skin(
    means: Float[Tensor, "gaussian 3"],
    quaternions: Float[Tensor, "gaussian 4"],
    transforms: Float[Tensor, "node 16"],
    indices: Int[Tensor, "gaussian 4"],
    weights: Float[Tensor, "gaussian 4"],
) -> tuple[Tensor, Tensor]:
    """Return the moved means and quaternions."""
    implementation = _Skin.apply if means.is_cpu else reference_skin
    moved_means, moved_quaternions = implementation(means, quaternions, transforms, indices, weights)
    return moved_means, moved_quaternions


def reference_skin(
    means: Tensor, quaternions: Tensor, transforms: Tensor, indices: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """Do what `skin` does in plain PyTorch, on any device."""
    blends = (weights[..., None] * transforms[indices.long()]).sum(dim=1)
    moved = transform_points(blends, means)
    real, imaginary = blends[:, _QUATERNION:].split([1, 3], dim=1)
    own_real, own_imaginary = quaternions.split([1, 3], dim=1)
    turned_real = real * own_real - (imaginary * own_imaginary).sum(dim=1, keepdim=True)
    turned_imaginary = real * own_imaginary + own_real * imaginary + torch.linalg.cross(imaginary, own_imaginary)
    turned = torch.cat([turned_real, turned_imaginary], dim=1)
    still = indices[:, :1] == STILL
    return torch.where(still, means, moved), torch.where(still, quaternions, turned)


def transform_points(transforms: Float[Tensor, "*#batch 16"], points: Float[Tensor, "*#batch 3"]) -> Tensor:
    """Apply each transform to its point."""
    matrices = transforms[..., :_OFFSET].unflatten(-1, (3, 3))
    return torch.add((matrices * points[..., None, :]).sum(dim=-1), transforms[..., _OFFSET:_QUATERNION])


class _Skin(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, means: Tensor, quaternions: Tensor, transforms: Tensor, indices: Tensor, weights: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.inputs = tuple(map(as_float32_array, (means, quaternions, transforms, weights)))
        ctx.indices = indices.int().contiguous().numpy()
        outputs = ctx.inputs[0].copy(), ctx.inputs[1].copy()
        _forward(ctx.inputs, ctx.indices, outputs)
        return tuple(map(torch.from_numpy, outputs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        results = *(as_float32_array(grad).copy() for grad in grads), *map(np.zeros_like, ctx.inputs[2:])
        _backward(ctx.inputs, ctx.indices, results)
        grad_means, grad_quaternions, grad_transforms, grad_weights = map(torch.from_numpy, results)
        return grad_means, grad_quaternions, grad_transforms, None, grad_weights


@kernel_helper
def _blend(transforms: Float32Array, indices: Int32Array, weights: Float32Array, index: int, out: Float32Array) -> None:
    total = broadcast(0)
    for slot in range(NODES_PER_GAUSSIAN):
        total += weights[index, slot] * load(transforms, indices[index, slot])
    store(out, 0, total)


@kernel_helper
def _quaternion(array: Float32Array, row: int, start: int, sign: int) -> _Quaternion:
    """Read a quaternion, or its conjugate if `sign` is −1."""
    return array[row, start], sign * array[row, start + 1], sign * array[row, start + 2], sign * array[row, start + 3]


@kernel_helper
def _multiply(p: _Quaternion, q: _Quaternion) -> _Quaternion:
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@kernel
def _forward(inputs: Arrays, indices: Int32Array, outputs: Arrays) -> None:
    means, quaternions, transforms, weights = inputs
    moved_means, moved_quaternions = outputs
    blend = np.empty((1, WIDTH), np.float32)
    for index in range(len(means)):
        if indices[index, 0] == STILL:
            continue
        _blend(transforms, indices, weights, index, blend)
        for row in range(3):
            moved_means[index, row] = blend[0, _OFFSET + row]
            for column in range(3):
                moved_means[index, row] += blend[0, 3 * row + column] * means[index, column]
        turned = _multiply(_quaternion(blend, 0, _QUATERNION, 1), _quaternion(quaternions, index, 0, 1))
        put(moved_quaternions, index, 0, turned)


@kernel
def _backward(inputs: Arrays, indices: Int32Array, grads: Arrays) -> None:
    """Turn the gradients of the moved means and quaternions into those of the inputs, in place."""
    means, quaternions, transforms, weights = inputs
    grad_means, grad_quaternions, grad_transforms, grad_weights = grads
    blend = np.empty((1, WIDTH), np.float32)
    grad_blend = np.empty((1, WIDTH), np.float32)
    for index in range(len(means)):
        if indices[index, 0] == STILL:
            continue
        _blend(transforms, indices, weights, index, blend)
        for row in range(3):
            grad_blend[0, _OFFSET + row] = grad_means[index, row]
            for column in range(3):
                grad_blend[0, 3 * row + column] = grad_means[index, row] * means[index, column]
        for column in range(3):
            grad_means[index, column] = 0
            for row in range(3):
                grad_means[index, column] += blend[0, 3 * row + column] * grad_blend[0, _OFFSET + row]
        grad_turned = _quaternion(grad_quaternions, index, 0, 1)
        put(grad_blend, 0, _QUATERNION, _multiply(grad_turned, _quaternion(quaternions, index, 0, -1)))
        put(grad_quaternions, index, 0, _multiply(_quaternion(blend, 0, _QUATERNION, -1), grad_turned))
        for slot in range(NODES_PER_GAUSSIAN):
            node = indices[index, slot]
            store(grad_transforms, node, load(grad_transforms, node) + weights[index, slot] * load(grad_blend, 0))
            grad_weights[index, slot] = sum_lanes(load(transforms, node) * load(grad_blend, 0))
