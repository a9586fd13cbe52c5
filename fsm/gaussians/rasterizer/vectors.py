"""Arithmetic on 3-vectors for Numba kernels. They are tuples, which stay in registers."""

import numpy as np

from vision.core.jit import Float32Array, kernel_helper

Vector = tuple[float, float, float]
Arrays = tuple[Float32Array, ...]
UPPER_TRIANGLE = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))


@kernel_helper
def get_vector(array: Float32Array, row: int, start: int = 0) -> Vector:
    """Read in double precision, as a thin Gaussian's determinant is a small difference of large numbers."""
    return np.float64(array[row, start]), np.float64(array[row, start + 1]), np.float64(array[row, start + 2])


@kernel_helper
def put(array: Float32Array, row: int, start: int, values: tuple[float, ...]) -> None:
    """Write values into a row, from column `start` on."""
    for offset in range(len(values)):
        array[row, start + offset] = values[offset]


@kernel_helper
def dot(u: Vector, v: Vector) -> float:
    """Return u · v."""
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@kernel_helper
def cross(u: Vector, v: Vector) -> Vector:
    """Return u × v."""
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@kernel_helper
def scaled(a: float, u: Vector) -> Vector:
    """Return a u."""
    return a * u[0], a * u[1], a * u[2]


@kernel_helper
def combine(a: float, u: Vector, b: float, v: Vector) -> Vector:
    """Return a u + b v."""
    return a * u[0] + b * v[0], a * u[1] + b * v[1], a * u[2] + b * v[2]


@kernel_helper
def matvec(upper: Float32Array, row: int, v: Vector) -> Vector:
    """Multiply the symmetric matrix whose upper triangle is `upper[row]` by v."""
    xx, xy, xz, yy, yz, zz = upper[row, 0], upper[row, 1], upper[row, 2], upper[row, 3], upper[row, 4], upper[row, 5]
    return dot((xx, xy, xz), v), dot((xy, yy, yz), v), dot((xz, yz, zz), v)
