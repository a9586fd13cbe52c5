"""A ray caster, compiled by Numba, for affine images of the unit sphere and of the cube [−1, 1]³.

The ray at a row and a column leaves the camera along (xs[column], ys[row], 1), so its parameter is the depth.
`shapes` are records with the fields of `world.Shape`. Each `transform` is a 3×4 matrix from camera to unit shape.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm.generated.textures import MIP_LEVELS, TEXEL_MEAN, TEXEL_STD, TEXTURE_SIZE
from vision.core.jit import fast_math_helper, fast_math_kernel

Floats = NDArray[np.float64]
Array = NDArray[Any]
Vector = tuple[float, float, float]
Light = tuple[Floats, float, float, Floats]  # The lamp in the camera's frame, its range, ambient light, background
Rays = tuple[Floats, Floats, Array, Floats]  # xs and ys, and the results of `intersect`

SPHERE, BOX, ROOM = range(3)  # A room is a box that is seen from inside.
SUPERSAMPLING = 2  # Rays along each side of a pixel
_SHININESS = 24
_MAX_RADIANCE = 1.1
_TINY = 1e-15  # Keeps rays that are parallel to a face finite.
_MIP_STARTS = np.cumsum([0, *((TEXTURE_SIZE >> level) ** 2 for level in range(MIP_LEVELS))])
_FAR = 1e30


@fast_math_kernel
def intersect(shapes: Array, transforms: Floats, bounds: Array, xs: Floats, ys: Floats) -> tuple[Array, Floats]:
    """Return each ray's nearest shape (or −1) and depth. Rays outside a shape's `bounds` are not tested against it."""
    hits = np.full((len(ys), len(xs)), -1, np.int32)
    depths = np.full((len(ys), len(xs)), _FAR)
    row_depths = np.empty(len(xs))
    for index in range(len(shapes)):
        left, top, right, bottom = bounds[index]
        for row in range(top, bottom):
            _intersect_row(shapes[index]["kind"], transforms[index], xs[left:right], ys[row], row_depths)
            for column in range(left, right):
                if 0 < row_depths[column - left] < depths[row, column]:
                    hits[row, column] = index
                    depths[row, column] = row_depths[column - left]
    return hits, depths


@fast_math_kernel
def _intersect_row(kind: int, transform: Floats, xs: Floats, y: float, depths: Floats) -> None:
    """Write the depth at which each ray of a row hits one shape, or a negative number. Rows let the loop vectorise."""
    origin = _column(transform, 3)
    x_axis = _column(transform, 0)
    row_direction = _add_scaled(_column(transform, 2), y, _column(transform, 1))
    for ray in range(len(xs)):
        direction = _add_scaled(row_direction, xs[ray], x_axis)
        if kind == SPHERE:  # The nearer root of |origin + depth · direction|² = 1
            a = _dot(direction, direction)
            half_b = _dot(origin, direction)
            discriminant = half_b * half_b - a * (_dot(origin, origin) - 1)
            depths[ray] = (-half_b - math.sqrt(abs(discriminant))) / a if discriminant > 0 else -1.0
        else:  # The slab method: the ray is in the cube while it is between all three pairs of faces.
            enter = -_FAR
            leave = _FAR
            for axis in range(3):
                inverse = direction[axis] / (direction[axis] * direction[axis] + _TINY**2)
                half_width = 1 / (abs(direction[axis]) + _TINY)
                enter = max(enter, -half_width - origin[axis] * inverse)
                leave = min(leave, half_width - origin[axis] * inverse)
            visible_face = leave if kind == ROOM else enter
            depths[ray] = -1.0 if enter > leave else visible_face


@fast_math_kernel
def shade(shapes: Array, transforms: Floats, textures: tuple[Array, Array], light: Light, rays: Rays) -> Array:
    """Return the RGB image, of shape (height, width, 3). `textures` holds the texels and each shape's index in them."""
    xs, ys, hits, depths = rays
    texels, texture_indices = textures
    lamp, lamp_range, ambient, background = light
    image = np.zeros((len(ys) // SUPERSAMPLING, len(xs) // SUPERSAMPLING, 3), np.float32)
    ray_spacing = xs[1] - xs[0]
    for row in range(len(ys)):
        for column in range(len(xs)):
            pixel = image[row // SUPERSAMPLING, column // SUPERSAMPLING]
            index = hits[row, column]
            if index < 0:
                for channel in range(3):
                    pixel[channel] += background[channel] / SUPERSAMPLING**2
                continue
            ray = (xs[column], ys[row], 1.0)
            depth = depths[row, column]
            material = shapes[index]["material"]
            normal, u, v = _normal_and_uv(shapes[index], transforms[index], ray, depth)
            if material["reflection_depth"]:
                _, u, v = _normal_and_uv(shapes[index], transforms[index], ray, depth + material["reflection_depth"])

            # Half-Lambert diffuse light, a Phong highlight and a Fresnel-like rim
            to_lamp = _add_scaled((lamp[0], lamp[1], lamp[2]), -depth, ray)
            lamp_distance = math.sqrt(_dot(to_lamp, to_lamp))
            ray_length = math.sqrt(_dot(ray, ray))
            cos_lamp = _dot(normal, to_lamp) / lamp_distance
            cos_view = -_dot(normal, ray) / ray_length
            cos_reflection = max(0.0, 2 * cos_lamp * cos_view + _dot(to_lamp, ray) / (lamp_distance * ray_length))
            diffuse = ambient + (1 - ambient) * (1 + cos_lamp) * lamp_range / (lamp_range + lamp_distance)
            specular = material["gloss"] * (cos_reflection**_SHININESS + 0.3 * (1 - cos_view) ** 3)

            footprint = depth * ray_spacing * material["uv_scale"] / math.sqrt(abs(cos_view) + 0.02)
            texel = _sample_texture(texels, texture_indices[index], u, v, footprint)
            for channel in range(3):
                albedo = max(0.0, material["colour"][channel] + _dot(material["palette"][channel], texel))
                pixel[channel] += min(diffuse * albedo + specular, _MAX_RADIANCE) / SUPERSAMPLING**2
    return image


@fast_math_helper
def _normal_and_uv(shape: np.void, transform: Floats, ray: Vector, depth: float) -> tuple[Vector, float, float]:
    """Return a hit's unit normal in the camera's frame, and its position in the texture by box mapping."""
    direction = (_dot(transform[0], ray), _dot(transform[1], ray), _dot(transform[2], ray))
    point = _add_scaled(_column(transform, 3), depth, direction)
    x, y, z = point
    half_x, half_y, half_z = shape["half_size"]
    if abs(x) >= max(abs(y), abs(z)):
        face_normal = (x, 0.0, 0.0)
        uv = (z * half_z + x * half_x, y * half_y)
    elif abs(y) >= abs(z):
        face_normal = (0.0, y, 0.0)
        uv = (x * half_x, z * half_z + y * half_y)
    else:
        face_normal = (0.0, 0.0, z)
        uv = (x * half_x - z * half_z, y * half_y)
    local = point if shape["kind"] == SPHERE else face_normal
    # Normals transform by the inverse transpose, and `transform` is already the inverse.
    normal = (_dot(transform[:, 0], local), _dot(transform[:, 1], local), _dot(transform[:, 2], local))
    scale = (-1 if shape["kind"] == ROOM else 1) / math.sqrt(_dot(normal, normal))
    u = uv[0] * shape["material"]["uv_scale"] + shape["material"]["uv_offset"][0]
    v = uv[1] * shape["material"]["uv_scale"] + shape["material"]["uv_offset"][1]
    return (normal[0] * scale, normal[1] * scale, normal[2] * scale), u, v


@fast_math_kernel
def _sample_texture(textures: Array, index: int, u: float, v: float, footprint: float) -> Vector:
    """Sample a repeating texture bilinearly, at the mipmap level whose texels are as wide as the ray's `footprint`."""
    level = 0
    while footprint > 1.4 * (1 << level) and level < MIP_LEVELS - 1:
        level += 1
    side = TEXTURE_SIZE >> level
    u = u / (1 << level) - 0.5
    v = v / (1 << level) - 0.5
    total = (0.0, 0.0, 0.0)
    for down in range(2):
        for across in range(2):
            row = (math.floor(v) + down) & (side - 1)
            column = (math.floor(u) + across) & (side - 1)
            weight = abs(1 - across - (u - math.floor(u))) * abs(1 - down - (v - math.floor(v)))
            total = _add_scaled(total, weight, textures[index, np.uint64(_MIP_STARTS[level] + row * side + column)])
    return (total[0] - TEXEL_MEAN) / TEXEL_STD, (total[1] - TEXEL_MEAN) / TEXEL_STD, (total[2] - TEXEL_MEAN) / TEXEL_STD


@fast_math_helper
def _column(matrix: Floats, index: int) -> Vector:
    return matrix[0, index], matrix[1, index], matrix[2, index]


@fast_math_helper
def _add_scaled(a: Vector, scale: float, b: Vector | Array) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@fast_math_helper
def _dot(a: Vector | Floats, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
