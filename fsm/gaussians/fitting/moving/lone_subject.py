"""The fit of one subject on a plain background, which cameras see from all round, perhaps only one at each time.

It starts from the visual hull of a few consecutive views. The span of time that is fitted then widens, so each new view
finds the subject nearly in its pose, and after that the images grow from coarse to fine.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.adam import GroupedAdam
from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.initialization import NEAR, isotropic_gaussians
from fsm.gaussians.fitting.moving.assembly import Animation, assemble
from fsm.gaussians.fitting.moving.deformation_field import DeformationField
from fsm.gaussians.fitting.moving.nodes import NodeGraph
from fsm.gaussians.fitting.moving.sets import SkinnedSet
from fsm.gaussians.fitting.silhouettes import HULL_VIEWS, most_open_time, silhouette, visual_hull
from fsm.gaussians.fitting.views import TrainingView, ViewPyramid
from fsm.gaussians.model import GaussianModel, Placement
from fsm.gaussians.motion import node_transforms
from fsm.gaussians.rasterizer import rasterize
from vision.geometry.trajectories import subject_point
from vision.io.pixels import resize

_HUBER_BETA = 0.05  # The loss is linear for larger errors.
_STEPS_PER_STEP = 5  # These steps are much cheaper than those of a whole scene.
_COARSE_SIDE = 100
_FIRST_COUNT = 2500  # Gaussians at the start, once all times are fitted, and at the end.
_COARSE_COUNT = 5000
_GAUSSIANS_PER_PIXEL = 0.17
_MAX_COUNT = 50_000
_NODES = 400
_TIMES_PER_CODE_STEP = 5
_MAX_KNOTS = 300
# The fractions of the steps after which the span widens, all times are fitted, images are whole, and growth ends.
_WIDEN_FROM = 0.03
_WIDEN_UNTIL = 0.5
_FULL_SIZE = 0.75
_DENSIFY_UNTIL = 0.85
_DENSIFY_ROUNDS = 40
_NEWEST_SHARE = 0.5  # While the span widens, this share of the steps goes to the views that came in last.
_FIELD_RATE = 1e-3
_CODE_RATE = 1e-2
_RIGIDITY = 3e-3
_SILHOUETTE_WEIGHT = 0.5


def fit_lone_subject(
    inputs: Sequence[TrainingView],
    background: Float[Tensor, "3"],
    steps: int,
    rng: np.random.Generator,
    device: torch.device,
    checkpoint: Checkpoint,
) -> GaussianModel:
    """Fit Gaussians that all move. `background` is the colour that `plain_background` found."""
    views = ViewPyramid(inputs, _placement(inputs), device)
    background = background.to(device)
    coarse = views.level_for(_COARSE_SIDE)
    canonical_time = most_open_time(views, coarse, background)
    by_gap = np.argsort(np.abs(np.array(views.times) - canonical_time), kind="stable").tolist()
    hull = visual_hull(views, by_gap[:HULL_VIEWS], background, rng)
    fit = checkpoint.keep("subject", lambda: _Fit(views, background, hull, canonical_time))

    steps *= _STEPS_PER_STEP
    last_count = np.clip(_GAUSSIANS_PER_PIXEL * math.prod(views.size_hw()), _COARSE_COUNT, _MAX_COUNT)
    counts = [0, _WIDEN_UNTIL, _DENSIFY_UNTIL], [_FIRST_COUNT, _COARSE_COUNT, last_count]
    densify_steps = set(np.linspace(0, _DENSIFY_UNTIL * steps, _DENSIFY_ROUNDS + 1).astype(int).tolist())
    order = [by_gap[_choose_rank(step / steps, len(views), rng)] for step in range(1, steps + 1)]
    for step, view in checkpoint.remaining("Fitting", list(enumerate(order, start=1))):
        done = step / steps
        level = coarse if done < _WIDEN_UNTIL else coarse // 2 if done < _FULL_SIZE else 0
        fit.step(views, view, level, polish=max(0, (done - _WIDEN_UNTIL) / (1 - _WIDEN_UNTIL)))
        if step in densify_steps:
            fit.gaussians.densify(int(np.interp(done, *counts)))
            if done < _FULL_SIZE:  # The shape is still changing.
                fit.spread_nodes()
    return fit.result(views.placement)


def _choose_rank(done: float, count: int, rng: np.random.Generator) -> int:
    """Choose among `count` views, which are ranked by their distance from the canonical time."""
    reach = round(np.interp(done, [_WIDEN_FROM, _WIDEN_UNTIL], [min(HULL_VIEWS, count), count]))
    take_newest = done < _WIDEN_UNTIL and rng.random() < _NEWEST_SHARE
    return int(rng.integers(max(0, reach - HULL_VIEWS) if take_newest else 0, reach))


class _Fit:
    """Canonical Gaussians, their nodes, and the field that moves those."""

    def __init__(self, views: ViewPyramid, background: Tensor, hull: Tensor, canonical_time: float) -> None:
        self._background = background
        self._time_count = len(set(views.times))
        points = hull[:_FIRST_COUNT]
        pixel_sizes = torch.full((len(points),), 2 / float(views.pinhole(0).intrinsics_px[0]))
        grey = isotropic_gaussians(points, pixel_sizes, torch.full_like(points, 0.5), unit=1).to(views.device)
        self._graph = NodeGraph.covering(grey, _NODES)
        self.gaussians = SkinnedSet(grey, *self._graph.bind(grey.means))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            code_steps = max(self._time_count // _TIMES_PER_CODE_STEP, min(self._time_count, len(views) // HULL_VIEWS))
            self._field = DeformationField(float(points.norm(dim=1).max()), canonical_time, code_steps).to(views.device)
        self._adam = GroupedAdam(
            [*self._field.space.parameters(), *self._field.layers.parameters()], [self._field.time]
        )

    @torch.enable_grad()
    def step(self, views: ViewPyramid, view: int, level: int, polish: float) -> None:
        """Fit one view. As `polish` goes from 0 to 1, the priors give way to the images, and the steps shrink."""
        camera = views.pinhole(view, level)
        transforms = node_transforms(self._graph.nodes, *self._field(self._graph.nodes, views.times[view]))
        raster = rasterize(self.gaussians.posed(transforms).activate(0, camera.centre), camera)
        raster = raster.learning_from(views.visibility(view, level))
        image = raster.over(self._background.view(3, 1, 1))
        loss = F.smooth_l1_loss(image, views.image(view, level), beta=_HUBER_BETA)
        loss = loss + _RIGIDITY * 0.1**polish * self._graph.rigidity_loss(transforms)
        if polish < 0.5:  # Else a limb that lags would sooner take the background's colour than catch up.
            mask = silhouette(views.image(view, max(0, level - 1)), self._background).float()
            loss = loss + _SILHOUETTE_WEIGHT * F.mse_loss(raster.alpha, resize(mask[None, None], camera.size_hw)[0, 0])
        loss.backward()
        lr_factor = 0.03 ** (polish**1.5)
        self.gaussians.step(0.5 * lr_factor, camera.centre, means=0.5)
        self._adam.step(_FIELD_RATE * lr_factor, _CODE_RATE * lr_factor)

    def spread_nodes(self) -> None:
        """Place the nodes anew. The field holds the motion, so none of that is lost."""
        canonical = self.gaussians.detached()
        self._graph = NodeGraph.covering(canonical, _NODES)
        self.gaussians.bind(*self._graph.bind(canonical.means))

    @torch.no_grad()
    def result(self, placement: Placement) -> GaussianModel:
        times = np.linspace(0, 1, min(2 * self._time_count - 1, _MAX_KNOTS)).tolist()
        poses = {knot: self._field(self._graph.nodes, time) for knot, time in enumerate(times)}
        animation = Animation(self.gaussians, self._graph.nodes, poses, range(len(times)))
        model = assemble(None, [animation], times, placement)
        return replace(model, background=tuple(self._background.tolist()))


def _placement(views: Sequence[TrainingView]) -> Placement:
    """Put the origin where the cameras look, and take their distance from there as the unit."""
    poses = torch.stack([view.camera.world_from_camera for view in views])
    origin = subject_point(poses)
    assert origin is not None
    return Placement(tuple(origin.tolist()), float((poses[:, :3, 3] - origin).norm(dim=1).median()), NEAR)
