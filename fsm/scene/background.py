"""What stands behind the subjects of an input view, according to the views of other times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.model.decoders.base import Encoding
from fsm.model.decoders.source_views import SourceViews, to_float64
from fsm.model.network import Network
from fsm.model.views import Size
from fsm.motion.evidence import OtherTimes, motion_evidence
from fsm.motion.warps import warp_from
from fsm.scene.layers import input_camera
from vision.io.pixels import resize

Masks = Callable[[int], Float[Tensor, "h w"]]  # Gives a view's mask of what moves, at any size
_REFERENCES = 8
_SAME_PLACE_RAD = 1e-3
_MIN_FIXED_REFERENCES = 3
_SAME_TIME_RAD = 0.25  # A view whose time is already among the references counts as this much farther away.
_MAX_TIME_SPREAD = 10  # Frames. It is about how long a slow subject takes to uncover what was behind it.


@dataclass(frozen=True)
class Backgrounds:
    """Looks at each input view through the others. `moving` leaves out of them what is already known to move."""

    network: Network
    encoding: Encoding
    views: SourceViews
    moving: Masks | None = None

    def references(self, view: int, among: Sequence[int] | None = None, count: int = _REFERENCES) -> list[int]:
        """Choose views that are near in place, and spread out in time. A fixed camera needs only its own."""
        distances, steps = self.views.separations(view)
        eligible = (steps != 0) & (True if among is None else np.isin(np.arange(len(steps)), among))
        same_place = eligible & (distances < _SAME_PLACE_RAD)
        if same_place.sum() >= _MIN_FIXED_REFERENCES:
            eligible = same_place
        spread = np.clip(np.ptp(steps) / (2 * _REFERENCES), 0.5, _MAX_TIME_SPREAD)
        crowding = np.exp(-np.abs(steps) / spread)
        chosen = []
        for _ in range(min(count, eligible.sum())):
            best = int(np.where(eligible, distances + _SAME_TIME_RAD * crowding, np.inf).argmin())
            chosen.append(best)
            eligible[best] = False
            crowding = np.maximum(crowding, np.exp(-np.abs(steps - steps[best]) / spread))
        return chosen

    def inverse_depth(self, view: int, references: list[int]) -> Float[Tensor, "h w"]:
        """Sweep the `references` as a still scene, for the depth of a view. The result has the decoder's own size."""
        size_hw = self.network.decoder.working_size(self.views.size_hw, self.network.config)
        if self.views.separations(view)[0][references].max(initial=0) < _SAME_PLACE_RAD:  # Any depth will do.
            return self.views.sweep_ranges[view].mean().expand(size_hw)
        sources = replace(self.views.subset(references), dynamic=False)
        if self.moving:
            sources.visibility = lambda places, hw: 1 - self.masks([references[place] for place in places], hw)
        target = self.views.cameras.at(slice(view, view + 1)).resized(self.views.size_hw, size_hw).at(None)
        inverse_depths = self.network.render(self.encoding, target, size_hw, [sources]).inverse_depths
        assert inverse_depths is not None
        return inverse_depths[0, 0]

    def other_times(self, view: int, references: list[int], inverse_depth: Tensor, size_hw: Size) -> OtherTimes:
        """Warp the `references` into a view, at the given depth."""
        images = self.views.images(references, size_hw)
        layers = torch.cat([images, self.masks(references, size_hw)], dim=1)
        inverse_depth = resize(inverse_depth[None, None], size_hw)[0, 0]
        target = input_camera(self.views, view, size_hw)
        rows = zip(layers, references, strict=True)
        warps = [
            warp_from(layer, input_camera(self.views, other, size_hw), target, inverse_depth) for layer, other in rows
        ]
        warped, inside = map(torch.stack, zip(*warps, strict=True))
        return OtherTimes(warped[:, :3], inside, warped[:, 3])

    def evidence(self, view: int, references: list[int], inverse_depth: Tensor, size_hw: Size) -> Tensor:
        """Return the segmenter's input for a view."""
        centres = to_float64(self.views.cameras.world_from_camera[:, :3, 3])
        baseline = float(np.median(np.linalg.norm(centres[references] - centres[view], axis=1)))
        focal_px = input_camera(self.views, view, size_hw).intrinsics_px[0]
        parallax_px = resize(inverse_depth[None, None], size_hw)[0, 0] * baseline * focal_px
        others = self.other_times(view, references, inverse_depth, size_hw)
        return motion_evidence(self.views.images([view], size_hw)[0], others, parallax_px)

    def masks(self, views: list[int], size_hw: Size) -> Float[Tensor, "view 1 height width"]:
        """Return what is known to move in some views, or is to be ignored in them."""
        hidden = 1 - torch.stack([self.views.visible(view, size_hw) for view in views])[:, None]
        if self.moving is None:
            return hidden
        moving = torch.cat([resize(self.moving(view)[None, None], size_hw) for view in views])
        return torch.maximum(moving.to(hidden.device), hidden)
