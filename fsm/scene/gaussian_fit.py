"""Fitting Gaussians to an encoded capture. This chooses the fit that suits it, and hands that images and depths."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fsm.gaussians.fitting.initialization import initialize_gaussians
from fsm.gaussians.fitting.moving.lone_subject import fit_lone_subject
from fsm.gaussians.fitting.moving.one_camera import fit_one_camera
from fsm.gaussians.fitting.moving.rig import fit_rig
from fsm.gaussians.fitting.moving.rig_layout import Rig, find_rig
from fsm.gaussians.fitting.moving.silhouettes import plain_background
from fsm.gaussians.fitting.moving.subject_targets import LayeredInputs
from fsm.gaussians.fitting.optimization import TrainingView, gaussian_budget, optimize_gaussians
from fsm.gaussians.model import GaussianModel
from fsm.motion.stereo import stereo_depths
from fsm.motion.subjects import match_subjects, subject_motion
from fsm.scene.layers import FLOW_AREA, LayeredViews, limit_area
from fsm.scene.pseudo_views import pseudo_views
from fsm.scene.separation import GivenMask, separate_layers
from fsm.scene.state import SceneState
from vision.geometry.cameras import limit_long_side, resize_intrinsics
from vision.io.pixels import resize

_STEPS_PER_PSEUDO_VIEW = 25
_MAX_PSEUDO_VIEWS = 200
_STEPS_PER_RIG_TIME = 50  # A fit takes at most one of a rig's times for so many of its steps.
_STEREO_SIDE = 256
_MIN_INVERSE_DEPTH = 1e-3
_BACKGROUND_SHARE = 0.5  # The background of a moving scene gets this share of a still scene's steps and Gaussians.


@torch.no_grad()
def fit_gaussians(state: SceneState, steps: int, given_masks: Iterable[GivenMask]) -> GaussianModel:
    """Fit Gaussians to a scene's source views. The same scene always gives the same Gaussians.

    `given_masks` are the user's masks of what moves, which only the fit of one camera needs.
    """
    rng = np.random.default_rng(0)
    views = _training_views(state)
    device = state.network.device
    if not (state.dynamic and state.coordinates.duration > 0):
        return _fit_still(state, partial(_input_depth, state), steps, gaussian_budget(state.size_hw), rng)
    background = plain_background(views)
    if background is not None:
        return fit_lone_subject(views, background, steps, rng, device)
    rig = find_rig([view.camera for view in views], max(8, steps // _STEPS_PER_RIG_TIME))
    if rig:
        return fit_rig(views, rig, *_rig_depths(state, rig), steps, rng, device)
    return _fit_layers(separate_layers(state, given_masks), views, steps, rng)


def _fit_still(
    state: SceneState, depth_of: Callable[[int], Tensor], steps: int, count: int, rng: np.random.Generator
) -> GaussianModel:
    views = _training_views(state)
    gaussians = initialize_gaussians(views, depth_of, rng, round(count / 3))
    gaussians = replace(gaussians, parameters=gaussians.parameters.to(state.network.device))
    pseudo_count = min(_MAX_PSEUDO_VIEWS, steps // _STEPS_PER_PSEUDO_VIEW) if len(views) > 1 else 0
    return optimize_gaussians(gaussians, views, pseudo_views(state, pseudo_count, rng) or views, steps, count, rng)


def _fit_layers(state: SceneState, views: list[TrainingView], steps: int, rng: np.random.Generator) -> GaussianModel:
    """Fit the background as a still scene whose images are the plates, and then what moves before it."""
    assert state.layers is not None
    assert state.stored_views is not None
    layered = LayeredViews(state.source_views[0], state.layers)
    world_from_normalized, scale = state.coordinates.world
    flow_hw = limit_area(state.size_hw, FLOW_AREA)

    def depths(view: int) -> Float[Tensor, "2 height width"]:
        return scale / resize(layered.inverse_depths(view)[None].clamp(min=_MIN_INVERSE_DEPTH), state.size_hw)[0]

    def subjects(view: int) -> Float[Tensor, "2 height width"]:
        return torch.stack([layered.masks(view, state.size_hw)[0], depths(view)[1]])

    def scene_flow(source: int, target: int) -> Float[Tensor, "3 h w"]:
        first, second = (layered.cutout(view, flow_hw) for view in (source, target))
        flow = subject_motion(first, second, match_subjects(first, second)[0])
        return torch.einsum("ij,jhw->ihw", scale * world_from_normalized[:3, :3].to(flow), flow)

    plates = replace(state, dynamic=False, stored_views=state.stored_views._replace(frames=state.layers.plates))
    count = round(_BACKGROUND_SHARE * gaussian_budget(state.size_hw))
    background = _fit_still(
        plates, lambda view: depths(view)[0].cpu(), math.ceil(_BACKGROUND_SHARE * steps), count, rng
    )
    return fit_one_camera(LayeredInputs(views, subjects, scene_flow), background, steps, rng)


def _training_views(state: SceneState) -> list[TrainingView]:
    (source_views,) = state.source_views
    views = []
    for index, camera in enumerate(state.cameras):
        visibility = partial(source_views.visible, index, state.size_hw) if source_views.visibility else None
        views.append(TrainingView(state.gaussian_view(camera), partial(_input_image, state, index), visibility))
    return views


def _rig_depths(state: SceneState, rig: Rig) -> tuple[Tensor, Tensor]:
    """Return small depth maps for the views of a rig's canonical time, and where other views confirm them."""
    assert state.stored_views is not None
    frames, intrinsics_px, sweep_ranges = state.stored_views
    views = list(rig.views[rig.canonical].values())
    height, width = (side + side % 2 for side in limit_long_side(state.size_hw, _STEREO_SIDE))
    images = frames.images(views, (height, width))
    intrinsics_px = resize_intrinsics(intrinsics_px[views], state.size_hw, (height, width))
    return stereo_depths(images, state.inputs.world_from_camera[views], intrinsics_px, sweep_ranges[views])


def _input_image(state: SceneState, index: int) -> Float[Tensor, "3 height width"]:
    assert state.stored_views is not None
    return state.stored_views.frames.images([index], state.size_hw)[0]


def _input_depth(state: SceneState, index: int) -> Float[Tensor, "height width"]:
    """Render an input's depth from the other views. It has no parallax against itself, so would match at any depth."""
    (source_views,) = state.source_views
    others = [other for other in range(len(state.cameras)) if other != index] or [index]
    return torch.as_tensor(state.decode(state.cameras[index], [source_views.subset(others)]).depth)
