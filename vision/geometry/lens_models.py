"""The lens models that OpenCV lacks. Each takes points on the plane z = 1 to where the lens shows them on that plane.

All but `POLYNOMIAL` have COLMAP's names, and its order of coefficients.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.float64]
Points: TypeAlias = tuple[Values, Values]  # x and y
_TINY = 1e-9


class LensModel(NamedTuple):
    """A model's number of coefficients, and its function of x, y and those."""

    length: int
    distort: Callable[[Values, Values, Sequence[float]], Points]


def _polynomial(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    """nerfstudio's perspective lens, whose k4 multiplies r⁸. OpenCV's k4 is in a denominator."""
    k1, k2, p1, p2, k3, k4 = coefficients
    factor = polyval(x**2 + y**2, [1, k1, k2, k3, k4])
    dx, dy = _tangential(x, y, p1, p2)
    return factor * x + dx, factor * y + dy


def _field_of_view(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    """The model of Devernay and Faugeras (2001)."""
    omega = max(abs(coefficients[0]), _TINY)
    radius = np.hypot(x, y).clip(_TINY)
    factor = np.arctan(2 * radius * math.tan(omega / 2)) / (omega * radius)
    return factor * x, factor * y


def _division(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    """The model of Fitzgibbon (2001), which is stated from the image to the ray. This is its inverse."""
    discriminant = 1 - 4 * coefficients[0] * (x**2 + y**2)
    factor = 2 / (1 + np.sqrt(discriminant.clip(0)))
    return factor * x, factor * y


def _enhanced_unified(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    """The model of Khomutenko et al. (2016)."""
    alpha, beta = coefficients
    distance = np.sqrt((beta * (x**2 + y**2) + 1).clip(0))
    divisor = (alpha * distance + 1 - alpha).clip(_TINY)
    return x / divisor, y / divisor


def _thin_prism_fisheye(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    *polynomial, prism_x, prism_y = coefficients
    x, y = _equidistant(x, y)
    squared_angle = x**2 + y**2
    x, y = _polynomial(x, y, polynomial)
    return x + prism_x * squared_angle, y + prism_y * squared_angle


def _fisheye_624(x: Values, y: Values, coefficients: Sequence[float]) -> Points:
    """Project Aria's lens. Its 2 tangential and 4 prism terms act on the result of its 6 radial ones."""
    *radial, p0, p1, s0, s1, s2, s3 = coefficients
    x, y = _equidistant(x, y)
    factor = polyval(x**2 + y**2, [1, *radial])
    x, y = factor * x, factor * y
    dx, dy = _tangential(x, y, p1, p0)
    squared_radius = x**2 + y**2
    return x + dx + polyval(squared_radius, [0, s0, s1]), y + dy + polyval(squared_radius, [0, s2, s3])


def _equidistant(x: Values, y: Values) -> Points:
    radius = np.hypot(x, y).clip(_TINY)
    factor = np.arctan(radius) / radius
    return factor * x, factor * y


def _tangential(x: Values, y: Values, p1: float, p2: float) -> Points:
    return 2 * p1 * x * y + p2 * (3 * x**2 + y**2), 2 * p2 * x * y + p1 * (x**2 + 3 * y**2)


LENS_MODELS = {
    "POLYNOMIAL": LensModel(6, _polynomial),
    "FOV": LensModel(1, _field_of_view),
    "DIVISION": LensModel(1, _division),
    "EUCM": LensModel(2, _enhanced_unified),
    "THIN_PRISM_FISHEYE": LensModel(8, _thin_prism_fisheye),
    "RAD_TAN_THIN_PRISM_FISHEYE": LensModel(12, _fisheye_624),
}
