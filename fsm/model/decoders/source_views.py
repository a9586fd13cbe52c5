"""Source views: the input views that a decoder may read again, and our rule for choosing those that suit a target.

Every weight is continuous in the target's camera, and is zero when a view joins or leaves the selection. That keeps a
video from flickering, with no state between frames. Distances between views are in radians of parallax.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from fsm.model.views import Cameras, Size, Views
from vision.geometry.quads import Floats
from vision.io.pixels import resize

Loader = Callable[[Sequence[int], Size], Tensor]
_FRAME_SHIFT_RAD = 0.1  # A view that is aimed half a frame away counts as this much parallax.
_MAX_TIME_RAD = 0.2  # Any gap in time counts less than this, so that an early view of a place stays in reach.
_HALF_TIME_STEPS = 6  # A gap of this many frames counts half of that.
_MIN_DISTANCE_RAD = 1e-4
_MIN_SPACING_RATIO = 0.4  # Seen from afar, close neighbours are one view: below this spacing per distance, ranks drop.
_AXIAL_DISCOUNT = 0.6  # Moving along the optical axis changes an image less than moving across it.
_DERIVED_IMAGES = 12
_WRONG_SIDE_COST = 1e9
_FADE_FRACTION = 0.2  # A view fades out as its score comes within this fraction of the best unselected view's.


class Selection(NamedTuple):
    """The source views of one target. A short capture fills the list with views of weight 0."""

    indices: NDArray[np.int64]
    weights: Floats  # Two columns: one that favours the nearest views, and one that is almost flat. Each sums to 1.
    sweep_range: Floats  # The smallest and largest inverse depth
    time_steps: Floats


@dataclass
class SourceViews:
    """One scene's input views, in normalised coordinates."""

    cameras: Cameras
    size_hw: Size
    sweep_ranges: Float[Tensor, "view 2"]  # The smallest and largest inverse depth in each view
    dynamic: bool
    images: Callable[[Sequence[int], Size], Float[Tensor, "view 3 height width"]]  # Loads views by index, at a size
    visibility: Callable[[Sequence[int], Size], Float[Tensor, "view 1 height width"]] | None = None
    """Loads a weight for each pixel of the views. Where it is 0, a view counts as little as outside its frame."""
    time_weight: float = 1.0  # How much a gap in time counts against a view. It is low if little in them moves.

    def __post_init__(self) -> None:
        images = self.images
        self.derived = lru_cache(_DERIVED_IMAGES)(lambda derive, *arguments: derive(images, *arguments))
        """Returns `derive(images, *arguments)`, and keeps the latest results for the next frames of a path."""
        self._poses, intrinsics_px, self._times = map(to_float64, self.cameras)
        self._ranges = to_float64(self.sweep_ranges)
        self._half_fields_of_view = np.arctan(np.mean(self.size_hw) / 2 / intrinsics_px[:, :2].mean(axis=1))
        intervals = np.diff(np.unique(self._times))
        self._frame_interval = float(np.median(intervals)) if self.dynamic and len(intervals) else np.inf

    def select(self, world_from_camera: Floats, time: float, count: int) -> Selection:
        """Select and weigh the `count` views that are most like a target in pose and time."""
        distances = self._distances(world_from_camera, time)
        scores = distances * np.maximum(1, _MIN_SPACING_RATIO * distances / self._spacings)
        order = np.argsort(scores, kind="stable")
        indices = np.resize(order[:count], count)
        cutoff = scores[order[count]] if len(order) > count else np.inf
        fades = np.clip((1 - scores[indices] / cutoff) / _FADE_FRACTION, 0, 1) + 1e-4
        fades[len(order) :] = 0
        nearness = distances[indices].min() / distances[indices]
        peaked = nearness**1.5
        flat = np.sqrt(nearness + 0.1)
        weights = fades[:, None] * np.stack([peaked, flat], axis=1)
        weights /= weights.sum(axis=0)
        return Selection(indices, weights, weights[:, 1] @ self._ranges[indices], self._time_steps(time)[indices])

    def bracket(self, world_from_camera: Floats, time: float) -> tuple[list[int], float]:
        """Return the best views before and after a target's time, and how far between them it lies, from 0 to 1."""
        steps = self._time_steps(time)
        costs = self._pose_distances(world_from_camera) + 0.5 * np.abs(steps)
        before = int(np.argmin(costs + _WRONG_SIDE_COST * (steps > 0)))
        after = int(np.argmin(costs + _WRONG_SIDE_COST * (steps <= 0)))
        if not steps[before] <= 0 < steps[after]:
            return [before, before], 0.5
        return [before, after], float(steps[before] / (steps[before] - steps[after]))

    def bracket_weight(self, world_from_camera: Floats, time: float, pair: list[int]) -> float:
        """Return how much a bracketing pair counts. Unless time matters fully, nearer views put it in the shade."""
        distances = self._distances(world_from_camera, time)
        return 1.0 if self.time_weight == 1 else float(distances.min() / distances[pair].min()) ** 3

    def separations(self, view: int) -> tuple[Floats, Floats]:
        """Return how far each view is from one of them: in pose, and in frame intervals after it."""
        return self._pose_distances(self._poses[view]), self._time_steps(self._times[view])

    def distances_from(self, view: int) -> Floats:
        """Return how far each view is from one of them, in pose and time together."""
        return self._distances(self._poses[view], self._times[view])

    def farthest_points(self, count: int) -> tuple[list[int], list[float]]:
        """Return at most `count` views by farthest-point sampling, and each one's distance from those before it."""
        views = []
        spacings = []
        gaps = np.full(len(self._times), np.inf)
        for _ in range(min(count, len(gaps))):
            views.append(int(gaps.argmax()))
            spacings.append(float(gaps.max()))
            gaps = np.minimum(gaps, self.distances_from(views[-1]))
            gaps[views[-1]] = -1
        return views, spacings

    def subset(self, indices: Sequence[int]) -> "SourceViews":
        """Return some of the views, numbered from 0."""

        def renumbered(load: Loader) -> Loader:
            return lambda places, size_hw: load([indices[place] for place in places], size_hw)

        return replace(
            self,
            cameras=self.cameras.at(torch.tensor(indices)),
            sweep_ranges=self.sweep_ranges[list(indices)],
            images=renumbered(self.images),
            visibility=self.visibility and renumbered(self.visibility),
        )

    def visible(self, view: int, size_hw: Size) -> Float[Tensor, "height width"]:
        """Return the `visibility` of one view, which is 1 everywhere if there is none."""
        return self.visibility([view], size_hw)[0, 0] if self.visibility else self.sweep_ranges.new_ones(size_hw)

    def _distances(self, world_from_camera: Floats, time: float) -> Floats:
        steps = np.abs(self._time_steps(time))
        time_distances = self.time_weight * _MAX_TIME_RAD * steps / (steps + _HALF_TIME_STEPS)
        distances: Floats = np.hypot(self._pose_distances(world_from_camera), time_distances)
        return distances + _MIN_DISTANCE_RAD

    def _pose_distances(self, world_from_camera: Floats) -> Floats:
        forward = world_from_camera[:3, 2]
        baselines = self._poses[:, :3, 3] - world_from_camera[:3, 3]
        inverse_depths = self._ranges.mean(axis=1) * 0.8
        squared_baselines = np.square(baselines).sum(axis=1) - _AXIAL_DISCOUNT * (baselines @ forward) ** 2
        parallax = np.sqrt(np.maximum(squared_baselines, 0)) * inverse_depths
        to_subject = forward - baselines * inverse_depths[:, None]
        cosines = (to_subject * self._poses[:, :3, 2]).sum(axis=1) / (np.linalg.norm(to_subject, axis=1) + 1e-12)
        shifts = np.arccos(np.clip(cosines, -1, 1)) / self._half_fields_of_view
        distances: Floats = np.hypot(parallax, _FRAME_SHIFT_RAD * shifts * (1 + shifts**2 / 2))
        return distances

    def _time_steps(self, time: float) -> Floats:
        """Return how many median frame intervals each view lies after `time`. In a static scene that is 0."""
        return (self._times - time) / self._frame_interval

    @cached_property
    def _spacings(self) -> Floats:
        views, spacings = self.farthest_points(len(self._times))
        return np.array(spacings)[np.argsort(views)]


def in_memory_source_views(views: Views, sweep_ranges: Float[Tensor, "view 2"], *, dynamic: bool) -> SourceViews:
    """Wrap views whose images are all in memory."""
    return SourceViews(views.cameras, views.size_hw, sweep_ranges, dynamic, in_memory_loader(views.images))


def in_memory_loader(images: Float[Tensor, "view channel height width"]) -> Loader:
    """Return a function that loads some of `images`. They are resized once for each size."""
    resized = cache(lambda size_hw: resize(images, size_hw))

    def load(indices: Sequence[int], size_hw: Size) -> Tensor:
        return resized(size_hw)[list(indices)]

    return load


def to_float64(tensor: Tensor) -> Floats:
    """Copy a tensor to a NumPy array of doubles."""
    return tensor.detach().cpu().numpy().astype(np.float64)
