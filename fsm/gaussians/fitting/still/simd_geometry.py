"""The projection of sixteen Gaussians at once, with the gradients that the fit's kernels need.

These are `reference_activate` and `reference.project` together. With the Gaussian's scaled axes projected one by one,
the determinant is a sum of squares, so float32 is enough even for a thin Gaussian.
"""

from typing import NamedTuple

from fsm.gaussians.fitting.still.table import LOG_SCALE, MEAN, QUATERNION
from fsm.gaussians.rasterizer.projection import CENTRE, DOWN, FORWARD, RIGHT, KernelCamera
from fsm.gaussians.rasterizer.records import BLUR_PX2
from fsm.gaussians.rasterizer.simd import Lanes, clamp, exp, if_at_least, load, sqrt
from fsm.gaussians.rasterizer.vectors import Vector, combine, cross, dot, scaled
from vision.core.jit import Float32Array, kernel_helper

Quaternion = tuple[Lanes, Lanes, Lanes, Lanes]


class ImageAxis(NamedTuple):
    """How Gaussians lie along the image's x or y."""

    slope: Lanes  # x/z or y/z of the mean
    is_free: Lanes  # 1 where the slope is within its limits, and 0 where it was clamped
    jacobian: Vector  # This row of J W
    extents: Vector  # Of the Gaussian's three axes, in pixels


class Footprint(NamedTuple):
    """Gaussians as a camera sees them."""

    offset: Vector  # From the camera to the mean
    depth: Lanes
    quaternion: Quaternion  # Of unit length
    inverse_norm: Lanes  # The factor that made it so
    axes: tuple[Vector, Vector, Vector]  # The columns of R S
    x: ImageAxis
    y: ImageAxis
    conic: Vector


@kernel_helper
def load_vector(array: Float32Array, row: int) -> Vector:
    """Read three rows of lanes."""
    return load(array, row), load(array, row + 1), load(array, row + 2)


@kernel_helper
def _pose_row(camera: KernelCamera, row: int) -> Vector:
    return camera.pose[row, 0], camera.pose[row, 1], camera.pose[row, 2]


@kernel_helper
def _image_axis(
    offset: Vector, inverse_depth: Lanes, axes: tuple[Vector, ...], camera: KernelCamera, axis: int
) -> ImageAxis:
    direction = _pose_row(camera, axis)
    slope = dot(offset, direction) * inverse_depth
    low, high = camera.slope_limits[0, axis], camera.slope_limits[1, axis]
    scale = camera.focal_px[axis] * inverse_depth
    jacobian = combine(scale, direction, -1 * scale * clamp(slope, low, high), _pose_row(camera, FORWARD))
    is_free = if_at_least(slope, low, if_at_least(high, slope, 1, 0), 0)
    return ImageAxis(slope, is_free, jacobian, (dot(jacobian, axes[0]), dot(jacobian, axes[1]), dot(jacobian, axes[2])))


@kernel_helper
def find_footprint(blocks: Float32Array, values: int, camera: KernelCamera) -> Footprint:
    """Project the Gaussians whose parameters start at row `values` (3DGS, Eqs. 5 and 6)."""
    offset = combine(1, load_vector(blocks, values + MEAN), -1, _pose_row(camera, CENTRE))
    depth = dot(offset, _pose_row(camera, FORWARD))
    w = load(blocks, values + QUATERNION)
    x, y, z = load_vector(blocks, values + QUATERNION + 1)
    inverse_norm = 1 / sqrt(w * w + x * x + y * y + z * z + 1e-24)
    w, x, y, z = w * inverse_norm, x * inverse_norm, y * inverse_norm, z * inverse_norm
    log_scales = load_vector(blocks, values + LOG_SCALE)
    axes = (
        scaled(2 * exp(log_scales[0]), (0.5 - y * y - z * z, x * y + w * z, x * z - w * y)),
        scaled(2 * exp(log_scales[1]), (x * y - w * z, 0.5 - x * x - z * z, y * z + w * x)),
        scaled(2 * exp(log_scales[2]), (x * z + w * y, y * z - w * x, 0.5 - x * x - y * y)),
    )
    along_x = _image_axis(offset, 1 / depth, axes, camera, RIGHT)
    along_y = _image_axis(offset, 1 / depth, axes, camera, DOWN)
    u, v = along_x.extents, along_y.extents
    determinant = dot(cross(u, v), cross(u, v)) + BLUR_PX2 * (dot(u, u) + dot(v, v) + BLUR_PX2)
    conic = scaled(1 / determinant, (dot(v, v) + BLUR_PX2, -1 * dot(u, v), dot(u, u) + BLUR_PX2))
    return Footprint(offset, depth, (w, x, y, z), inverse_norm, axes, along_x, along_y, conic)


@kernel_helper
def footprint_gradient(
    footprint: Footprint, camera: KernelCamera, grad_mean_px: tuple[Lanes, Lanes], grad_conic: Vector, grad_depth: Lanes
) -> tuple[Vector, Vector, Quaternion]:
    """Return the gradients of the mean, the log scales and the quaternion."""
    _, depth, (w, x, y, z), inverse_norm, axes, along_x, along_y, (a, b, c) = footprint
    # From the gradient G of the conic K to twice that of the 2D covariance, −2 K G K, and on to the extents.
    grad_xx = -2 * dot(grad_conic, (a * a, a * b, b * b))
    grad_xy = -2 * dot(grad_conic, (a * b, 0.5 * (a * c + b * b), b * c))
    grad_yy = -2 * dot(grad_conic, (b * b, b * c, c * c))
    u, v = along_x.extents, along_y.extents
    grad_u = combine(grad_xx, u, grad_xy, v)
    grad_v = combine(grad_xy, u, grad_yy, v)
    grad_log_scales = (
        grad_u[0] * u[0] + grad_v[0] * v[0],
        grad_u[1] * u[1] + grad_v[1] * v[1],
        grad_u[2] * u[2] + grad_v[2] * v[2],
    )

    grad_jacobian_x = combine(1, combine(grad_u[0], axes[0], grad_u[1], axes[1]), grad_u[2], axes[2])
    grad_jacobian_y = combine(1, combine(grad_v[0], axes[0], grad_v[1], axes[1]), grad_v[2], axes[2])
    # A torque (i, j, k) about the world's axes turns a unit quaternion q along the product (0, i, j, k) q.
    factor = 2 * inverse_norm
    i, j, k = combine(
        factor, cross(grad_jacobian_x, along_x.jacobian), factor, cross(grad_jacobian_y, along_y.jacobian)
    )
    grad_quaternion = -1 * (i * x + j * y + k * z), i * w + j * z - k * y, j * w + k * x - i * z, k * w + i * y - j * x

    forward = _pose_row(camera, FORWARD)
    inverse_depth = 1 / depth
    grad_x = camera.focal_px[0] * (grad_mean_px[0] - along_x.is_free * inverse_depth * dot(grad_jacobian_x, forward))
    grad_y = camera.focal_px[1] * (grad_mean_px[1] - along_y.is_free * inverse_depth * dot(grad_jacobian_y, forward))
    grad_zoom = dot(grad_jacobian_x, along_x.jacobian) + dot(grad_jacobian_y, along_y.jacobian)
    grad_zoom += grad_x * along_x.slope + grad_y * along_y.slope
    sideways = combine(grad_x, _pose_row(camera, RIGHT), grad_y, _pose_row(camera, DOWN))
    grad_mean = combine(inverse_depth, sideways, grad_depth - inverse_depth * grad_zoom, forward)
    return grad_mean, grad_log_scales, grad_quaternion
