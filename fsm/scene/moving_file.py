"""One file that holds a scene's Gaussians with their motion. No standard splat format can, so this one is ours."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fsm.gaussians.model import GaussianModel, View
from fsm.gaussians.storage import restore_gaussians, store_gaussians
from fsm.scene.camera import Camera, Colour, RenderedView
from fsm.scene.camera_paths import Trajectory, path_cameras
from fsm.scene.splat_file import render_gaussians
from vision.core.errors import InputError, first_line
from vision.io.tensors import TensorFormat

MOVING_SUFFIX = ".gaussians"
_FORMAT = TensorFormat("FSM Gaussians", version=2)  # Version 1 had 32 bits for everything.
# Positions need all their bits.
_HALVED = ("log_scales", "quaternions", "opacity_logits", "harmonics", "node_weights", "rotations", "presences")
_HALF_LIMIT = 6e4


def write_moving_file(path: Path, gaussians: GaussianModel, cameras: list[Camera]) -> None:
    """Write Gaussians, whose time runs from 0 to 1, with the input cameras, whose times are the capture's own."""
    tensors, header = store_gaussians(gaussians)
    tensors = {name: _halved(name, tensor) for name, tensor in tensors.items()}
    tensors["cameras.world_from_camera"] = torch.from_numpy(np.stack([camera.world_from_camera for camera in cameras]))
    tensors["cameras.intrinsics_px"] = torch.tensor([camera.intrinsics_px for camera in cameras], dtype=torch.float64)
    tensors["cameras.times"] = torch.tensor([camera.time for camera in cameras], dtype=torch.float64)
    _FORMAT.save(path, tensors, header | {"size_hw": cameras[0].size_hw})


def _halved(name: str, tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.int32 and tensor.max() <= torch.iinfo(torch.int16).max:
        return tensor.short()
    return tensor.clamp(-_HALF_LIMIT, _HALF_LIMIT).half() if name.endswith(_HALVED) else tensor


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to({torch.int16: torch.int32, torch.float16: torch.float32}.get(tensor.dtype, tensor.dtype))


class MovingFile:
    """A `.gaussians` file, with the part of `Scene`'s interface that `render` and `view` use."""

    def __init__(self, path: Path, device: torch.device) -> None:
        tensors, header = _FORMAT.load(path)
        tensors = {name: _widened(tensor) for name, tensor in tensors.items()}
        try:
            self.gaussians = restore_gaussians(tensors, header, device)
            names = ("world_from_camera", "intrinsics_px", "times")
            poses, intrinsics_px, times = (tensors[f"cameras.{name}"].double() for name in names)
            rows = zip(poses.numpy(), intrinsics_px.tolist(), times.tolist(), strict=True)
            self.cameras = [Camera(pose, tuple(row), tuple(header["size_hw"]), time) for pose, row, time in rows]
            self.time_range = float(times[0]), float(times[-1])
        except (KeyError, TypeError, ValueError, IndexError, RuntimeError, InputError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Export it again.") from error
        self._inputs = Trajectory(poses, times)
        self.dynamic = self.gaussians.is_dynamic
        self.depth_range = self.gaussians.depth_range(poses)

    def camera_path(
        self, name: str = "capture", *, frames: int = 120, time: float | None = None, framed: bool = False
    ) -> list[Camera]:
        return path_cameras(
            name,
            self._inputs,
            frames,
            self.cameras[0],
            time=time,
            dynamic=self.dynamic,
            depth_range=self.depth_range,
            framed=framed,
        )

    def render(self, camera: Camera, *, background: Colour | None = None) -> RenderedView:
        """Render a view. A camera without a time sees the middle of the capture."""
        start, end = self.time_range
        time = 0.5 if camera.time is None or start == end else (camera.time - start) / (end - start)
        pose = torch.from_numpy(camera.world_from_camera)
        view = View(pose, pose.new_tensor(camera.intrinsics_px), camera.size_hw, time)
        return render_gaussians(self.gaussians, view, background)
