"""What is left for a subject to explain in each view of one camera, once the background has been fitted."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.moving.subject import Loss, image_loss
from fsm.gaussians.fitting.views import TrainingView, ViewPyramid
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.rasterizer import Raster, rasterize

_CACHED_BYTES = 2**29
_MIN_RESIDUAL = 0.02  # The background misses a pixel if its local mean is off by this,
_RESIDUAL_MEDIANS = 6  # and by so many times the view's median.
_IN_FRONT = 0.97  # A subject lies no deeper than this fraction of the background's depth.
_MASK_WEIGHT = 0.05
_DEPTH_WEIGHT = 0.2


class LayeredInputs(NamedTuple):
    """The input views, and what their separation into layers found. Lengths are in the user's units."""

    views: Sequence[TrainingView]
    subjects: Callable[[int], Float[Tensor, "2 height width"]]  # Their opacity, and their depth.
    scene_flow: Callable[[int, int], Float[Tensor, "3 h w"]]  # How far they move from one view's time to another's.


class Target(NamedTuple):
    """The maps of one view, in the Gaussians' units."""

    backdrop: Float[Tensor, "3 height width"]  # The fitted background.
    solid: Float[Tensor, "height width"]  # The opacity of the subjects.
    changed: Float[Tensor, "height width"]  # 1 around those, and around shadows and whatever else the backdrop misses.
    depth: Float[Tensor, "height width"]


class SubjectTargets:
    """The `Target` of each view by its index."""

    def __init__(self, inputs: LayeredInputs, views: ViewPyramid, background: GaussianParameters) -> None:
        self._inputs = inputs
        self._views = views
        self._background = background
        self._maps = lru_cache(_CACHED_BYTES // (6 * 2 * math.prod(views.size_hw())))(self._make)

    def __getitem__(self, view: int) -> Target:
        maps = self._maps(view).float()
        return Target(maps[:3], *maps[3:])

    def loss(self, view: int) -> Loss:
        """Return the loss of a render of the subject alone: over the backdrop, within its masks, and at its depth."""
        backdrop, solid, changed, depth = self[view]
        image = self._views.image(view)
        visibility = self._views.visibility(view)

        def loss(raster: Raster) -> Tensor:
            raster = raster.learning_from(visibility)
            outline = F.mse_loss(raster.alpha, raster.alpha.detach().clamp(solid, changed))
            depth_error = (changed * (raster.depth / depth - raster.alpha).abs()).mean()
            return image_loss(raster.over(backdrop), image) + _MASK_WEIGHT * outline + _DEPTH_WEIGHT * depth_error

        return loss

    def _make(self, view: int) -> Tensor:
        camera = self._views.pinhole(view)
        raster = rasterize(self._background.activate(0, camera.centre), camera)
        solid, subject_depth = self._inputs.subjects(view)
        subject_depth = subject_depth / self._views.placement.unit
        behind = torch.where(raster.alpha > 0.1, _IN_FRONT * raster.depth / raster.alpha, subject_depth)
        near_subject = _grown(solid > 0.3)
        depth = torch.where(near_subject, subject_depth.minimum(behind), behind)

        # Masks miss what moves little. Detail that the background merely blurs cancels out in a local mean.
        residuals = self._views.visible_part(self._views.image(view) - raster.colour, view)
        residuals -= residuals.flatten(1).median(dim=1).values[:, None, None]
        errors = F.avg_pool2d(residuals, 3, stride=1, padding=1).abs().amax(dim=0)
        missed = errors > max(_MIN_RESIDUAL, _RESIDUAL_MEDIANS * float(errors.median()))
        changed = solid.maximum((near_subject | _grown(missed)).float())
        return torch.stack([*raster.colour, solid, changed, depth.clamp(1e-2, 1e4)]).half()


def _grown(mask: Tensor) -> Tensor:
    return F.max_pool2d(mask[None].float(), 5, stride=1, padding=2)[0] > 0
