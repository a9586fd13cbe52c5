"""Fitting Gaussians to a still scene, one image a step (3DGS, §5.1), in rounds with upkeep between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.densification import unpruned_indices
from fsm.gaussians.fitting.initialization import initialize_gaussians
from fsm.gaussians.fitting.still.corrections import ViewCorrections
from fsm.gaussians.fitting.still.loss import photometric_gradient
from fsm.gaussians.fitting.still.optimizer import AutogradOptimizer, Optimizer
from fsm.gaussians.fitting.still.schedule import EARLY_UNTIL, Schedule
from fsm.gaussians.fitting.still.simd_optimizer import SimdOptimizer
from fsm.gaussians.fitting.still.table import Table, gaussians_in, new_table
from fsm.gaussians.fitting.still.upkeep import fade, grow, sort_in_space
from fsm.gaussians.fitting.views import TrainingView, ViewPyramid, shuffle_forever
from fsm.gaussians.model import GaussianModel, Placement

_INITIAL_SHARE = 0.5  # Of the final number of Gaussians
# Fractions of the fit
_CORRECT_FROM = 0.04
_UPKEEP_UNTIL = 0.8


@dataclass(frozen=True)
class StillCapture:
    """What a still fit learns from."""

    views: Sequence[TrainingView]
    depth_of: Callable[[int], Float[Tensor, "height width"]]  # Infinite where a view shows only the background
    pseudo_views: Sequence[TrainingView] = ()  # Novel views that a network rendered between the inputs
    background: Float[Tensor, "3"] | None = None  # The colour that shows where no Gaussian is, if not black


def fit_still(
    capture: StillCapture, schedule: Schedule, device: torch.device, checkpoint: Checkpoint | None = None
) -> GaussianModel:
    """Return the Gaussians of a still scene. With a `checkpoint` that holds an unfinished fit, that one goes on."""
    checkpoint = checkpoint or Checkpoint()
    capture = replace(capture, depth_of=partial(_unmasked_depth, capture))
    rng = np.random.default_rng(0)
    initial = initialize_gaussians(capture.views, capture.depth_of, rng, round(_INITIAL_SHARE * schedule.count))
    harmonics = F.pad(initial.parameters.harmonics[:, :1], (0, 0, 0, schedule.terms(1) - 1))
    fit = StillFit(capture, schedule, initial.placement, device)
    fit.corrections = checkpoint.keep("corrections", lambda: fit.corrections)
    latest = checkpoint.keep("table", lambda: [new_table(replace(initial.parameters, harmonics=harmonics)).to(device)])
    for steps in checkpoint.remaining("Fitting", schedule.rounds):
        latest[0] = fit.upkeep(fit.run(latest[0], steps), steps, len(initial.parameters))
    background = 0.0 if capture.background is None else tuple(capture.background.tolist())
    return GaussianModel(gaussians_in(latest[0]).map(Tensor.contiguous), initial.placement, background)


def _unmasked_depth(capture: StillCapture, view: int) -> Float[Tensor, "height width"]:
    """Return a view's depth, with NaN where a mask hides it, so that it has no say there on what is empty."""
    depth = capture.depth_of(view)
    visibility = capture.views[view].visibility
    return depth.where(visibility().cpu() > 0.5, torch.nan) if visibility else depth


class StillFit:
    """Takes the steps of a fit. Each depends only on its number, the table and the corrections."""

    def __init__(self, capture: StillCapture, schedule: Schedule, placement: Placement, device: torch.device) -> None:
        self._capture = capture
        self._schedule = schedule
        self._views = ViewPyramid([*capture.views, *capture.pseudo_views], placement, device)
        inputs = range(len(capture.views))
        self.corrections = ViewCorrections(list(map(self._views.pinhole, inputs)), enabled=schedule.corrects_views)

        rng = np.random.default_rng(1)
        self._order = np.array(list(islice(shuffle_forever(inputs, rng), schedule.steps)))
        self._random_colours = torch.from_numpy(rng.random((schedule.steps, 3), np.float32))
        if capture.pseudo_views:
            (early,) = np.nonzero(rng.random(int(EARLY_UNTIL * schedule.steps)) < schedule.pseudo_share)
            pseudo_views = shuffle_forever(range(len(inputs), len(self._views)), rng)
            self._order[early] = list(islice(pseudo_views, len(early)))

    def run(self, table: Table, steps: range) -> Table:
        """Return the table after a round of steps."""
        table = sort_in_space(table)
        optimizer: Optimizer = SimdOptimizer(table) if table.is_cpu else AutogradOptimizer(table)
        for step in steps:
            self.step(optimizer, step)
        return optimizer.table()

    def step(self, optimizer: Optimizer, step: int) -> None:
        """Render one view, and move the Gaussians towards its image."""
        schedule = self._schedule
        done = step / schedule.steps
        view = int(self._order[step])
        is_input = view < len(self._capture.views)
        level = self._views.level_for(schedule.long_side(done, max(self._views.size_hw())))
        camera = self._views.pinhole(view, level)
        target = self._views.image(view, level)
        gain = torch.ones(3, 1, 1)
        if is_input:
            camera = self.corrections.turned(view, camera)
            gain = self.corrections.gain(view)
            target *= gain.to(target)
        background = self._capture.background
        alpha = self._views.alpha(view, level)
        if alpha is not None and background is not None:  # On a colour that changes, only emptiness can match.
            change = self._random_colours[step].view(3, 1, 1) - gain * background.view(3, 1, 1)
            target += (1 - alpha) * change.to(target)
            background = self._random_colours[step]

        channels = optimizer.render(camera, schedule.terms(done), colour_only=background is None)
        image = channels[:3]
        if background is not None:
            image = image.addcmul(1 - channels[4], background.to(image).view(3, 1, 1))
        visibility = self._views.visibility(view, level)
        if visibility is not None:
            target = image.lerp(target, visibility)

        grads = torch.empty_like(channels)
        photometric_gradient(image, target, schedule.ssim_weight, out=grads[:3])
        grads[3:] = 0
        if visibility is not None:
            grads[:3] *= visibility
        if background is not None:
            grads[4] = -torch.tensordot(background.to(grads), grads[:3], dims=1)
        moment = optimizer.step(grads, schedule.rates(done))
        if is_input and done >= _CORRECT_FROM:
            self.corrections.learn(view, moment, image, target, schedule.position_factor(done))

    def upkeep(self, table: Table, steps: range, initial_count: int) -> Table:
        """Prune, fade and split the Gaussians after a round of `steps`."""
        schedule = self._schedule
        done = steps.stop / schedule.steps
        if steps.start < EARLY_UNTIL * schedule.steps <= steps.stop:
            self.corrections.end_trial()
        table = table[unpruned_indices(gaussians_in(table))]
        if done > _UPKEEP_UNTIL:
            return table
        if schedule.fades:
            fade(table, len(steps) * (1 - done))
        return grow(table, schedule.target_count(done, initial_count))
