"""The compiled inner loops of bundle adjustment.

A point is a row of 7 numbers: a unit direction, an inverse distance, and the origin that both are measured from. So it
may lie at infinity, and needs no parallax to be well defined. A camera's 8 unknowns are a turn about its own axes, a
shift of its centre, the logarithm of the focal length, and the radial distortion. The last two are shared.
"""

import math

import numpy as np

from vision.core.jit import fast_math_kernel, kernel_helper
from vision.sfm.video.tracks import Floats, Indices

_MIN_COSINE = 0.05  # Points at a wider angle from the optical axis are behind the camera.
_BEHIND_PX = 100.0
_POINT = 8  # The first column of the point's unknowns in a Jacobian
_ERROR = 11  # The column of the error
_DEPTH_PRIOR = 0.01  # In squared pixels for a change by the typical inverse distance
_BEYOND_INFINITY_PRIOR = 400.0


@kernel_helper
def _tangents(point: Floats, tangents: Floats) -> None:
    """Write two unit vectors that are perpendicular to the point's direction and to each other (Duff et al., 2017)."""
    sign = 1.0 if point[2] >= 0 else -1.0
    scale = -1 / (sign + point[2])
    mixed = point[0] * point[1] * scale
    tangents[0, 0] = 1 + sign * point[0] * point[0] * scale
    tangents[0, 1] = sign * mixed
    tangents[0, 2] = -sign * point[0]
    tangents[1, 0] = mixed
    tangents[1, 1] = sign + point[1] * point[1] * scale
    tangents[1, 2] = -point[1]


@kernel_helper
def _linearise(pose: Floats, lens: Floats, point: Floats, tangents: Floats, seen_px: Floats, rows: Floats) -> float:
    """Write the Jacobian and the error of one observation to the 2 `rows`, and return the squared error."""
    ray_x = point[0] + point[3] * (point[4] - pose[0, 3])
    ray_y = point[1] + point[3] * (point[5] - pose[1, 3])
    ray_z = point[2] + point[3] * (point[6] - pose[2, 3])
    local_x = pose[0, 0] * ray_x + pose[1, 0] * ray_y + pose[2, 0] * ray_z
    local_y = pose[0, 1] * ray_x + pose[1, 1] * ray_y + pose[2, 1] * ray_z
    local_z = pose[0, 2] * ray_x + pose[1, 2] * ray_y + pose[2, 2] * ray_z
    if local_z <= _MIN_COSINE * (abs(local_x) + abs(local_y)):
        for column in range(_ERROR + 1):
            rows[0, column] = rows[1, column] = 0
        return _BEHIND_PX**2
    x = local_x / local_z
    y = local_y / local_z
    focal_px = lens[0]
    radius_squared = x * x + y * y
    stretch = 1 + lens[1] * radius_squared
    for axis in range(2):
        along = x if axis == 0 else y
        by_x = focal_px * (2 * lens[1] * along * x + stretch * (1 - axis)) / local_z
        by_y = focal_px * (2 * lens[1] * along * y + stretch * axis) / local_z
        by_z = -by_x * x - by_y * y
        rows[axis, 0] = by_y * local_z - by_z * local_y
        rows[axis, 1] = by_z * local_x - by_x * local_z
        rows[axis, 2] = by_x * local_y - by_y * local_x
        rows[axis, 6] = focal_px * stretch * along
        rows[axis, 7] = focal_px * radius_squared * along
        for column in range(_POINT, _ERROR):
            rows[axis, column] = 0
        for world_axis in range(3):
            by_ray = pose[world_axis, 0] * by_x + pose[world_axis, 1] * by_y + pose[world_axis, 2] * by_z
            rows[axis, 3 + world_axis] = -point[3] * by_ray
            rows[axis, _POINT] += by_ray * tangents[0, world_axis]
            rows[axis, _POINT + 1] += by_ray * tangents[1, world_axis]
            rows[axis, _POINT + 2] += by_ray * (point[4 + world_axis] - pose[world_axis, 3])
        rows[axis, _ERROR] = focal_px * stretch * along - seen_px[axis]
    return float(rows[0, _ERROR] ** 2 + rows[1, _ERROR] ** 2)


