"""Soft shadows of moving shapes, compiled by Numba. Each shape casts the shadow of its inscribed ellipsoid."""

import math

import numpy as np

from fsm.generated.raycast import Array, Floats
from vision.core.jit import fast_math_kernel


@fast_math_kernel
def shadow_cover(
    transforms: Floats, casters: Array, lamp: Floats, softness: float, rays: tuple[Floats, Floats, Array, Floats]
) -> Array:
    """Return how much of the lamp the shapes `casters` hide from the surface that each ray hits, from 0 to 1.

    `transforms` and `rays` are those of the ray caster. The penumbra is `softness` times a shape's radius wide.
    """
    xs, ys, hits, depths = rays
    cover = np.zeros(hits.shape, np.float32)
    for caster in casters:
        m = transforms[caster]
        # In the frame where the shape is the unit sphere: the lamp, and the step from it to the surface
        lamp_x, lamp_y, lamp_z = (m[:, :3] * lamp).sum(axis=1) + m[:, 3]
        lamp_squared = lamp_x * lamp_x + lamp_y * lamp_y + lamp_z * lamp_z
        for row in range(len(ys)):
            for column in range(len(xs)):
                depth = depths[row, column]
                x = depth * (m[0, 0] * xs[column] + m[0, 1] * ys[row] + m[0, 2]) + m[0, 3] - lamp_x
                y = depth * (m[1, 0] * xs[column] + m[1, 1] * ys[row] + m[1, 2]) + m[1, 3] - lamp_y
                z = depth * (m[2, 0] * xs[column] + m[2, 1] * ys[row] + m[2, 2]) + m[2, 3] - lamp_z
                along = -(lamp_x * x + lamp_y * y + lamp_z * z)
                nearest = along / (x * x + y * y + z * z)  # Where the light passes closest, as a part of its way
                miss = math.sqrt(max(lamp_squared - nearest * along, 0.0))
                hidden = min(max((1 - miss) / softness + 0.5, 0.0), 1.0)
                falls_here = (nearest > 0) & (nearest < 1) & (hits[row, column] >= 0) & (hits[row, column] != caster)
                cover[row, column] = max(cover[row, column], hidden * falls_here)
    return cover
