"""Pseudo-views: novel views that the network renders, for Gaussians to be fitted to beside the inputs."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from fsm.gaussians.fitting.views import TrainingView
from fsm.model.decoders.source_views import to_float64
from fsm.motion.warps import Pinhole, warp_from
from fsm.scene.camera import Camera, RenderedView
from fsm.scene.layers import input_camera
from fsm.scene.state import SceneState
from vision.core.console import progress
from vision.geometry.poses import pose_distances
from vision.geometry.trajectories import interpolate_poses
from vision.io.pixels import from_pixels

_NEIGHBOURS = 3  # A pseudo-view lies between an input and one of this many nearest others.
_MASK_VIEWS = 4
_MIN_VISIBILITY = 0.45  # Two of those views must see a pixel. One may do so only by a wrong depth.


def pseudo_views(state: SceneState, count: int, rng: np.random.Generator) -> list[TrainingView]:
    """Render novel views between neighbouring inputs. Without them, the Gaussians would overfit the input cameras."""
    poses, times = state.inputs
    views = []
    for position in progress(np.linspace(0, len(times) - 1, count, endpoint=False), "Rendering pseudo-views"):
        first = int(position)
        fraction = rng.uniform(0.2, 0.8)
        distances = pose_distances(poses[first], poses, state.coordinates.world.scale)
        second = rng.choice(distances.argsort(stable=True)[1 : 1 + _NEIGHBOURS].numpy())
        pose = interpolate_poses(poses[[first, second]], poses.new_tensor([fraction]))[0]
        time = float(times[first].lerp(times[second], fraction))
        camera = replace(state.cameras[first], world_from_camera=pose.numpy(), time=time)
        rendered = state.decode(camera)
        image = partial(lambda pixels: from_pixels([pixels])[0], rendered.image)  # It stays 8-bit until it is needed.
        visibility = _unmasked(state, camera, rendered).float if state.source_views[0].visibility else None
        views.append(TrainingView(state.gaussian_view(camera), image, visibility))
    return views


def _unmasked(state: SceneState, camera: Camera, rendered: RenderedView) -> Bool[Tensor, "height width"]:
    """Tell which pixels of a render come from what its nearest views saw, and not from the paint over their masks."""
    (views,) = state.source_views
    pose, intrinsics_px, time = state.normalize(camera).at(0)
    target = Pinhole(pose, intrinsics_px, camera.size_hw)
    inverse_depth = state.coordinates.world.scale / torch.as_tensor(rendered.depth).to(pose)
    warped = []
    for view in views.select(to_float64(pose), float(time), _MASK_VIEWS).indices.tolist():
        source = input_camera(views, view, views.size_hw)
        warped.append(warp_from(views.visible(view, views.size_hw)[None], source, target, inverse_depth)[0])
    return torch.cat(warped).mean(dim=0) > _MIN_VISIBILITY