@kernel_helper
def _linearise_track(
    poses: Floats,
    lens: Floats,
    point: Floats,
    typical: float,
    seen_px: Floats,
    scale_px: float,
    rows: Floats,
    tangents: Floats,
    factor: Floats,
) -> tuple[float, float]:
    """Linearise a point's observations under the Cauchy loss, and return its cost and its sum of squared errors.

    `factor` becomes the Cholesky factor L of the point's own normal equations, with L⁻¹ times the gradient as row 3.
    """
    _tangents(point, tangents)
    for row in range(4):
        factor[row, 0] = factor[row, 1] = factor[row, 2] = 0
    cost = 0.0
    squares = 0.0
    for view in range(len(poses)):
        squared = _linearise(poses[view], lens, point, tangents, seen_px[view], rows[view])
        squares += squared
        weight = 1 / math.sqrt(1 + squared / scale_px**2)
        cost -= 2 * scale_px**2 * math.log(weight)
        for axis in range(2):
            for column in range(_ERROR + 1):
                rows[view, axis, column] *= weight
            for row in range(4):
                for column in range(3):
                    factor[row, column] += rows[view, axis, _POINT + row] * rows[view, axis, _POINT + column]
    # Without parallax a point stays at the typical distance. None may lie beyond infinity.
    prior = _DEPTH_PRIOR / (typical**2 + 1e-12)
    barrier = _BEYOND_INFINITY_PRIOR / (typical**2 + 1e-12) if point[3] < 0 else 0.0
    cost += prior * (point[3] - typical) ** 2 + barrier * point[3] ** 2
    factor[2, 2] += prior + barrier
    factor[3, 2] += prior * (point[3] - typical) + barrier * point[3]
    for column in range(3):
        for row in range(column, 4):
            for earlier in range(column):
                factor[row, column] -= factor[row, earlier] * factor[column, earlier]
            if row == column:
                factor[row, column] = math.sqrt(max(factor[row, column], 0.0) + 1e-6)
            else:
                factor[row, column] /= factor[column, column]
    return cost, squares


@kernel_helper
def _step_point(point: Floats, typical: float, tangents: Floats, factor: Floats, moved: Floats) -> None:
    """Write the point after the step that `factor` gives by back substitution. It stops just beyond infinity."""
    nearer = max(-factor[3, 2] / factor[2, 2], min(0.0, -1e-3 * typical - point[3]))
    second = -(factor[3, 1] + factor[2, 1] * nearer) / factor[1, 1]
    first = -(factor[3, 0] + factor[1, 0] * second + factor[2, 0] * nearer) / factor[0, 0]
    length = math.sqrt(1 + first**2 + second**2)
    for axis in range(3):
        moved[axis] = (point[axis] + first * tangents[0, axis] + second * tangents[1, axis]) / length
        moved[4 + axis] = point[4 + axis]
    moved[3] = (point[3] + nearer) / length


@fast_math_kernel
def follow_cameras(
    poses: Floats,
    lens: Floats,
    points: Floats,
    typical: Floats,
    spans: Indices,
    seen_px: Floats,
    scale_px: float,
    camera_steps: Floats,
) -> Floats:
    """Return the points after their part of a step in which each view's 8 unknowns change by `camera_steps`."""
    moved = np.empty_like(points)
    rows = np.empty((len(poses), 2, _ERROR + 1))
    tangents = np.empty((2, 3))
    factor = np.empty((4, 3))
    gradient = np.empty(3)
    for track in range(len(points)):
        first, count, offset = spans[track, 0], spans[track, 1], spans[track, 2]
        observed = seen_px[offset : offset + count]
        cameras = poses[first : first + count]
        _linearise_track(cameras, lens, points[track], typical[track], observed, scale_px, rows, tangents, factor)
        gradient[:] = 0
        for view in range(count):
            for axis in range(2):
                shift = 0.0
                for column in range(_POINT):
                    shift += rows[view, axis, column] * camera_steps[first + view, column]
                for part in range(3):
                    gradient[part] += rows[view, axis, _POINT + part] * shift
        for part in range(3):
            for earlier in range(part):
                gradient[part] -= factor[part, earlier] * gradient[earlier]
            gradient[part] /= factor[part, part]
            factor[3, part] += gradient[part]
        _step_point(points[track], typical[track], tangents, factor, moved[track])
    return moved


