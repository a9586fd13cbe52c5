"""The one record that every capture format is read into. It holds cameras; pixels stay on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from vision.geometry.distortion import Distortion

Split: TypeAlias = Literal["train", "val", "test"]
Intrinsics: TypeAlias = tuple[float, float, float, float]  # fx, fy, cx, cy in pixels.


@dataclass(frozen=True)
class StoredPixels:
    """Where a frame's pixels are: in an image file, in a video, or in bytes that an archive held."""

    path: Path
    video_index: int | None = None
    encoded: bytes | None = field(default=None, repr=False)
    upright: bool = False  # Whether the camera refers to the pixels after their rotation tag is applied.
    has_holes: bool = False  # Whether transparent pixels were not measured, rather than being background.


@dataclass(frozen=True, eq=False)
class Frame:
    """One posed image, with OpenCV camera axes."""

    name: str
    stored: StoredPixels
    size_hw: tuple[int, int]
    intrinsics_px: Intrinsics  # For the image at `size_hw`, whatever size the pose file states.
    world_from_camera: NDArray[np.float64]
    time: float  # In the capture's own units. Where it has no times, the frame's position.
    distortion: Distortion | None = None
    split: Split | None = None
    motion_mask: Path | None = None  # An image that is white or opaque where the scene moves.
    covisibility_mask: Path | None = None  # For a test frame: white where the inputs saw enough to be scored.
    ignore_mask: Path | None = None  # An image that is black where pixels are to be neither used nor scored.


@dataclass(frozen=True)
class Capture:
    """The posed frames of one scene, in order of time."""

    path: Path
    format: str
    frames: tuple[Frame, ...]
    timed: bool  # Whether the frames' times come from the capture.
    dynamic: bool  # Whether its format says that the scene moves.
    warnings: tuple[str, ...] = ()
    motion_seen: bool = False  # Whether something is known to move. Many still captures have times, and so are dynamic.


@dataclass(frozen=True)
class CaptureSource:
    """A capture that has been found and not yet read."""

    path: Path
    format: str
    load: Callable[[], Capture] = field(compare=False)
    scene: str | None = None  # Names what several captures show, such as the video that clips were cut from.


def stack_poses(frames: Sequence[Frame]) -> Float[Tensor, "frames 4 4"]:
    """Stack the frames' world-from-camera matrices."""
    return torch.from_numpy(np.stack([frame.world_from_camera for frame in frames]))


def stack_times(frames: Sequence[Frame]) -> Float[Tensor, " frames"]:
    """Stack the frames' times."""
    return torch.tensor([frame.time for frame in frames], dtype=torch.float64)
