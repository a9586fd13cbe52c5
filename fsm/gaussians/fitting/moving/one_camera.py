"""The fit of a whole scene that one moving camera filmed, from its views' separation into two layers.

One view shows a subject from one side only, so its depth comes from the separation, and images refine the rest. The
subject's Gaussians persist for as long as they can be tracked. When they no longer match, because it has turned round
or something has come in, a new generation takes over.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.initialization import isotropic_gaussians
from fsm.gaussians.fitting.moving.assembly import assemble
from fsm.gaussians.fitting.moving.sets import GaussianSet
from fsm.gaussians.fitting.moving.subject import Loss, Subject, image_loss
from fsm.gaussians.fitting.moving.views import ViewPyramid, look_up
from fsm.gaussians.fitting.optimization import TrainingView, shuffle_forever
from fsm.gaussians.model import GaussianModel
from fsm.gaussians.rasterizer import Raster, rasterize
from vision.core.console import progress
from vision.data.splits import evenly_spaced
from vision.geometry.cameras import back_project, pixel_grid
from vision.io.pixels import resize

_MAX_GENERATIONS = 30
_MAX_GAUSSIANS = 20_000  # In one generation.
_GAUSSIANS_PER_PIXEL = 0.7
_GAUSSIANS_PER_NODE = 25
_MIN_PIXELS = 8
_MAX_ERROR = 0.05  # A generation ends when its RMS error, where anything moves, exceeds this.
_STEPS_PER_KNOT = 10  # A fit has at most one knot for so many of its steps.
_TRACKING_STEPS = (10, 30)  # The fewest and most for each knot.
_SUBJECT_SHARE = 1.0  # The steps of each stage, as fractions of the fit's steps.
_JOINT_SHARE = 0.3
_MASK_WEIGHT = 0.1
_DEPTH_WEIGHT = 0.3


class Separation(NamedTuple):
    """One view in two layers. Its maps have the size of the view's image, and depths are in the user's units."""

    plate: Float[Tensor, "3 height width"]  # The background, without what moves.
    solid: Float[Tensor, "height width"]  # The opacity of the subjects.
    changed: Float[Tensor, "height width"]  # The same, but it also covers their shadows.
    depth: Float[Tensor, "height width"]  # That of whatever has changed.


class LayeredInputs(NamedTuple):
    """The input views with their layers. `scene_flow(a, b)` is how far each pixel of view a moves by view b."""

    views: Sequence[TrainingView]
    separation: Callable[[int], Separation]
    scene_flow: Callable[[int, int], Float[Tensor, "3 h w"]]


def fit_one_camera(
    inputs: LayeredInputs, background: GaussianModel, steps: int, rng: np.random.Generator
) -> GaussianModel:
    """Add what moves to the Gaussians that were fitted to the `background`, and refine both."""
    views = ViewPyramid(inputs.views, background.placement, background.parameters.means.device)
    by_time = defaultdict(list)
    for view, time in enumerate(views.times):
        by_time[time].append(view)
    times = evenly_spaced(sorted(by_time), max(2, steps // _STEPS_PER_KNOT))
    tracker = _Tracker(inputs, views, [by_time[time][0] for time in times], steps)
    generations = tracker.generations()

    work = [(subject, knot, view) for subject, shown in generations for knot in shown for view in by_time[times[knot]]]
    still = GaussianSet(background.parameters)
    if work:
        stream = shuffle_forever(work, rng)
        for done in progress(np.linspace(0, 1, round(_SUBJECT_SHARE * steps)).tolist(), "Fitting what moves"):
            subject, knot, view = next(stream)
            subject.step(knot, views.pinhole(view), tracker.loss(view), lr_factor=0.6 * 0.3**done)
        for done in progress(np.linspace(0, 1, round(_JOINT_SHARE * steps)).tolist(), "Fitting both layers"):
            subject, knot, view = next(stream)
            subject.step(knot, views.pinhole(view), partial(_whole_loss, views.image(view)), 0.2 * 0.2**done, still)
    return assemble(still, [subject.animation(shown) for subject, shown in generations], times, views.placement)


def _whole_loss(target: Tensor, raster: Raster) -> Tensor:
    return image_loss(raster.colour, target)


class _Tracker:
    """Seeds subjects, and follows them from knot to knot. Each knot has one of the input views."""

    def __init__(self, inputs: LayeredInputs, views: ViewPyramid, knot_views: list[int], steps: int) -> None:
        self._inputs = inputs
        self._views = views
        self._knot_views = knot_views
        self._steps = int(np.clip(steps // len(knot_views), *_TRACKING_STEPS))

    def generations(self) -> list[tuple[Subject, range]]:
        """Return subjects and the knots at which each is shown. Each is also tracked one knot beyond, to fade there."""
        knot_count = len(self._knot_views)
        generations: list[tuple[Subject, range]] = []
        for knot in progress(range(knot_count), "Tracking"):
            if generations and generations[-1][1].stop == knot:
                subject, shown = generations[-1]
                self._follow(subject, knot - 1, knot)
                if len(shown) < knot_count / _MAX_GENERATIONS or self._error(subject, knot) < _MAX_ERROR:
                    generations[-1] = subject, range(shown.start, knot + 1)
                    continue
            newborn = self._seed(knot)
            if newborn:
                generations.append((newborn, range(knot, knot + 1)))
                if knot:
                    self._follow(newborn, knot, knot - 1)
        return generations

    def loss(self, view: int) -> Loss:
        """Return the loss of a render of the subject alone: over the view's plate, within its masks, at its depth."""
        plate, solid, changed, depth = self._inputs.separation(view)
        target = self._views.image(view)
        local_depth = depth / self._views.placement.unit

        def loss(raster: Raster) -> Tensor:
            outline = (raster.alpha - raster.alpha.detach().clamp(solid, changed)).square().mean()
            depth_errors = changed * (raster.depth / local_depth - raster.alpha).abs()
            return image_loss(raster.over(plate), target) + _MASK_WEIGHT * outline + _DEPTH_WEIGHT * depth_errors.mean()

        return loss

    def _seed(self, knot: int) -> Subject | None:
        """Return Gaussians on the pixels of a knot's view that have changed, or None if hardly any have."""
        view = self._knot_views[knot]
        _, solid, changed, depth = self._inputs.separation(view)
        pixels = (changed.flatten() > 0.3).nonzero()[:, 0].cpu()
        if len(pixels) < _MIN_PIXELS:
            return None
        count = min(_MAX_GAUSSIANS, round(_GAUSSIANS_PER_PIXEL * len(pixels)))
        pixels = pixels[torch.randperm(len(pixels), generator=torch.Generator().manual_seed(0))[:count]]
        camera = self._views.pinhole(view)
        rays = back_project(
            pixel_grid(camera.size_hw, camera.centre)[pixels], camera.world_from_camera, camera.intrinsics_px
        )
        depths = depth.cpu().flatten()[pixels] / self._views.placement.unit
        colours = self._views.image(view).cpu().flatten(1).T[pixels]
        gaussians = isotropic_gaussians(
            camera.centre + depths[:, None] * rays, depths / camera.intrinsics_px[0], colours, 1
        )
        gaussians.opacity_logits.add_(2 * solid.cpu().flatten()[pixels])
        subject = Subject(gaussians.to(self._views.device), max(2, count // _GAUSSIANS_PER_NODE), knot)
        loss = self.loss(view)
        for _ in range(self._steps):
            subject.step(knot, camera, loss, lr_factor=0.6)
        return subject

    def _follow(self, subject: Subject, last: int, knot: int) -> None:
        """Carry the nodes along the scene flow from the `last` knot, and refine them on the new one's image."""
        source, view = self._knot_views[last], self._knot_views[knot]
        flow = resize(self._inputs.scene_flow(source, view)[None], self._views.size_hw())[0]
        positions = subject.paths.graph.nodes + subject.paths.translations[last].detach()
        shifts, _, inside = look_up(flow / self._views.placement.unit, positions, self._views.pinhole(source))
        subject.paths.extend(knot, last, (inside * shifts).T)
        loss = self.loss(view)
        for step in range(self._steps):
            subject.step_pose(knot, self._views.pinhole(view), loss, lr_factor=2 * 0.2 ** (step / self._steps))

    def _error(self, subject: Subject, knot: int) -> float:
        view = self._knot_views[knot]
        plate, solid, _, _ = self._inputs.separation(view)
        camera = self._views.pinhole(view)
        raster = rasterize(subject.posed(knot).activate(0, camera.centre), camera)
        errors = (raster.over(plate) - self._views.image(view)).square().mean(dim=0)
        region = torch.maximum(solid, raster.alpha)
        return float(((region * errors).sum() / region.sum().clamp(min=1)).sqrt())
