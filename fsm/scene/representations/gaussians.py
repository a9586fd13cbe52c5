"""A scene that is rendered from explicit Gaussians, whether they were fitted or predicted by the LRM decoder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from fsm.gaussians.files import SUFFIXES
from fsm.gaussians.model import GaussianModel
from fsm.gaussians.parameters import GaussianParameters
from fsm.gaussians.storage import restore_gaussians, store_gaussians
from fsm.scene.browser import PAGE_SUFFIX, require_viser
from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.moving_file import MOVING_SUFFIX, write_moving_file
from fsm.scene.representations.base import Representation
from fsm.scene.splat_file import render_gaussians, write_splat_file
from fsm.scene.state import SceneState
from fsm.scene.upright import cameras_relative_to, find_ground, relative_to
from vision.core.errors import InputError


@dataclass(frozen=True)
class GaussianRepresentation(Representation):
    """Explicit Gaussians, which render fast and can be exported as a splat file."""

    gaussians: GaussianModel

    def render(self, camera: Camera, background: Colour | None) -> RenderedView:
        return render_gaussians(self.gaussians, self.state.gaussian_view(camera), background)

    def is_dynamic(self) -> bool:
        return self.gaussians.is_dynamic

    def depth_range(self) -> tuple[float, float]:
        return self.gaussians.depth_range(self.state.inputs.world_from_camera)

    def gaussian_count(self) -> int:
        return len(self.gaussians.parameters)

    def export(self, path: Path, time: float | None) -> None:
        suffix = path.suffix.lower()
        if suffix in SUFFIXES:
            write_splat_file(path, self._visible(self.gaussians, time), self.state.cameras, self.gaussians)
        elif suffix not in (MOVING_SUFFIX, PAGE_SUFFIX):
            endings = ", ".join((*SUFFIXES, MOVING_SUFFIX))
            raise InputError(f"Cannot write {path}: give a name that ends in {endings} or {PAGE_SUFFIX}.")
        elif time is not None:
            raise InputError(f"{path} holds all times. For one of them, give a name that ends in .ply or .splat.")
        elif suffix == MOVING_SUFFIX:
            write_moving_file(path, self.gaussians, self.state.cameras)
        else:
            require_viser()
            from fsm.scene.browser.page import write_page

            write_page(path, self.gaussians, self.state.cameras, self.depth_range())

    def export_upright(self, path: Path, time: float | None) -> None:
        """Write a moment on the ground that is found at the middle time, which a whole sequence thus shares."""
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"Cannot write {path} upright. That is for names that end in {', '.join(SUFFIXES)}.")
        placement = self.gaussians.placement  # Its origin goes first, as it may be too far out for 32 bits.
        centred = replace(self.gaussians, placement=replace(placement, origin=(0, 0, 0)))
        origin = np.eye(4)
        origin[:3, 3] = placement.origin
        cameras = cameras_relative_to(origin, self.state.cameras)
        ground = find_ground(self._visible(centred, None), cameras)
        gaussians = relative_to(ground, self._visible(centred, time))
        write_splat_file(path, gaussians, cameras_relative_to(ground.numpy(), cameras), self.gaussians)

    def _visible(self, model: GaussianModel, time: float | None) -> GaussianParameters:
        cameras = self.state.cameras
        middle = cameras[len(cameras) // 2]
        visible = model.in_world(self.state.gaussian_view(middle if time is None else replace(middle, time=time)).time)
        if not len(visible):
            span = f"{cameras[0].time:.15g} to {cameras[-1].time:.15g}"
            raise InputError(f"No Gaussian shows at that time. The capture runs from {span}.")
        return visible

    def to_stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return store_gaussians(self.gaussians)

    @classmethod
    def from_stored(cls, state: SceneState, tensors: dict[str, Tensor], header: dict[str, Any]) -> Self:
        return cls(state, restore_gaussians(tensors, header, state.network.device))
