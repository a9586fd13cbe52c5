"""Optimising Gaussians with Adam, one image a step (3DGS, §5.1). The loss, schedules and constants are ours."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.adam import GaussianAdam
from fsm.gaussians.fitting.densification import PositionGradientStats, densify_and_prune, unpruned_indices
from fsm.gaussians.model import GaussianModel, View
from fsm.gaussians.rasterizer import rasterize
from vision.core.console import progress

_GAUSSIANS_PER_PIXEL = 3
_MAX_GAUSSIANS = 300_000
_DENSIFY_ROUNDS = 15
_DENSIFY_UNTIL = 0.6  # A fraction of the steps.
_PSEUDO_VIEW_FRACTION = 0.3
HUBER_BETA = 0.05  # The loss is linear for larger errors, such as those of things that only one view saw.
_FINAL_LR_FACTOR = 0.03
_View = TypeVar("_View")


class TrainingView(NamedTuple):
    """An image that the Gaussians are fitted to. It is loaded when it is needed."""

    camera: View
    image: Callable[[], Float[Tensor, "3 height width"]]
    visibility: Callable[[], Float[Tensor, "height width"]] | None = None  # 0 for the pixels to ignore


def gaussian_budget(size_hw: tuple[int, int]) -> int:
    """Return how many Gaussians a fit to images of this size ends with, at most."""
    return min(_MAX_GAUSSIANS, _GAUSSIANS_PER_PIXEL * math.prod(size_hw))


def optimize_gaussians(
    model: GaussianModel,
    input_views: Sequence[TrainingView],
    pseudo_views: Sequence[TrainingView],
    steps: int,
    count: int,
    rng: np.random.Generator,
) -> GaussianModel:
    """Fit `model` to the input views, and to pseudo-views that a network rendered between them. It grows to `count`."""
    densify_steps = np.linspace(0, _DENSIFY_UNTIL * steps, _DENSIFY_ROUNDS + 1).astype(int)[1:]
    counts = np.geomspace(len(model.parameters), count, _DENSIFY_ROUNDS)
    target_counts = dict(zip(densify_steps.tolist(), counts.astype(int).tolist(), strict=True))
    input_stream = shuffle_forever(input_views, rng)
    pseudo_stream = shuffle_forever(pseudo_views, rng)

    optimizer = GaussianAdam(model.parameters)
    stats = PositionGradientStats(model.parameters)
    for step in progress(range(1, steps + 1), "Fitting"):
        view = next(pseudo_stream if rng.random() < _PSEUDO_VIEW_FRACTION else input_stream)
        pinhole = model.placement.pinhole(view.camera)
        centre = pinhole.world_from_camera[:3, 3]
        with torch.enable_grad():
            raster = rasterize(optimizer.gaussians.activate(view.camera.time, centre), pinhole)
            image = raster.learning_from(view.visibility() if view.visibility else None).colour
            torch.nn.functional.smooth_l1_loss(image, view.image().to(image), beta=HUBER_BETA).backward()
        stats.update(optimizer.gaussians.means, centre)
        optimizer.step(lr_factor=_FINAL_LR_FACTOR ** ((step / steps) ** 2))
        if step in target_counts:
            gaussians = optimizer.gaussians.map(Tensor.detach)
            optimizer.replace_gaussians(*densify_and_prune(gaussians, stats, target_counts[step]))
            stats = PositionGradientStats(optimizer.gaussians)
    gaussians = optimizer.gaussians.map(Tensor.detach)
    return replace(model, parameters=gaussians[unpruned_indices(gaussians)])


def shuffle_forever(views: Sequence[_View], rng: np.random.Generator) -> Iterator[_View]:
    """Yield all the views in a random order, again and again."""
    while True:
        yield from (views[index] for index in rng.permutation(len(views)))
