"""A moving scene in two layers: what stands still, from all times, and before it what moves, from the target's time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fsm.model.decoders.source_views import SourceViews, to_float64
from fsm.model.views import Cameras, Size
from fsm.motion.compositing import beyond_frame, cross_fade, over, touches_frame
from fsm.motion.filters import blurred, dilated
from fsm.motion.mesh import draw_cutout
from fsm.motion.plates import cast_shade
from fsm.motion.subjects import Cutout, match_subjects, subject_motion
from fsm.motion.warps import Pinhole, warp_from
from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.layers import DEPTH_AREA, FLOW_AREA, LayeredViews, Moment, group_moments, input_camera, limit_area
from fsm.scene.representations.memory import MemoryRepresentation
from vision.io.pixels import resize, to_pixels

_STILL_TIME_WEIGHT = 0.02  # Among plates, time only breaks ties.
_SAME_TIME = 1e-3  # As a fraction of the gap between two moments
_MASK_VIEWS = 3
_SNAP_POWER = 16
_FALLBACK_RAD = (0.7, 1.0)  # Over these angles from its one view, a subject gives way to a sweep of all times.
_MAX_JUMP_RAD = 0.5  # If a camera usually moves more between times, no subject can be followed, and depths are guesses.
_GUESSED_FALLBACK_RAD = (0.05, 0.15)


class LayeredRepresentation(MemoryRepresentation):
    """The default representation of a moving scene."""

    @torch.no_grad()
    def render(self, camera: Camera, background: Colour | None) -> RenderedView:
        cameras = self.state.normalize(camera)
        target = Pinhole(cameras.world_from_camera[0], cameras.intrinsics_px[0], camera.size_hw)
        moments, fraction = self._bracket(float(cameras.times[0]))
        angle = np.interp(fraction, [0, 1], [self._viewing_angle(moments[end], target) for end in (0, -1)])
        fallback_weight = float(np.interp(angle, self._fallback_rad, [0, 1]))
        picture = self._two_layers(cameras, target, moments, fraction) if fallback_weight < 1 else None
        if fallback_weight:
            swept = self._sweep(self._layered.views, cameras, camera.size_hw)
            picture = swept if picture is None else picture.lerp(swept, fallback_weight)
        assert picture is not None
        depth = self.state.coordinates.world.scale / picture[3]
        return RenderedView(to_pixels(picture[:3]), depth.cpu().numpy(), picture[4].cpu().numpy())

    def to_stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return {}, {"layered": True}

    def _two_layers(self, cameras: Cameras, target: Pinhole, moments: list[Moment], fraction: float) -> Tensor:
        still = self._sweep(self._plates, cameras, target.size_hw)
        shades = [self._shade(moment, target, still[3]) for moment in moments]
        still[:3] *= shades[0].lerp(shades[-1], fraction)
        cutouts = [self._subjects(moment, cameras, target) for moment in moments]
        nearer = round(fraction)
        if not moments[nearer].stereo:
            still = self._with_cut_off_parts(still, cutouts[nearer], moments[nearer].time, target)
        if len(moments) == 1:
            return over(draw_cutout(cutouts[0], target), still)
        if any(moment.stereo for moment in moments):
            forward, backward = _motions(*cutouts)
        else:
            forward, backward = self._motions_between(moments[0].views[0], moments[1].views[0])
        earlier = draw_cutout(cutouts[0], target, fraction * forward)
        later = draw_cutout(cutouts[1], target, (1 - fraction) * backward)
        return cross_fade(over(earlier, still), over(later, still), fraction)

    def _with_cut_off_parts(self, still: Tensor, cutout: Cutout, time: float, target: Pinhole) -> Tensor:
        """Borrow what the frame cuts off a subject, such as its head, from the view that is most like the target."""
        views = self._layered.views
        donor = int(views.select(to_float64(target.world_from_camera), time, 1).indices[0])
        if not touches_frame(cutout) or float(views.cameras.times[donor]) == time:
            return still
        return over(beyond_frame(draw_cutout(self._cutout(donor), target), cutout), still)

    def _subjects(self, moment: Moment, cameras: Cameras, target: Pinhole) -> Cutout:
        """Return the subjects of a moment: those of its one view, or those of a rig as the target sees them."""
        layered = self._layered
        if not moment.stereo:
            return self._cutout(moment.views[0])
        views = replace(layered.views.subset(moment.views), dynamic=False)
        picture = self._sweep(views, cameras, target.size_hw)
        nearest = views.select(to_float64(target.world_from_camera), moment.time, _MASK_VIEWS)
        votes = torch.zeros_like(picture[3])
        for place, weight in zip(nearest.indices, nearest.weights[:, 1].tolist(), strict=True):
            source = input_camera(layered.views, moment.views[place], layered.views.size_hw)
            masks, inside = warp_from(layered.masks(moment.views[place], source.size_hw), source, target, picture[3])
            votes += weight * masks[1] * inside
        # The sweep of one moment is right for its background too, so a generous mask does no harm.
        margin_px = max(1, max(target.size_hw) // 100)
        alpha = blurred(dilated((4 * votes - 0.5).clamp(0, 1), margin_px)[None], margin_px / 2)[0]
        inverse_depth = resize(picture[None, 3:4], limit_area(target.size_hw, DEPTH_AREA))[0, 0]
        return Cutout(target, alpha * picture[:3], alpha, inverse_depth)

    def _shade(self, moment: Moment, target: Pinhole, inverse_depth: Tensor) -> Tensor:
        if moment.stereo:  # A rig's shadows are among its subjects.
            return torch.ones_like(inverse_depth)
        shade = self._cast_shade(moment.views[0])
        source = input_camera(self._layered.views, moment.views[0], (shade.shape[1], shade.shape[2]))
        warped, inside = warp_from(shade, source, target, inverse_depth)
        return 1 + inside * (warped - 1)

    def _sweep(self, views: SourceViews, cameras: Cameras, size_hw: Size) -> Tensor:
        rendering = self.state.network.render(self.state.encoding, cameras.at(None), size_hw, [views])
        assert rendering.inverse_depths is not None
        image = _snap_to_input(rendering.images[0, 0], rendering.inverse_depths[0, 0], views, cameras)
        return torch.cat([image, rendering.inverse_depths[0], torch.zeros_like(image[:1])])

    def _bracket(self, time: float) -> tuple[list[Moment], float]:
        """Return the moments just before and after a time and how far between them it lies, or its own moment."""
        moments = self._moments
        position = float(np.interp(time, [moment.time for moment in moments], range(len(moments))))
        if abs(position - round(position)) < _SAME_TIME:
            return [moments[round(position)]], 0
        return moments[int(position) : int(position) + 2], position % 1

    def _viewing_angle(self, moment: Moment, target: Pinhole) -> float:
        """Return the angle at a moment's subjects between the target and the one view that shows them."""
        if moment.stereo:
            return 0
        inverse_depth = self._layered.inverse_depths(moment.views[0])[1]
        camera = input_camera(self._layered.views, moment.views[0], (inverse_depth.shape[0], inverse_depth.shape[1]))
        weights = self._layered.masks(moment.views[0], camera.size_hw)[0] + 1e-6
        ray = (weights[..., None] * camera.rays()).sum(dim=(0, 1)) / (weights * inverse_depth).sum()
        return float(torch.cosine_similarity(ray, ray + camera.centre - target.centre, dim=0).clamp(-1, 1).arccos())

    @cached_property
    def _layered(self) -> LayeredViews:
        assert self.state.layers is not None
        return LayeredViews(self.state.source_views[0], self.state.layers)

    @cached_property
    def _moments(self) -> list[Moment]:
        return group_moments(self._layered.views)

    @cached_property
    def _fallback_rad(self) -> tuple[float, float]:
        views = [moment.views[0] for moment in self._moments]
        jumps = [self._layered.views.separations(view)[0][after] for view, after in pairwise(views)]
        return _GUESSED_FALLBACK_RAD if np.median(jumps) > _MAX_JUMP_RAD else _FALLBACK_RAD

    @cached_property
    def _plates(self) -> SourceViews:
        plates, device = self._layered.layers.plates, self.state.network.device
        return replace(
            self._layered.views,
            images=lambda *which: plates.images(*which).to(device),
            visibility=None,  # Pixels to ignore were filled in like the subjects'.
            # Plates of one camera are followed through time, for what the masks missed. A rig's lie too far apart.
            dynamic=not any(moment.stereo for moment in self._moments),
            time_weight=_STILL_TIME_WEIGHT,
        )

    @cached_property
    def _cutout(self) -> Callable[[int], Cutout]:
        return lru_cache(4)(partial(self._layered.cutout, size_hw=self._layered.views.size_hw))

    @cached_property
    def _cast_shade(self) -> Callable[[int], Tensor]:
        layered = self._layered
        size_hw = layered.views.size_hw

        @lru_cache(4)
        def shade(view: int) -> Tensor:
            (image,) = layered.views.images([view], size_hw)
            plate = layered.plate(view, size_hw)
            image = plate.lerp(image, layered.views.visible(view, size_hw))
            return cast_shade(image, plate, layered.masks(view, size_hw))

        return shade

    @cached_property
    def _motions_between(self) -> Callable[[int, int], tuple[Tensor, Tensor]]:
        layered = self._layered
        size_hw = limit_area(layered.views.size_hw, FLOW_AREA)
        return lru_cache(4)(lambda *views: _motions(*(layered.cutout(view, size_hw) for view in views)))


