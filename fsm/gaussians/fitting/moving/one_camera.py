"""The fit of a whole scene that one moving camera filmed, from its views' separation into two layers.

One view shows a subject from one side only, so its depth comes from the separation, and images refine the rest. The
subject's Gaussians persist for as long as they can be tracked. When they no longer match, because it has turned round
or something has come in, a new generation takes over.
"""

from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.initialization import isotropic_gaussians
from fsm.gaussians.fitting.moving.assembly import assemble
from fsm.gaussians.fitting.moving.sets import GaussianSet
from fsm.gaussians.fitting.moving.subject import Subject, image_loss
from fsm.gaussians.fitting.moving.subject_targets import LayeredInputs, SubjectTargets
from fsm.gaussians.fitting.views import ViewPyramid, look_up, shuffle_forever
from fsm.gaussians.model import GaussianModel
from fsm.gaussians.rasterizer import Raster, rasterize
from vision.data.splits import evenly_spaced
from vision.geometry.cameras import back_project, pixel_grid
from vision.io.pixels import resize

_MAX_GENERATIONS = 30
_MAX_GAUSSIANS = 20_000  # In one generation.
_GAUSSIANS_PER_PIXEL = 0.7
_GAUSSIANS_PER_NODE = 25
_MIN_PIXELS = 8
_MAX_ERROR = 0.06  # A generation ends when its RMS error on the subjects exceeds this,
_MAX_UNEXPLAINED = 0.6  # or when it leaves more than this share of the background's squared error.
_SMOOTHNESS = 2e-3  # One view lets nodes jitter.
_STEPS_PER_KNOT = 10  # A fit has at most one knot for so many of its steps.
_TRACKING_STEPS = (10, 30)  # The fewest and most for each knot.
_SUBJECT_SHARE = 0.5  # The steps of each stage, as fractions of the fit's steps.
_JOINT_SHARE = 0.8
_RATE = 0.6  # A factor of all learning rates.