@fast_math_kernel
def refine_points(
    poses: Floats, lens: Floats, points: Floats, typical: Floats, spans: Indices, seen_px: Floats, scale_px: float
) -> Floats:
    """Improve `points` in place by a Gauss-Newton step, and return each one's cost and mean squared error.

    A row of `spans` has a point's first view, its number of views, and the place of its first observation.
    """
    results = np.empty((len(points), 2))
    rows = np.empty((len(poses), 2, _ERROR + 1))
    tangents = np.empty((2, 3))
    factor = np.empty((4, 3))
    moved = np.empty(7)
    for track in range(len(points)):
        first, count, offset = spans[track, 0], spans[track, 1], spans[track, 2]
        cameras = poses[first : first + count]
        observed = seen_px[offset : offset + count]
        point = points[track]
        before = _linearise_track(cameras, lens, point, typical[track], observed, scale_px, rows, tangents, factor)
        _step_point(point, typical[track], tangents, factor, moved)
        after = _linearise_track(cameras, lens, moved, typical[track], observed, scale_px, rows, tangents, factor)
        if after[0] < before[0]:
            before = after
            for column in range(4):
                point[column] = moved[column]
        results[track, 0] = before[0]
        results[track, 1] = before[1] / count
    return results


@fast_math_kernel
def reduced_system(
    poses: Floats,
    lens: Floats,
    points: Floats,
    typical: Floats,
    spans: Indices,
    seen_px: Floats,
    scale_px: float,
    weights: Floats,
    free_start: int,
    band: Floats,
    border: Floats,
) -> None:
    """Add up the cameras' normal equations, with the points eliminated by the Schur complement.

    The views from `free_start` on have 6 rows each in `band`, which holds the matrix from its diagonal rightwards. The
    3 rows of `border` hold the columns of the lens and the gradient, for those unknowns and then for the lens itself.
    """
    rows = np.empty((len(poses), 2, _ERROR + 1))
    tangents = np.empty((2, 3))
    factor = np.empty((4, 3))
    coupling = np.empty((3, 6 * len(poses) + 3))  # L⁻¹ times the point's cross terms with the views, lens and error
    unknowns = len(band)
    for track in range(len(points)):
        first, count, offset = spans[track, 0], spans[track, 1], spans[track, 2]
        observed = seen_px[offset : offset + count]
        cameras = poses[first : first + count]
        _linearise_track(cameras, lens, points[track], typical[track], observed, scale_px, rows, tangents, factor)
        weight = weights[track]
        skipped = max(free_start - first, 0)
        size = 6 * max(min(count, free_start + unknowns // 6 - first) - skipped, 0)
        start = 6 * (first + skipped - free_start)
        coupling[:, : size + 2] = 0
        for view in range(count):
            place = 6 * (view - skipped)
            for axis in range(2):
                row = rows[view, axis]
                for column in range(0 if 0 <= place < size else 6, 8):
                    local = place + column if column < 6 else size + column - 6
                    index = start + local if column < 6 else unknowns + column - 6
                    for part in range(3):
                        coupling[part, local] += row[_POINT + part] * row[column]
                        border[part, index] += weight * row[column] * row[6 + part if part < 2 else _ERROR]
                    for other in range(column, 6):
                        band[index, other - column] += weight * row[column] * row[other]
        for local in range(size + 2):
            for part in range(3):
                for earlier in range(part):
                    coupling[part, local] -= factor[part, earlier] * coupling[earlier, local]
                coupling[part, local] /= factor[part, part]
        for part in range(3):
            coupling[part, size + 2] = factor[3, part]
        _subtract_point(coupling, size, weight, start, band, border)


@kernel_helper
def _subtract_point(coupling: Floats, size: int, weight: float, start: int, band: Floats, border: Floats) -> None:
    """Subtract a point's part of the Schur complement, which is the Gram matrix of its `coupling`."""
    for local in range(size + 2):
        first, second, third = coupling[0, local:], coupling[1, local:], coupling[2, local:]
        a, b, c = weight * first[0], weight * second[0], weight * third[0]
        index = start + local if local < size else len(band) + local - size
        for part in range(3):
            column = size + part
            border[part, index] -= a * coupling[0, column] + b * coupling[1, column] + c * coupling[2, column]
        if local < size:
            target = band[index]
            for other in range(size - local):
                target[other] -= a * first[other] + b * second[other] + c * third[other]
