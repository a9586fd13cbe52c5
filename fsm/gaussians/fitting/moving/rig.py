"""The fit of a rig's capture: one time first, then what moves is tracked outward from it, then all times together."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fsm.gaussians.fitting.checkpoint import Checkpoint
from fsm.gaussians.fitting.initialization import initialize_gaussians
from fsm.gaussians.fitting.moving.assembly import assemble
from fsm.gaussians.fitting.moving.colour_correction import ColourCorrection
from fsm.gaussians.fitting.moving.rig_layout import Rig
from fsm.gaussians.fitting.moving.rig_segmentation import find_moving
from fsm.gaussians.fitting.moving.rig_tracking import track
from fsm.gaussians.fitting.moving.rig_views import Backdrops, RigViews
from fsm.gaussians.fitting.moving.sets import GaussianSet
from fsm.gaussians.fitting.moving.subject import Subject, image_loss, random_backgrounds
from fsm.gaussians.fitting.views import TrainingView, ViewPyramid, shuffle_forever
from fsm.gaussians.model import GaussianModel
from fsm.gaussians.rasterizer import Raster, rasterize
from vision.io.pixels import resize

# How many Gaussians there are for each pixel of a view: at first, once one time is fitted, and in the two final sets.
_FIRST_DENSITY = 0.2
_CANONICAL_DENSITY = 0.35
_STILL_DENSITY = 0.6
_MOVING_DENSITY = 0.2
_COUNTED_PIXELS = (40_000, 250_000)  # Images that are smaller or larger get as many Gaussians as these.
_NODES = 600
_SMOOTHNESS = 1e-4
_MIN_MOVING = 8  # Fewer Gaussians than this are no subject.
_CANONICAL_SHARE = 0.35  # The steps of each stage, as fractions of the fit's steps.
_TRACKING_SHARE = 0.05  # For each time.
_REFINING_SHARE = 0.75
_SUBJECT_STEPS = 2  # A step over a fixed backdrop is cheap, so the subject gets these after each step of both sets.
_BACKDROP_LIFE = 100  # Steps.
_DENSIFY_ROUNDS = 10
_DENSIFY_UNTIL = 0.7
_COARSE_UNTIL = 0.3
_DEPTH_WEIGHT = 5e-3
_DEPTH_TOLERANCE = 0.05  # A larger relative error counts little more, as stereo blurs outlines.


def fit_rig(
    inputs: Sequence[TrainingView],
    rig: Rig,
    depths: Float[Tensor, "camera h w"],
    confirmed: Bool[Tensor, "camera h w"],
    steps: int,
    rng: np.random.Generator,
    device: torch.device,
    checkpoint: Checkpoint,
) -> GaussianModel:
    """Fit a still and a moving set. `depths` are those of the canonical time's views, and `confirmed` ones are sure."""
    size_hw = inputs[0].camera.size_hw
    pixels = float(np.clip(np.prod(size_hw), *_COUNTED_PIXELS))
    at_once = [inputs[view] for view in rig.views[rig.canonical].values()]

    def depth_of(index: int) -> Tensor:
        return resize(depths[index][None, None], size_hw, "nearest")[0, 0]

    initial = initialize_gaussians(at_once, depth_of, rng, round(_FIRST_DENSITY * pixels))
    colours = checkpoint.keep("colours", lambda: ColourCorrection(rig.views[rig.canonical], device))
    views = RigViews(ViewPyramid(inputs, initial.placement, device), rig, colours)
    more_opaque = replace(initial.parameters, opacity_logits=initial.parameters.opacity_logits + 1)
    still = checkpoint.keep("still", lambda: GaussianSet(more_opaque.to(device)))
    stereo = torch.stack([depths / initial.placement.unit, confirmed], dim=1).float().to(device)
    _fit_canonical(still, views, stereo, round(_CANONICAL_SHARE * steps), _CANONICAL_DENSITY * pixels, rng, checkpoint)

    subject = checkpoint.keep("subject", lambda: _take_subject(still, views))
    track(subject, views, Backdrops(still, views), round(_TRACKING_SHARE * steps), rng, checkpoint)
    _refine(still, subject, views, round(_REFINING_SHARE * steps), pixels, rng, checkpoint)
    return assemble(still, [subject.animation(range(len(rig.times)))], rig.times, initial.placement)