def _snap_to_input(image: Tensor, inverse_depth: Tensor, views: SourceViews, cameras: Cameras) -> Tensor:
    """Fade to an input view as the target comes to its place, where nothing has to be guessed and blurred."""
    target = Pinhole(cameras.world_from_camera[0], cameras.intrinsics_px[0], (image.shape[1], image.shape[2]))
    nearest = views.select(to_float64(target.world_from_camera), float(cameras.times[0]), 2)
    view = int(nearest.indices[0])
    source = input_camera(views, view, views.size_hw)
    strength = float(nearest.weights[0, 0]) ** _SNAP_POWER
    if strength < 0.01 or source.intrinsics_px[0] > 1.5 * target.intrinsics_px[0]:  # Shrinking it here would alias.
        return image
    warped, inside = warp_from(views.images([view], views.size_hw)[0], source, target, inverse_depth, "bicubic")
    if views.visibility:
        inside = inside * warp_from(views.visibility([view], views.size_hw)[0], source, target, inverse_depth)[0][0]
    return image.lerp(warped, strength * inside)


def _motions(earlier: Cutout, later: Cutout) -> tuple[Tensor, Tensor]:
    """Return how each of two cutouts moves to become the other."""
    size_hw = limit_area(earlier.camera.size_hw, FLOW_AREA)
    earlier, later = earlier.resized(size_hw), later.resized(size_hw)
    forward, backward = match_subjects(earlier, later)
    return subject_motion(earlier, later, forward), subject_motion(later, earlier, backward)
