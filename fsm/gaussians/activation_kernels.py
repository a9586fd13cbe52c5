"""`GaussianParameters.reference_activate` and its gradient as CPU kernels.

In PyTorch, these activations take longer than the rasterizer.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsm.gaussians.rasterizer.records import MIN_ALPHA
from fsm.gaussians.rasterizer.vectors import (
    UPPER_TRIANGLE,
    Arrays,
    Vector,
    combine,
    dot,
    get_vector,
    matvec,
    put,
    scaled,
)
from fsm.gaussians.spherical_harmonics import SH_C0
from vision.core.jit import Float32Array, as_float32_array, kernel_helper, kernel_threads, parallel_kernel

_ROOT_3, _ROOT_15, _ROOT_105 = SH_C0 * np.sqrt([3, 15, 105])
_ROOT_5_4, _ROOT_7_4, _ROOT_21_8, _ROOT_35_8 = SH_C0 * np.sqrt([5 / 4, 7 / 4, 21 / 8, 35 / 8])
_Vector4 = tuple[float, float, float, float]


class _Params(NamedTuple):
    means: Float32Array
    log_scales: Float32Array
    quaternions: Float32Array
    opacity_logits: Float32Array
    harmonics: Float32Array
    velocities: Float32Array = np.empty((0, 3), np.float32)
    times: Float32Array = np.empty(0, np.float32)
    log_durations: Float32Array = np.empty(0, np.float32)


class Activate(torch.autograd.Function):
    """`Activate.apply(xyzt, *parameters)` gives the fields of `Gaussians` for a camera at that position and time.

    Gaussians that are too faint to render become zeros.
    """

    @staticmethod
    def forward(ctx: Any, xyzt: _Vector4, *params: Tensor) -> tuple[Tensor, ...]:
        outputs = tuple(torch.zeros(len(params[0]), *shape) for shape in ((3,), (6,), (), (3,)))
        with kernel_threads():
            _forward(_Params(*_arrays(params)), xyzt, _arrays(outputs))
        ctx.xyzt = xyzt
        ctx.save_for_backward(*outputs, *params)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = _arrays(ctx.saved_tensors)
        params = saved[len(grads) :]
        results = tuple(torch.zeros(param.shape) for param in params)
        with kernel_threads():
            _backward(_Params(*params), ctx.xyzt, saved[: len(grads)], _arrays(grads), _Params(*_arrays(results)))
        return None, *results


def _arrays(tensors: tuple[Tensor, ...]) -> Arrays:
    return tuple(map(as_float32_array, tensors))


@kernel_helper
def _ellipsoid(params: _Params, index: int) -> tuple[_Vector4, float, tuple[Vector, Vector, Vector], Vector]:
    """Return the unit quaternion, the factor that normalised it, the columns of R, and the variances along them."""
    quaternion = params.quaternions[index]
    w, x, y, z = np.float64(quaternion[0]), quaternion[1], quaternion[2], quaternion[3]
    inverse_norm = 1 / max(math.sqrt(w * w + x * x + y * y + z * z), 1e-12)
    w, x, y, z = w * inverse_norm, x * inverse_norm, y * inverse_norm, z * inverse_norm
    axes = (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )
    log_scale = params.log_scales[index]
    sx, sy, sz = math.exp(log_scale[0]), math.exp(log_scale[1]), math.exp(log_scale[2])
    return (w, x, y, z), inverse_norm, axes, (sx * sx, sy * sy, sz * sz)


@kernel_helper
def higher_harmonics(direction: Vector) -> tuple[float, ...]:
    """Return the 15 harmonics of degrees 1 to 3 along a unit vector, whose entries are numbers or SIMD lanes."""
    x, y, z = direction
    xx, yy, zz = x * x, y * y, z * z
    first = -_ROOT_3 * y, _ROOT_3 * z, -_ROOT_3 * x
    second = _ROOT_15 * x * y, -_ROOT_15 * y * z, _ROOT_5_4 * (3 * zz - 1), -_ROOT_15 * x * z, _ROOT_15 / 2 * (xx - yy)
    third = (
        _ROOT_35_8 * y * (yy - 3 * xx),
        _ROOT_105 * x * y * z,
        _ROOT_21_8 * y * (1 - 5 * zz),
        _ROOT_7_4 * z * (5 * zz - 3),
        _ROOT_21_8 * x * (1 - 5 * zz),
        _ROOT_105 / 2 * z * (xx - yy),
        _ROOT_35_8 * x * (3 * yy - xx),
    )
    return *first, *second, *third


@kernel_helper
def _harmonic_basis(means: Float32Array, index: int, xyzt: _Vector4) -> tuple[float, ...]:
    offset = combine(1.0, get_vector(means, index), -1.0, xyzt[:3])
    return SH_C0, *higher_harmonics(scaled(1 / max(math.sqrt(dot(offset, offset)), 1e-12), offset))


@kernel_helper
def _forward_one(params: _Params, xyzt: _Vector4, outputs: Arrays, index: int) -> None:
    means, covariances, opacities, colours = outputs
    opacity = 1 / (1 + math.exp(-params.opacity_logits[index]))
    mean = get_vector(params.means, index)
    if len(params.times):
        elapsed = xyzt[3] - params.times[index]
        opacity *= math.exp(np.float32(-0.5 * min((elapsed * math.exp(-params.log_durations[index])) ** 2, 100)))
        mean = combine(1.0, mean, elapsed, get_vector(params.velocities, index))
    if not opacity >= MIN_ALPHA:
        return
    opacities[index] = opacity
    put(means, index, 0, mean)
    _, _, (a, b, c), (var_a, var_b, var_c) = _ellipsoid(params, index)
    for column, (i, j) in enumerate(UPPER_TRIANGLE):  # Σ = R S Sᵀ Rᵀ (3DGS, Eq. 6)
        covariances[index, column] = var_a * a[i] * a[j] + var_b * b[i] * b[j] + var_c * c[i] * c[j]
    basis = _harmonic_basis(means, index, xyzt)
    colour = 0.5, 0.5, 0.5
    for term in range(params.harmonics.shape[1]):
        colour = combine(1.0, colour, basis[term], get_vector(params.harmonics[index], term))
    put(colours, index, 0, (max(colour[0], 0.0), max(colour[1], 0.0), max(colour[2], 0.0)))


@kernel_helper
def _backward_covariance(params: _Params, grads: Float32Array, out: _Params, index: int) -> None:
    (w, x, y, z), inverse_norm, axes, variances = _ellipsoid(params, index)

    def grad_axis(i: int) -> Vector:
        # An entry of the upper triangle stands for two of the matrix, unless it is on the diagonal.
        diagonal = grads[index, 0] * axes[i][0], grads[index, 3] * axes[i][1], grads[index, 5] * axes[i][2]
        return combine(variances[i], matvec(grads, index, axes[i]), variances[i], diagonal)

    a, b, c = grad_axis(0), grad_axis(1), grad_axis(2)
    put(out.log_scales, index, 0, (dot(a, axes[0]), dot(b, axes[1]), dot(c, axes[2])))
    # A torque (i, j, k) about the Gaussian's own axes turns its unit quaternion q along the product q (0, i, j, k).
    i, j, k = dot(b, axes[2]) - dot(c, axes[1]), dot(c, axes[0]) - dot(a, axes[2]), dot(a, axes[1]) - dot(b, axes[0])
    product = -x * i - y * j - z * k, w * i + y * k - z * j, w * j + z * i - x * k, w * k + x * j - y * i
    for component in range(4):
        out.quaternions[index, component] = 2 * inverse_norm * product[component]


@kernel_helper
def _backward_one(params: _Params, xyzt: _Vector4, outputs: Arrays, grads: Arrays, out: _Params, index: int) -> None:
    means, _, opacities, colours = outputs
    grad_means, grad_covariances, grad_opacities, grad_colours = grads
    if opacities[index] == 0:
        return
    _backward_covariance(params, grad_covariances, out, index)
    grad_mean = get_vector(grad_means, index)
    put(out.means, index, 0, grad_mean)
    basis = _harmonic_basis(means, index, xyzt)
    for i in range(3):
        for term in range(params.harmonics.shape[1]):
            out.harmonics[index, term, i] = basis[term] * grad_colours[index, i] * (colours[index, i] > 0)
    grad_log_opacity = grad_opacities[index] * opacities[index]
    out.opacity_logits[index] = grad_log_opacity / (1 + math.exp(params.opacity_logits[index]))
    if len(params.times):
        elapsed = xyzt[3] - params.times[index]
        precision = math.exp(-params.log_durations[index]) ** 2
        put(out.velocities, index, 0, (elapsed * grad_mean[0], elapsed * grad_mean[1], elapsed * grad_mean[2]))
        out.times[index] = grad_log_opacity * elapsed * precision - dot(grad_mean, get_vector(params.velocities, index))
        out.log_durations[index] = grad_log_opacity * elapsed * elapsed * precision


@parallel_kernel
def _forward(params: _Params, xyzt: _Vector4, outputs: Arrays) -> None:
    for index in prange(len(params.means)):
        _forward_one(params, xyzt, outputs, index)


@parallel_kernel
def _backward(params: _Params, xyzt: _Vector4, outputs: Arrays, grads: Arrays, out: _Params) -> None:
    for index in prange(len(params.means)):
        _backward_one(params, xyzt, outputs, grads, out, index)
