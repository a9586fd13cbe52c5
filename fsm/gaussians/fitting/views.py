"""The input views of a fit in the Gaussians' own frame, with an image pyramid for fitting from coarse to fine."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.gaussians.model import Placement, View
from fsm.gaussians.rasterizer import Pinhole, Raster
from vision.geometry.cameras import limit_long_side, resize_intrinsics
from vision.io.pixels import resize

_CACHED_BYTES = 2**29  # For each level
_MIN_SIDE = 64  # No level of the pyramid is smaller than this.
_DEPTH_TOLERANCE = 0.02  # A point that lies this fraction behind a surface is part of it.
_Item = TypeVar("_Item")


class TrainingView(NamedTuple):
    """An image that the Gaussians are fitted to. It is loaded when it is needed."""

    camera: View
    image: Callable[[], Float[Tensor, "3 height width"]]
    visibility: Callable[[], Float[Tensor, "height width"]] | None = None  # 0 for the pixels to ignore
    alpha: Callable[[], Float[Tensor, "height width"]] | None = None  # 0 where the image is transparent


class ViewPyramid:
    """Cameras and images by the index of their view and by level. Each level halves the size of the one before."""

    def __init__(self, views: Sequence[TrainingView], placement: Placement, device: torch.device) -> None:
        self.placement = placement
        self.device = device
        self.times = [view.camera.time for view in views]
        self._views = views
        self._pinholes = [placement.pinhole(view.camera) for view in views]
        self._loaders = cache(self._cached_loader)

    def __len__(self) -> int:
        return len(self._views)

    def size_hw(self, level: int = 0) -> tuple[int, int]:
        full_hw = self._views[0].camera.size_hw
        return limit_long_side(full_hw, max(max(full_hw) >> level, _MIN_SIDE))

    def level_for(self, long_side: int) -> int:
        """Return the level whose size is nearest to `long_side`."""
        return max(0, round(math.log2(max(self.size_hw()) / long_side)))

    def pinhole(self, view: int, level: int = 0) -> Pinhole:
        full = self._pinholes[view]
        size_hw = self.size_hw(level)
        intrinsics_px = resize_intrinsics(full.intrinsics_px, full.size_hw, size_hw)
        return full._replace(intrinsics_px=intrinsics_px, size_hw=size_hw)

    def image(self, view: int, level: int = 0) -> Float[Tensor, "3 height width"]:
        return self._loaders(level)(view).to(self.device).float().div_(255)

    def visibility(self, view: int, level: int = 0) -> Float[Tensor, "height width"] | None:
        """Return 0 for a view's pixels to ignore and 1 for the others, or None if the capture has no masks."""
        return self._resized(self._views[view].visibility, level)

    def alpha(self, view: int, level: int = 0) -> Float[Tensor, "height width"] | None:
        return self._resized(self._views[view].alpha, level)

    def visible_part(self, values: Float[Tensor, "*channel height width"], view: int, level: int = 0) -> Tensor:
        """Return `values`, with 0 at a view's pixels to ignore."""
        visibility = self.visibility(view, level)
        return values if visibility is None else values * visibility

    def _resized(self, load: Callable[[], Tensor] | None, level: int) -> Tensor | None:
        return resize(load()[None, None], self.size_hw(level))[0, 0].to(self.device) if load else None

    def _cached_loader(self, level: int) -> Callable[[int], Tensor]:
        return lru_cache(_CACHED_BYTES // (3 * math.prod(self.size_hw(level))))(partial(self._load, level=level))

    def _load(self, view: int, level: int) -> Tensor:
        image = resize(self._views[view].image()[None], self.size_hw(level))[0]
        return (255 * image).round().byte().contiguous()


def shuffle_forever(views: Sequence[_Item], rng: np.random.Generator) -> Iterator[_Item]:
    """Yield all the views in a random order, again and again."""
    while True:
        yield from (views[index] for index in rng.permutation(len(views)))


def look_up(maps: Float[Tensor, "*channel height width"], points: Tensor, camera: Pinhole) -> tuple[Tensor, ...]:
    """Return the values of a camera's `maps` where it sees `points`, their depths, and which are in its frame."""
    height, width = camera.size_hw
    pose = camera.world_from_camera.to(points)
    fx, fy, cx, cy = camera.intrinsics_px.tolist()
    right, down, depths = torch.tensordot(pose[:3, :3], points - pose[:3, 3], dims=([0], [-1]))
    x = fx * right / depths + cx
    y = fy * down / depths + cy
    inside = (depths > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    pixels = (y.int() * width + x.int()) * inside
    planes = maps.reshape(-1, height * width)
    values = planes.gather(1, pixels.long().view(1, -1).expand(len(planes), -1))
    return values.view(*maps.shape[:-2], *pixels.shape), depths, inside


def is_in_front(points: Float[Tensor, "point 3"], raster: Raster, camera: Pinhole) -> Bool[Tensor, " point"]:
    """Tell which points are in the camera's frame, and not hidden behind the surface that it rendered."""
    (surface, alpha), depths, inside = look_up(torch.stack([raster.depth, raster.alpha]), points, camera)
    return inside.logical_and(depths * alpha <= (1 + _DEPTH_TOLERANCE) * surface)
