"""A rig's views by time and camera, with their colours evened out, and the still set as each camera sees it."""

from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.moving.colour_correction import ColourCorrection
from fsm.gaussians.fitting.moving.rig_layout import Rig
from fsm.gaussians.fitting.moving.sets import GaussianSet
from fsm.gaussians.fitting.moving.subject import Loss, image_loss
from fsm.gaussians.fitting.views import ViewPyramid
from fsm.gaussians.rasterizer import Pinhole, Raster, rasterize

_COARSE_SIDE = 256
_HIDDEN = 1.05  # The subject is hidden where it lies this many times as deep as the still set.


class RigViews:
    """Cameras and target images. `coarse` is the level of the pyramid at which a fit starts, and nodes are tracked."""

    def __init__(self, pyramid: ViewPyramid, rig: Rig, colours: ColourCorrection) -> None:
        self.pyramid = pyramid
        self.rig = rig
        self.coarse = pyramid.level_for(_COARSE_SIDE)
        self._canonical_views = rig.views[rig.canonical]
        self._colours = colours

    def pinhole(self, camera: int, level: int) -> Pinhole:
        return self.pyramid.pinhole(self._canonical_views[camera], level)

    def target(self, knot: int, camera: int, level: int) -> Float[Tensor, "3 height width"]:
        """Return an image in the colours of the average camera."""
        return self._colours.correct(camera, self.pyramid.image(self.rig.views[knot][camera], level))

    def visibility(self, knot: int, camera: int, level: int) -> Float[Tensor, "height width"] | None:
        """Return the weights of a target's pixels, as `ViewPyramid.visibility` does."""
        return self.pyramid.visibility(self.rig.views[knot][camera], level)

    def loss(self, knot: int, camera: int, level: int, background: Float[Tensor, "3 1 1"]) -> Loss:
        """Return the loss of a render of the whole scene, over a `background` from `random_backgrounds`."""
        target = self.target(knot, camera, level)
        visibility = self.visibility(knot, camera, level)
        return lambda raster: image_loss(raster.learning_from(visibility).over(background), target)

    @torch.no_grad()
    def match_colours(self, knot: int, camera: int, level: int, raster: Raster) -> None:
        """Improve a camera's colour correction, from a render of the whole scene."""
        image = self.pyramid.image(self.rig.views[knot][camera], level)
        self._colours.update(camera, image, raster.colour / raster.alpha.clamp(min=0.1))


class Backdrops:
    """Renders of the still set, each made once. Over one of them, a step needs to render only the subject."""

    def __init__(self, still: GaussianSet, views: RigViews) -> None:
        self._still = still
        self._views = views
        self.raster = cache(self._render)

    def loss(self, knot: int, camera: int, level: int) -> Loss:
        """Return the loss of a render of the subject alone."""
        backdrop = self.raster(camera, level)
        target = self._views.target(knot, camera, level)
        visibility = self._views.visibility(knot, camera, level)

        def loss(subject: Raster) -> Tensor:
            subject = subject.learning_from(visibility)
            hidden = subject.depth * backdrop.alpha > _HIDDEN * backdrop.depth * subject.alpha
            return image_loss(torch.where(hidden, backdrop.colour, subject.over(backdrop.colour)), target)

        return loss

    def _render(self, camera: int, level: int) -> Raster:
        pinhole = self._views.pinhole(camera, level)
        return rasterize(self._still.detached().activate(0, pinhole.centre), pinhole)
