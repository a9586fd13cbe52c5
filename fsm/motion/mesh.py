"""Drawing a cutout from another camera: its depth map is a mesh, which a Numba kernel rasterises with a z-buffer."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.motion.filters import dilated
from fsm.motion.subjects import Cutout
from fsm.motion.warps import Pinhole, sample
from vision.core.jit import Float32Array as Array
from vision.core.jit import as_float32_array, kernel
from vision.geometry.cameras import project
from vision.io.pixels import resize

_NEAR = 1e-3
_EDGE_TOLERANCE = 1e-4  # So that rounding leaves no crack between triangles
_MAX_STRETCH = 0.25  # A triangle that spans more than this part of the frame joins things that are far apart.


def draw_cutout(cutout: Cutout, target: Pinhole, motion: Float[Tensor, "3 h w"] | None = None) -> Cutout:
    """Return a cutout as `target` sees it, after its points have moved by `motion` in the world."""
    grid = cutout.camera.resized((cutout.inverse_depth.shape[0], cutout.inverse_depth.shape[1]))
    # A ring of further vertices takes the mesh from the outer pixels' centres to the frame's edge.
    extent = grid.intrinsics_px.new_tensor(grid.size_hw[::-1])
    ring = grid._replace(size_hw=(grid.size_hw[0] + 2, grid.size_hw[1] + 2))
    vertices_px = (ring.pixels() - 1).clamp(torch.zeros_like(extent), extent)
    points = grid.centre + grid.rays(vertices_px) / _with_ring(cutout.inverse_depth[None]).clamp_min(1e-4)
    if motion is not None:
        points = points + _with_ring(resize(motion[None], grid.size_hw)[0])
    target_px, depths = project(points.flatten(0, 1), target.world_from_camera, target.intrinsics_px)
    source_px = vertices_px * (extent.new_tensor(cutout.camera.size_hw[::-1]) / extent)
    vertices = torch.cat([target_px.view_as(source_px), depths.view(*ring.size_hw, 1), source_px], dim=-1)
    used = dilated(_with_ring(resize(cutout.alpha[None, None], grid.size_hw)[0])[..., 0], 1)

    fragments = np.zeros((*target.size_hw, 4), np.float32)
    _rasterize(as_float32_array(vertices), as_float32_array(used), as_float32_array(cutout.alpha), fragments)
    read_px, inverse_depth, rank = torch.from_numpy(fragments).to(extent.device).split([2, 1, 1], dim=-1)
    layers = sample(cutout.layers(), read_px, "bicubic") * (rank[..., 0] > 0)
    return Cutout(target, layers[:3], layers[3].clamp(0, 1), inverse_depth[..., 0])


def _with_ring(maps: Float[Tensor, "channel h w"]) -> Float[Tensor, "h+2 w+2 channel"]:
    return F.pad(maps, (1, 1, 1, 1), mode="replicate").movedim(0, -1)


@kernel
def _rasterize(vertices: Array, used: Array, alpha: Array, fragments: Array) -> None:
    """Draw two triangles for each square of `vertices`, which hold x, y, depth, and the x and y in `alpha`."""
    for row in range(vertices.shape[0] - 1):
        for column in range(vertices.shape[1] - 1):
            if used[row, column] > 0:
                right, below = vertices[row, column + 1], vertices[row + 1, column]
                _draw_triangle(vertices[row, column], right, below, alpha, fragments)
                _draw_triangle(vertices[row + 1, column + 1], below, right, alpha, fragments)


@kernel
def _draw_triangle(a: Array, b: Array, c: Array, alpha: Array, fragments: Array) -> None:
    """Keep in each of `fragments` the source's x and y, the inverse depth and the rank of the foremost surface."""
    height, width = fragments.shape[:2]
    left, right = min(a[0], b[0], c[0]), max(a[0], b[0], c[0])
    top, bottom = min(a[1], b[1], c[1]), max(a[1], b[1], c[1])
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    compact = max(right - left, bottom - top) < _MAX_STRETCH * max(height, width) + 4
    if not (compact and abs(area) > 1e-9 and min(a[2], b[2], c[2]) > _NEAR):
        return
    for row in range(max(0, math.floor(top)), min(height, math.ceil(bottom))):
        for column in range(max(0, math.floor(left)), min(width, math.ceil(right))):
            x, y = column + 0.5 - a[0], row + 0.5 - a[1]
            share_b = (x * (c[1] - a[1]) - y * (c[0] - a[0])) / area
            share_c = (y * (b[0] - a[0]) - x * (b[1] - a[1])) / area
            share_a = 1 - share_b - share_c
            if min(share_a, share_b, share_c) < -_EDGE_TOLERANCE:
                continue
            source_x = share_a * a[3] + share_b * b[3] + share_c * c[3]
            source_y = share_a * a[4] + share_b * b[4] + share_c * c[4]
            inverse_depth = share_a / a[2] + share_b / b[2] + share_c / c[2]
            source_row = min(max(int(source_y), 0), alpha.shape[0] - 1)
            opacity = alpha[source_row, min(max(int(source_x), 0), alpha.shape[1] - 1)]
            # The clear margin of one subject must not hide another behind it.
            rank = 1 + inverse_depth if opacity > 0.5 else 0.1 + opacity
            if rank > fragments[row, column, 3]:
                fragments[row, column, 0] = source_x
                fragments[row, column, 1] = source_y
                fragments[row, column, 2] = inverse_depth
                fragments[row, column, 3] = rank
