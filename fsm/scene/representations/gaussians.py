"""A scene that is rendered from explicit Gaussians, whether they were fitted or predicted by the LRM decoder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from fsm.gaussians.model import GaussianModel
from fsm.gaussians.storage import restore_gaussians, store_gaussians
from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.moving_file import MOVING_SUFFIX, write_moving_file
from fsm.scene.representations.base import Representation
from fsm.scene.splat_file import SUFFIXES, render_gaussians, write_splat_file
from fsm.scene.state import SceneState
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
        if path.suffix.lower() in SUFFIXES:
            self._export_moment(path, time)
        elif path.suffix.lower() != MOVING_SUFFIX:
            raise InputError(f"Cannot write {path}: give a name that ends in .ply or .splat, or in {MOVING_SUFFIX}.")
        elif time is not None:
            raise InputError(f"{path} holds all times. For one of them, give a name that ends in .ply or .splat.")
        else:
            write_moving_file(path, self.gaussians, self.state.cameras)

    def _export_moment(self, path: Path, time: float | None) -> None:
        cameras = self.state.cameras
        middle = cameras[len(cameras) // 2]
        view = self.state.gaussian_view(middle if time is None else replace(middle, time=time))
        visible = self.gaussians.in_world(view.time)
        if not len(visible):
            span = f"{cameras[0].time:.15g} to {cameras[-1].time:.15g}"
            raise InputError(f"No Gaussian shows at that time. The capture runs from {span}.")
        write_splat_file(path, visible, cameras, near=self.gaussians.placement.near * self.gaussians.placement.unit)

    def to_stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return store_gaussians(self.gaussians)

    @classmethod
    def from_stored(cls, state: SceneState, tensors: dict[str, Tensor], header: dict[str, Any]) -> Self:
        return cls(state, restore_gaussians(tensors, header, state.network.device))