def _fit_canonical(
    gaussians: GaussianSet,
    views: RigViews,
    stereo: Tensor,
    steps: int,
    count: float,
    rng: np.random.Generator,
    checkpoint: Checkpoint,
) -> None:
    """Fit the canonical time as a still scene, in small images. `stereo` holds each camera's depths and their trust."""
    knot = views.rig.canonical
    stereo = resize(stereo, views.pyramid.size_hw(views.coarse), "nearest")
    cameras = islice(shuffle_forever(list(enumerate(views.rig.views[knot])), rng), steps)
    counts = checkpoint.keep("canonical counts", lambda: _growth(len(gaussians), count, steps))
    backgrounds = random_backgrounds(steps, stereo.device)
    for step, (row, camera) in checkpoint.remaining("Fitting one time", list(enumerate(cameras, start=1))):
        pinhole = views.pinhole(camera, views.coarse)
        target = views.target(knot, camera, views.coarse)
        with torch.enable_grad():
            raster = rasterize(gaussians.gaussians.activate(0, pinhole.centre), pinhole)
            raster = raster.learning_from(views.visibility(knot, camera, views.coarse))
            loss = image_loss(raster.over(backgrounds[step - 1]), target)
            (loss + _DEPTH_WEIGHT * _depth_loss(raster, *stereo[row])).backward()
        views.match_colours(knot, camera, views.coarse, raster)
        gaussians.step(0.3 ** ((step / steps) ** 2), pinhole.centre, means=0.3)
        if step in counts:
            gaussians.densify(counts[step])


def _depth_loss(raster: Raster, depth: Tensor, trust: Tensor) -> Tensor:
    errors = (raster.depth / depth - raster.alpha).square()
    return (trust * errors / (errors + _DEPTH_TOLERANCE**2)).mean()


def _take_subject(still: GaussianSet, views: RigViews) -> Subject:
    """Return the Gaussians that may move, and drop from the still set those that cannot be at rest."""
    may_rest, may_move = find_moving(still.detached(), views.pyramid, views.rig, views.coarse)
    if may_move.sum() < _MIN_MOVING:  # A few Gaussians stand in for the subject, and find no reason to move.
        may_move[:_MIN_MOVING] = True
    subject = Subject(still.detached()[may_move], _NODES, views.rig.canonical, _SMOOTHNESS)
    if may_rest.any():
        still.keep(may_rest.nonzero()[:, 0])
    return subject


def _refine(
    still: GaussianSet,
    subject: Subject,
    views: RigViews,
    steps: int,
    pixels: float,
    rng: np.random.Generator,
    checkpoint: Checkpoint,
) -> None:
    """Fit both sets and the trajectories to all views, in rounds that each have their own backdrops."""
    pairs = [(knot, camera) for knot, at_once in enumerate(views.rig.views) for camera in at_once]
    for_both = list(islice(shuffle_forever(pairs, rng), steps))
    stream = shuffle_forever(pairs, rng)
    for_subject = [list(islice(stream, _SUBJECT_STEPS)) for _ in range(steps)]
    still_counts = checkpoint.keep("still counts", lambda: _growth(len(still), _STILL_DENSITY * pixels, steps))
    moving_counts = checkpoint.keep(
        "moving counts", lambda: _growth(len(subject.gaussians), _MOVING_DENSITY * pixels, steps)
    )
    backgrounds = random_backgrounds(steps, views.pyramid.device)
    rounds = [list(group) for _, group in groupby(range(1, steps + 1), lambda step: step // _BACKDROP_LIFE)]
    for round_steps in checkpoint.remaining("Fitting all times", rounds):
        backdrops = Backdrops(still, views)
        for step in round_steps:
            level = views.coarse if step < _COARSE_UNTIL * steps else 0
            lr_factor = 0.7 * 0.05 ** ((step / steps) ** 2)
            knot, camera = for_both[step - 1]
            loss = views.loss(knot, camera, level, backgrounds[step - 1])
            raster = subject.step(knot, views.pinhole(camera, level), loss, lr_factor, still)
            views.match_colours(knot, camera, level, raster)
            if step >= _BACKDROP_LIFE:  # At first the still set has remnants of the subject, and holes behind it.
                for knot, camera in for_subject[step - 1]:
                    subject.step(knot, views.pinhole(camera, level), backdrops.loss(knot, camera, level), lr_factor)
            if step in still_counts:
                still.densify(still_counts[step])
                subject.gaussians.densify(moving_counts[step])


def _growth(first_count: int, last_count: float, steps: int) -> dict[int, int]:
    """Return the steps at which to densify, and the count to reach at each."""
    densify_steps = np.linspace(0, _DENSIFY_UNTIL * steps, _DENSIFY_ROUNDS + 1).astype(int)
    counts = np.linspace(first_count, last_count, _DENSIFY_ROUNDS + 1).astype(int)
    return dict(zip(densify_steps.tolist(), counts.tolist(), strict=True))
