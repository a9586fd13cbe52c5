"""A scene's Gaussians together with their place in the user's coordinates, and rendering them from a camera."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.motion import Motion
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import Pinhole, rasterize
from fsm.gaussians.rasterizer.records import MIN_ALPHA
from vision.geometry.poses import pose_from

logger = logging.getLogger(__name__)
_MAX_ORIGIN_UNITS = 4000  # Farther out, float32 is too coarse for the means.
_SAMPLED_CAMERAS = 16
_SAMPLED_MEANS = 4096


class View(NamedTuple):
    """A camera in the user's coordinates and in float64, at a time from 0 (the first input view) to 1 (the last)."""

    world_from_camera: Float[Tensor, "4 4"]
    intrinsics_px: Float[Tensor, "4"]
    size_hw: tuple[int, int]
    time: float


@dataclass(frozen=True)
class Placement:
    """The Gaussians' own frame: world = origin + unit × local. It suits float32, and one set of learning rates."""

    origin: tuple[float, float, float]
    unit: float
    near: float  # The near plane, in local units.

    def pinhole(self, view: View) -> Pinhole:
        """Convert a camera to the Gaussians' frame."""
        pose = view.world_from_camera
        local_from_camera = pose_from(pose[:3, :3], (pose[:3, 3] - pose.new_tensor(self.origin)) / self.unit)
        return Pinhole(local_from_camera.float(), view.intrinsics_px.float(), view.size_hw, self.near)

    def to_world(self, points: Float[Tensor, "point 3"]) -> Float[Tensor, "point 3"]:
        """Convert points to the user's coordinates, in float64 and on the CPU."""
        return points.cpu().double() * self.unit + torch.tensor(self.origin, dtype=torch.float64)


@dataclass(frozen=True)
class GaussianModel:
    """Gaussians that can be rendered from any `View`."""

    parameters: GaussianParameters
    placement: Placement
    background: float | tuple[float, ...] = 0.0  # The grey level or RGB colour that they were made for.
    min_presence: float = 0.0  # A 4D Gaussian is culled once it has faded to this fraction of its opacity.
    motion: Motion | None = None  # With this, the parameters are those of the canonical pose.
    has_backdrop: bool = False  # Whether the background was filmed, and so belongs in an exported file too.

    @property
    def is_dynamic(self) -> bool:
        return self.motion is not None or self.parameters.is_dynamic

    def visible_at(self, time: float) -> GaussianParameters:
        """Return the Gaussians that are visible at `time`, as static ones."""
        if self.motion:
            return self.motion.pose(self.parameters, time)
        if not self.parameters.is_dynamic:
            return self.parameters
        presence = self.parameters.presence(time)
        visible = (presence > self.min_presence) & (presence * self.parameters.opacity_logits.sigmoid() >= MIN_ALPHA)
        return self.parameters[visible.nonzero()[:, 0]].at(time)

    def in_world(self, time: float) -> GaussianParameters:
        """Return the Gaussians that are visible at `time`, in the user's coordinates and on the CPU."""
        if max(map(abs, self.placement.origin)) > _MAX_ORIGIN_UNITS * self.placement.unit:
            logger.warning("The scene is so far from its origin that a splat file's 32 bits blur it. Centre the poses.")
        local = self.visible_at(time).to("cpu")
        means = self.placement.to_world(local.means).float()
        return replace(local, means=means, log_scales=local.log_scales + math.log(self.placement.unit))

    @torch.no_grad()
    def render(self, view: View, background: tuple[float, float, float] | None = None) -> tuple[Tensor, Tensor]:
        """Return the image and the depth, which is infinite where no Gaussian is."""
        pinhole = self.placement.pinhole(view)
        parameters = self.visible_at(view.time) if self.min_presence or self.motion else self.parameters
        raster = rasterize(parameters.activate(view.time, pinhole.world_from_camera[:3, 3]), pinhole)
        image = raster.over(raster.alpha.new_tensor(background or self.background).view(-1, 1, 1))
        depth = torch.where(raster.alpha > 0, self.placement.unit * raster.depth / raster.alpha, torch.inf)
        return image, depth

    def depth_range(self, world_from_camera: Float[Tensor, "view 4 4"]) -> tuple[float, float]:
        """Return the depths between which most Gaussians lie, for a typical one of these cameras."""
        poses = world_from_camera[:: math.ceil(len(world_from_camera) / _SAMPLED_CAMERAS)]
        depths = ((self._sampled_means - poses[:, None, :3, 3]) * poses[:, None, :3, 2]).sum(dim=-1)
        in_front = depths[depths > 0]
        if not len(in_front):
            return self.placement.unit, 2 * self.placement.unit
        near, far = in_front.quantile(in_front.new_tensor([0.02, 0.98])).tolist()
        return 0.9 * near, 1.1 * far

    @cached_property
    def _sampled_means(self) -> Float[Tensor, "gaussian 3"]:
        return self.placement.to_world(self.parameters.means[:: 1 + len(self.parameters) // _SAMPLED_MEANS])
