"""The camera of a novel view, in the capture's own coordinates, and the result of rendering it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError
from vision.data.captures import fields
from vision.data.captures.assembly import check_intrinsics, rigid_pose
from vision.data.captures.manifest import read_entries, read_intrinsics
from vision.io.images import Pixels

MAX_SIDE = 16384
Colour = tuple[float, float, float]  # RGB between 0 and 1


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera at one moment.

    Args:
        world_from_camera: A 4×4 matrix with OpenCV axes: x right, y down, z forward.
        intrinsics_px: (fx, fy, cx, cy), where the top-left pixel's centre is (0.5, 0.5).
        size_hw: The image's height and width.
        time: In the capture's own units. None takes the time of the nearest input view.
    """

    world_from_camera: NDArray[np.float64]
    intrinsics_px: tuple[float, float, float, float]
    size_hw: tuple[int, int]
    time: float | None = None

    def __post_init__(self) -> None:
        pose = np.array(self.world_from_camera, dtype=np.float64)
        rigid = rigid_pose(pose) if pose.shape == (4, 4) else None
        if rigid is None:
            raise InputError("A camera's pose must be a finite 4×4 rigid motion.")
        if len(self.size_hw) != 2 or not all(1 <= side <= MAX_SIDE and side == int(side) for side in self.size_hw):
            raise InputError(f"A camera's height and width must be whole numbers up to {MAX_SIDE}, not {self.size_hw}.")
        numbers = [*self.intrinsics_px, self.time or 0]
        if len(numbers) != 5 or not all(map(math.isfinite, numbers)) or min(self.intrinsics_px[:2]) <= 0:
            raise InputError("A camera needs four finite intrinsics with positive focal lengths, and a finite time.")
        object.__setattr__(self, "world_from_camera", rigid)
        object.__setattr__(self, "size_hw", (int(self.size_hw[0]), int(self.size_hw[1])))


@dataclass(frozen=True, eq=False)
class RenderedView:
    """A novel view.

    Attributes:
        image: 8-bit RGB, of shape (height, width, 3).
        depth: Along the camera's axis, in the capture's own units, of shape (height, width). It is infinite where
            there is no Gaussian, and None for the LVSM decoder.
        motion_mask: How much of each pixel shows something that moves, from 0 to 1. It is None unless the scene is
            drawn in two layers.
    """

    image: Pixels
    depth: NDArray[np.float32] | None = None
    motion_mask: NDArray[np.float32] | None = None


def read_cameras(path: Path) -> list[Camera]:
    """Read the cameras of a manifest, in its own order. It needs no images."""
    cameras = []
    for position, entry in enumerate(read_entries(path)[1]):
        with fields.reading(path, f"frame {position}"):
            if "w2c" not in entry and "transform_matrix" in entry:
                raise InputError(f"{path} is no FSM manifest. `python -m fsm inspect CAPTURE --json` prints one.")
            pose = fields.invert_pose(fields.pose_matrix(entry["w2c"]))
            size_hw = round(fields.number(entry, "h")), round(fields.number(entry, "w"))
            time = fields.optional_number(entry, "frame_time", "frame_idx", "time")
            try:
                cameras.append(Camera(pose, read_intrinsics(entry), size_hw, time))
            except InputError as error:
                raise InputError(f"{path}: frame {position}: {error}") from error
        check_intrinsics(path, f"frame {position}", cameras[-1].intrinsics_px, size_hw)
    if not cameras:
        raise InputError(f"{path} lists no frames.")
    return cameras


def cameras_to_manifest(cameras: Iterable[Camera]) -> dict[str, Any]:
    """Return the manifest that `read_cameras` reads back."""
    frames = []
    for camera in cameras:
        entry: dict[str, Any] = {"w2c": fields.invert_pose(camera.world_from_camera).tolist()}
        entry |= zip(("fx", "fy", "cx", "cy", "h", "w"), (*camera.intrinsics_px, *camera.size_hw), strict=True)
        frames.append(entry if camera.time is None else entry | {"frame_time": camera.time})
    return {"frames": frames}


def resized(camera: Camera, long_side: int) -> Camera:
    """Return a camera with the same view, whose image has another long side."""
    size_hw = tuple(max(1, round(side * long_side / max(camera.size_hw))) for side in camera.size_hw)
    down, across = np.divide(size_hw, camera.size_hw).tolist()
    fx, fy, cx, cy = camera.intrinsics_px
    return replace(
        camera, intrinsics_px=(fx * across, fy * down, cx * across, cy * down), size_hw=(size_hw[0], size_hw[1])
    )
