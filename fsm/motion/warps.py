"""Posed pictures, and where the pixels of one fall in another. Pixel centres are at half-integers."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from vision.geometry.cameras import resize_intrinsics

_MIN_DEPTH_RATIO = 1e-2


class Pinhole(NamedTuple):
    """A camera, and the size of its pictures."""

    world_from_camera: Float[Tensor, "4 4"]
    intrinsics_px: Float[Tensor, "4"]
    size_hw: tuple[int, int]

    def resized(self, size_hw: tuple[int, int]) -> "Pinhole":
        return Pinhole(self.world_from_camera, resize_intrinsics(self.intrinsics_px, self.size_hw, size_hw), size_hw)

    def pixels(self) -> Float[Tensor, "height width 2"]:
        """Return the x and y of each pixel's centre."""
        ys, xs = (torch.arange(side, device=self.intrinsics_px.device) + 0.5 for side in self.size_hw)
        return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)

    def rays(self, points_px: Float[Tensor, "*points 2"] | None = None) -> Float[Tensor, "*points 3"]:
        """Return directions in the world that have a depth of 1, by default one for each pixel."""
        points_px = self.pixels() if points_px is None else points_px
        local = (points_px - self.intrinsics_px[2:]) / self.intrinsics_px[:2]
        return F.pad(local, (0, 1), value=1) @ self.world_from_camera[:3, :3].T

    @property
    def centre(self) -> Float[Tensor, "3"]:
        return self.world_from_camera[:3, 3]


def reproject(
    source: Pinhole, rays: Float[Tensor, "*points 3"], inverse_depths: Float[Tensor, "*points"], target: Pinhole
) -> tuple[Float[Tensor, "*points 2"], Float[Tensor, "*points"]]:
    """Return the pixel and the inverse depth in `target` of points on the rays of `source`. Behind it, that is −1."""
    local = (rays + inverse_depths[..., None] * (source.centre - target.centre)) @ target.world_from_camera[:3, :3]
    ratios = local[..., 2].clamp_min(_MIN_DEPTH_RATIO)
    points_px = local[..., :2] / ratios[..., None] * target.intrinsics_px[:2] + target.intrinsics_px[2:]
    return points_px, (inverse_depths / ratios).masked_fill(local[..., 2] < _MIN_DEPTH_RATIO, -1)


def sample(
    image: Float[Tensor, "channel h w"], points_px: Float[Tensor, "height width 2"], mode: str = "bilinear"
) -> Float[Tensor, "channel height width"]:
    """Read an image at the given points. Its edges are repeated."""
    grid = points_px * (2 / points_px.new_tensor([image.shape[2], image.shape[1]])) - 1
    return F.grid_sample(image[None], grid[None], mode, "border", align_corners=False)[0]


def warp_from(
    image: Float[Tensor, "channel h w"], source: Pinhole, target: Pinhole, inverse_depth: Tensor, mode: str = "bilinear"
) -> tuple[Float[Tensor, "channel height width"], Float[Tensor, "height width"]]:
    """Return the `image` of `source` as `target` sees it at the given depth, and 1 where that is within its frame."""
    points_px, inverse_depths = reproject(target, target.rays(), inverse_depth, source)
    x, y = points_px.unbind(-1)
    margin_px = torch.minimum(torch.minimum(x, source.size_hw[1] - x), torch.minimum(y, source.size_hw[0] - y))
    return sample(image, points_px, mode), (margin_px + 0.5).clamp(0, 1) * (inverse_depths >= 0)
