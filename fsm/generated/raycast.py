"""A compiled ray caster for affine images of the unit sphere and the cube [−1, 1]³."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SPHERE, BOX, ROOM = range(3)
"""A room is a box that is seen from inside."""
_SAMPLES = 2
"""Rays along each side of a pixel."""


@numba.njit(cache=True, error_model="numpy", inline="always")
def _distance(shape: int, ox: float, oy: float, oz: float, dx: float, dy: float, dz: float) -> float:
    """How many directions along a ray it meets a shape, both in the shape's own frame; infinity if never."""
    if shape == SPHERE:
        square, along = dx * dx + dy * dy + dz * dz, ox * dx + oy * dy + oz * dz
        discriminant = along * along - square * (ox * ox + oy * oy + oz * oz - 1)
        hit = (-along - math.sqrt(discriminant)) / square if discriminant > 0 else -1.0
    else:
        ix, iy, iz = 1 / (dx + 1e-30), 1 / (dy + 1e-30), 1 / (dz + 1e-30)
        enter = max(-abs(ix) - ox * ix, -abs(iy) - oy * iy, -abs(iz) - oz * iz)
        leave = min(abs(ix) - ox * ix, abs(iy) - oy * iy, abs(iz) - oz * iz)
        hit = -1.0 if enter > leave else leave if shape == ROOM else enter
    return hit if hit > 0 else math.inf


@numba.njit(cache=True, error_model="numpy", inline="always")
def _local_direction(matrix: Floats, x: float, y: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2],
    )


@numba.njit(cache=True, error_model="numpy", inline="always")
def _nearest_hit(shapes: NDArray[np.int64], shape_from_camera: Floats, x: float, y: float) -> tuple[int, float]:
    nearest, depth = -1, math.inf
    for index in range(len(shapes)):
        matrix = shape_from_camera[index]
        dx, dy, dz = _local_direction(matrix, x, y)
        distance = _distance(shapes[index], matrix[0, 3], matrix[1, 3], matrix[2, 3], dx, dy, dz)
        if distance < depth:
            nearest, depth = index, distance
    return nearest, depth


@numba.njit(cache=True, error_model="numpy", inline="always")
def _add_colour(pixel: NDArray[np.float32], texture: NDArray[np.float32], u: float, v: float, gain: float) -> None:
    """Add a bilinear sample of a texture that repeats by mirroring outside [−1, 1]."""
    last = len(texture) - 1.001
    column, row = abs((u + 1) % 4 - 2) / 2 * last, abs((v + 1) % 4 - 2) / 2 * last
    left, top = int(column), int(row)
    right_share, lower_share = column - left, row - top
    for channel in range(3):
        upper = texture[top, left, channel] * (1 - right_share) + texture[top, left + 1, channel] * right_share
        lower = texture[top + 1, left, channel] * (1 - right_share) + texture[top + 1, left + 1, channel] * right_share
        pixel[channel] += gain * (upper * (1 - lower_share) + lower * lower_share)


@numba.njit(cache=True, error_model="numpy", nogil=True)
def cast(
    shapes: NDArray[np.int64],
    shape_from_camera: Floats,
    light_in_shape: Floats,
    textures: NDArray[np.float32],
    intrinsics_px: Floats,
    image: NDArray[np.float32],
    depth: NDArray[np.float32],
) -> None:
    """Fill a zeroed `image` with diffuse colour, and `depth` with the z of each pixel's centre."""
    fx, fy, cx, cy = intrinsics_px[0], intrinsics_px[1], intrinsics_px[2], intrinsics_px[3]
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            depth[row, column] = _nearest_hit(
                shapes, shape_from_camera, (column + 0.5 - cx) / fx, (row + 0.5 - cy) / fy
            )[1]
            for sample in range(_SAMPLES**2):
                x = (column + (sample % _SAMPLES + 0.5) / _SAMPLES - cx) / fx
                y = (row + (sample // _SAMPLES + 0.5) / _SAMPLES - cy) / fy
                index, distance = _nearest_hit(shapes, shape_from_camera, x, y)
                if index < 0:
                    continue
                matrix, light = shape_from_camera[index], light_in_shape[index]
                dx, dy, dz = _local_direction(matrix, x, y)
                px, py, pz = matrix[0, 3] + distance * dx, matrix[1, 3] + distance * dy, matrix[2, 3] + distance * dz
                # Each of the six sides shows its own part of the texture.
                if abs(px) >= max(abs(py), abs(pz)):
                    u, v, facing = pz + 0.6 * px, py, px * light[0]
                elif abs(py) >= abs(pz):
                    u, v, facing = px, pz + 0.6 * py, py * light[1]
                else:
                    u, v, facing = px + 1.4, py + 0.9 * pz, pz * light[2]
                if shapes[index] == SPHERE:
                    facing = px * light[0] + py * light[1] + pz * light[2]
                gain = 0.78 + 0.22 * (-facing if shapes[index] == ROOM else facing)
                _add_colour(image[row, column], textures[index], u, v, gain / _SAMPLES**2)