def fit_one_camera(
    inputs: LayeredInputs, background: GaussianModel, steps: int, rng: np.random.Generator, checkpoint: Checkpoint
) -> GaussianModel:
    """Add what moves to the Gaussians that were fitted to the `background`, and refine both."""
    views = ViewPyramid(inputs.views, background.placement, background.parameters.means.device)
    by_time = defaultdict(list)
    for view, time in enumerate(views.times):
        by_time[time].append(view)
    times = evenly_spaced(sorted(by_time), max(2, steps // _STEPS_PER_KNOT))
    targets = SubjectTargets(inputs, views, background.parameters)
    generations = _Tracker(inputs, views, targets, [by_time[time][0] for time in times], steps).generations(checkpoint)

    work = [(subject, knot, view) for subject, shown in generations for knot in shown for view in by_time[times[knot]]]
    still = checkpoint.keep("still", lambda: GaussianSet(background.parameters))
    if work:
        stream = shuffle_forever(work, rng)
        alone = [next(stream) for _ in range(round(_SUBJECT_SHARE * steps))]
        joint = [(done, *next(stream)) for done in np.linspace(0, 1, round(_JOINT_SHARE * steps)).tolist()]
        for subject, knot, view in checkpoint.remaining("Fitting what moves", alone):
            subject.step(knot, views.pinhole(view), targets.loss(view), _RATE)
        for done, subject, knot, view in checkpoint.remaining("Fitting both layers", joint):
            loss = partial(_whole_loss, views.image(view), views.visibility(view))
            subject.step(knot, views.pinhole(view), loss, _RATE * 0.1 ** (done**2), still)
    return assemble(still, [subject.animation(shown) for subject, shown in generations], times, views.placement)


def _whole_loss(target: Tensor, visibility: Tensor | None, raster: Raster) -> Tensor:
    return image_loss(raster.learning_from(visibility).colour, target)


class _Tracker:
    """Seeds subjects, and follows them from knot to knot. Each knot has one of the input views."""

    def __init__(
        self, inputs: LayeredInputs, views: ViewPyramid, targets: SubjectTargets, knot_views: list[int], steps: int
    ) -> None:
        self._inputs = inputs
        self._views = views
        self._targets = targets
        self._knot_views = knot_views
        self._steps = int(np.clip(steps // len(knot_views), *_TRACKING_STEPS))

    def generations(self, checkpoint: Checkpoint) -> list[tuple[Subject, range]]:
        """Return subjects and the knots at which each is shown. Each is also tracked one knot beyond, to fade there."""
        knot_count = len(self._knot_views)
        generations: list[tuple[Subject, range]] = checkpoint.keep("generations", list)
        for knot in checkpoint.remaining("Tracking", range(knot_count)):
            if generations and generations[-1][1].stop == knot:
                subject, shown = generations[-1]
                self._follow(subject, knot - 1, knot)
                if len(shown) < knot_count / _MAX_GENERATIONS or self._matches(subject, knot):
                    generations[-1] = subject, range(shown.start, knot + 1)
                    continue
            newborn = self._seed(knot)
            if newborn:
                generations.append((newborn, range(knot, knot + 1)))
                if knot:
                    self._follow(newborn, knot, knot - 1)
        return generations

    def _seed(self, knot: int) -> Subject | None:
        """Return Gaussians on the pixels of a knot's view that have changed, or None if hardly any have."""
        view = self._knot_views[knot]
        _, solid, changed, depth = self._targets[view]
        pixels = (changed.flatten() > 0.3).nonzero()[:, 0].cpu()
        if len(pixels) < _MIN_PIXELS:
            return None
        count = min(_MAX_GAUSSIANS, round(_GAUSSIANS_PER_PIXEL * len(pixels)))
        pixels = pixels[torch.randperm(len(pixels), generator=torch.Generator().manual_seed(0))[:count]]
        camera = self._views.pinhole(view)
        rays = back_project(
            pixel_grid(camera.size_hw, camera.centre)[pixels], camera.world_from_camera, camera.intrinsics_px
        )
        depths = depth.cpu().flatten()[pixels]
        colours = self._views.image(view).cpu().flatten(1).T[pixels]
        gaussians = isotropic_gaussians(
            camera.centre + depths[:, None] * rays, depths / camera.intrinsics_px[0], colours, 1
        )
        gaussians.opacity_logits.add_(2 * solid.cpu().flatten()[pixels])
        subject = Subject(gaussians.to(self._views.device), max(2, count // _GAUSSIANS_PER_NODE), knot, _SMOOTHNESS)
        loss = self._targets.loss(view)
        for _ in range(self._steps):
            subject.step(knot, camera, loss, _RATE)
        return subject

    def _follow(self, subject: Subject, last: int, knot: int) -> None:
        """Carry the nodes along the scene flow from the `last` knot, and refine them on the new one's image."""
        source, view = self._knot_views[last], self._knot_views[knot]
        flow = resize(self._inputs.scene_flow(source, view)[None], self._views.size_hw())[0]
        positions = subject.paths.graph.nodes + subject.paths.translations[last].detach()
        shifts, _, inside = look_up(flow / self._views.placement.unit, positions, self._views.pinhole(source))
        subject.paths.extend(knot, last, (inside * shifts).T)
        loss = self._targets.loss(view)
        for step in range(self._steps):
            subject.step_pose(knot, self._views.pinhole(view), loss, lr_factor=2 * 0.2 ** (step / self._steps))

    def _matches(self, subject: Subject, knot: int) -> bool:
        """Tell whether a subject that was tracked to a knot still looks like what is there."""
        view = self._knot_views[knot]
        backdrop, solid, changed, _ = self._targets[view]
        camera = self._views.pinhole(view)
        raster = rasterize(subject.posed(knot).activate(0, camera.centre), camera)
        image = self._views.image(view)
        errors = (raster.over(backdrop) - image).square().mean(dim=0)
        backdrop_errors = (backdrop - image).square().mean(dim=0)
        region = self._views.visible_part(torch.maximum(changed, raster.alpha), view)
        is_close = (solid * errors).sum() <= _MAX_ERROR**2 * solid.sum()
        return bool(is_close and (region * errors).sum() < _MAX_UNEXPLAINED * (region * backdrop_errors).sum())
