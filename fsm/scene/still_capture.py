"""What the fit of a still scene learns from: the inputs, the network's depths and pseudo-views, and any background."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.silhouettes import plain_background, silhouette
from fsm.gaussians.fitting.still.fit import StillCapture
from fsm.gaussians.fitting.still.schedule import Schedule
from fsm.gaussians.fitting.views import TrainingView
from fsm.scene.camera import resized
from fsm.scene.frame_store import FrameStore
from fsm.scene.pseudo_views import pseudo_views
from fsm.scene.state import SceneState
from vision.data.captures.loading import fitted_alphas
from vision.data.captures.record import Frame
from vision.data.splits import evenly_spaced
from vision.io.pixels import resize

_SAMPLED_ALPHAS = 9
_MIN_TRANSPARENT_SHARE = 0.1  # Of a typical image. Rounded corners and the margins of undistortion are less.
_FAR_FACTOR = 0.15
"""The sweep reaches to this fraction of its usual least inverse depth. That comes from features, which a plain wall
lacks. A render suffers little from a wall that is put too near, but Gaussians there would be fog to other cameras."""


def training_views(state: SceneState, long_side: int | None = None) -> list[TrainingView]:
    """Return a scene's inputs as a fit takes them, by default at their own size."""
    (source_views,) = state.source_views
    views = []
    for index, camera in enumerate(state.cameras):
        camera = resized(camera, long_side) if long_side else camera
        image = partial(_input_image, state, index, camera.size_hw)
        visibility = partial(source_views.visible, index, camera.size_hw) if source_views.visibility else None
        views.append(TrainingView(state.gaussian_view(camera), image, visibility))
    return views


def with_alphas(views: list[TrainingView], frames: Sequence[Frame]) -> list[TrainingView]:
    """Give the views the opacities of their `frames`, if those are cut-outs and not just transparent here and there."""
    size_hw = views[0].camera.size_hw
    sample = fitted_alphas(evenly_spaced(frames, _SAMPLED_ALPHAS), size_hw)
    if np.median([0 if alpha is None else np.mean(alpha < 128) for alpha in sample]) < _MIN_TRANSPARENT_SHARE:
        return views
    opaque = np.full(size_hw, 255, np.uint8)
    store = FrameStore.from_images(opaque if alpha is None else alpha for alpha in fitted_alphas(frames, size_hw))

    def alpha_of(index: int) -> Float[Tensor, "height width"]:
        return store.images([index], size_hw)[0, 0]

    return [view._replace(alpha=partial(alpha_of, index)) for index, view in enumerate(views)]


def still_capture(state: SceneState, views: Sequence[TrainingView], schedule: Schedule) -> StillCapture:
    """Gather what a fit to `views`, the scene's inputs, needs. Transparent images are stored on white."""
    assert state.stored_views is not None
    is_cut_out = any(view.alpha for view in views)
    background = torch.ones(3) if is_cut_out else plain_background(views)
    if background is not None:
        return StillCapture(views, partial(_subject_depth, state, views, background), background=background)
    sweep_ranges = state.stored_views.sweep_ranges * torch.tensor([_FAR_FACTOR, 1])
    state = replace(state, stored_views=state.stored_views._replace(sweep_ranges=sweep_ranges))
    return StillCapture(views, partial(_input_depth, state, views), between_inputs(state, schedule))


def between_inputs(state: SceneState, schedule: Schedule) -> list[TrainingView]:
    """Render as many pseudo-views as a fit uses."""
    return pseudo_views(state, schedule.pseudo_count if len(state.cameras) > 1 else 0, np.random.default_rng(0))


def _input_image(state: SceneState, index: int, size_hw: tuple[int, int]) -> Float[Tensor, "3 height width"]:
    assert state.stored_views is not None
    return state.stored_views.frames.images([index], size_hw)[0]


def _input_depth(state: SceneState, views: Sequence[TrainingView], index: int) -> Float[Tensor, "height width"]:
    """Render an input's depth from the other views. It has no parallax against itself, so would match at any depth."""
    (source_views,) = state.source_views
    others = [other for other in range(len(state.cameras)) if other != index] or [index]
    size_hw = views[index].camera.size_hw
    working_hw = state.network.decoder.working_size(size_hw, state.network.config)  # Larger adds only colour.
    camera = resized(state.cameras[index], max(working_hw))
    depth = torch.as_tensor(state.decode(camera, [source_views.subset(others)]).depth)
    return resize(depth.reciprocal()[None, None], size_hw)[0, 0].reciprocal()


def _subject_depth(
    state: SceneState, views: Sequence[TrainingView], background: Tensor, index: int
) -> Float[Tensor, "height width"]:
    """Return an input's depth, which is infinite from a pixel beyond the subject's outline on."""
    view = views[index]
    on_subject = view.alpha() > 0.5 if view.alpha else silhouette(view.image(), background)
    on_subject = F.max_pool2d(on_subject[None].float(), 3, stride=1, padding=1)[0] > 0
    return _input_depth(state, views, index).where(on_subject | ~on_subject.any(), torch.inf)
