"""The two layers of a moving scene's input views: what stands still, and what moves before it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.model.decoders.source_views import SourceViews, to_float64
from fsm.model.views import Size
from fsm.motion.subjects import Cutout
from fsm.motion.warps import Pinhole
from fsm.scene.frame_store import FrameStore
from vision.geometry.poses import is_stationary

MASK_AREA = 480 * 270  # Masks are found in pictures of at most this many pixels,
FLOW_AREA = 320 * 180  # subjects are followed in these,
DEPTH_AREA = 160 * 90  # and depths are stored in these.


class Layers(NamedTuple):
    """What separation found in each input view."""

    plates: FrameStore  # The view without its subjects and their shadows, filled in from other times
    masks: FrameStore  # Red is the subjects' opacity. Green also covers their shadows.
    inverse_depths: Float[Tensor, "view 2 h w"]  # Of the background and of the subjects, in normalised coordinates


class Moment(NamedTuple):
    """The input views that share one time. With a rig they are several, and see the subjects in stereo."""

    time: float
    views: list[int]
    stereo: bool


@dataclass(frozen=True)
class LayeredViews:
    """Reads the layers of input views as tensors, in normalised coordinates."""

    views: SourceViews
    layers: Layers

    def masks(self, view: int, size_hw: Size) -> Float[Tensor, "2 height width"]:
        """Return the mask of the subjects, and that of the subjects with their shadows."""
        return self.layers.masks.images([view], size_hw)[0, :2].to(self.views.sweep_ranges.device)

    def plate(self, view: int, size_hw: Size) -> Float[Tensor, "3 height width"]:
        return self.layers.plates.images([view], size_hw)[0].to(self.views.sweep_ranges.device)

    def inverse_depths(self, view: int) -> Float[Tensor, "2 h w"]:
        """Return the inverse depth of the background, and that of the subjects."""
        return self.layers.inverse_depths[view].to(self.views.sweep_ranges)

    def cutout(self, view: int, size_hw: Size) -> Cutout:
        """Cut out a view's subjects. Taking the plate away at their soft edges leaves them no fringe."""
        alpha = self.masks(view, size_hw)[0]
        colour = (self.views.images([view], size_hw)[0] - (1 - alpha) * self.plate(view, size_hw)) * (alpha > 0)
        return Cutout(input_camera(self.views, view, size_hw), colour, alpha, self.inverse_depths(view)[1])


def input_camera(views: SourceViews, view: int, size_hw: Size) -> Pinhole:
    """Return the camera of an input view, for pictures of `size_hw`."""
    pose, intrinsics_px, _ = views.cameras.at(view)
    return Pinhole(pose, intrinsics_px, views.size_hw).resized(size_hw)


def group_moments(views: SourceViews) -> list[Moment]:
    """Group input views by their time, in order."""
    times = to_float64(views.cameras.times)
    moments = []
    for time in np.unique(times).tolist():
        members: Bool[Tensor, " view"] = torch.from_numpy(times == time)
        centres = views.cameras.world_from_camera[members, :3, 3]
        moments.append(Moment(time, members.nonzero()[:, 0].tolist(), stereo=not is_stationary(centres)))
    return moments


def limit_area(size_hw: Size, area: int) -> Size:
    """Shrink a size to at most about `area` pixels."""
    scale = min(1.0, (area / (size_hw[0] * size_hw[1])) ** 0.5)
    return max(1, round(size_hw[0] * scale)), max(1, round(size_hw[1] * scale))
