"""Decoding a capture's frames as pinhole images of a chosen size."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from vision.core.errors import InputError
from vision.data.captures.assembly import same_aspect
from vision.data.captures.record import Frame
from vision.geometry.cameras import centre_crop
from vision.io.images import Pixels, read_image, resample
from vision.io.masks import read_mask
from vision.io.video import VideoReader


def decode_frames(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Pixels]]:
    """Yield each frame with its full-size, undistorted image. One image is in memory at a time."""
    with ExitStack() as stack:
        videos: dict[Path, VideoReader] = {}
        for frame in frames:
            stored = frame.stored
            if stored.video_index is None:
                pixels = read_image(stored.encoded or stored.path, upright=stored.upright)
            else:
                if stored.path not in videos:
                    videos[stored.path] = stack.enter_context(VideoReader(stored.path))
                pixels = videos[stored.path].read(stored.video_index, upright=stored.upright)
            yield frame, _undistorted(pixels, frame)


def fitted_images(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Iterator[Pixels]:
    """Yield each frame's image, scaled to cover `size_hw` and cropped to it."""
    for frame, pixels in decode_frames(frames):
        yield _fit(pixels, frame, size_hw)


def fitted_motion_masks(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Iterator[NDArray[np.bool_] | None]:
    """Yield which pixels of each of `fitted_images` move, or None for a frame without a motion mask."""
    for frame in frames:
        if frame.motion_mask is None:
            yield None
        else:
            coverage = _undistorted(_read_coverage(frame.motion_mask, frame), frame)
            yield _fit(coverage, frame, size_hw) > 127


def fitted_intrinsics(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Float[Tensor, "frames 4"]:
    """Return the intrinsics (fx, fy, cx, cy) that go with `fitted_images`."""
    pairs = [(frame.size_hw, torch.tensor(frame.intrinsics_px, dtype=torch.float64)) for frame in frames]
    return torch.stack([centre_crop(source_hw, size_hw).intrinsics(intrinsics) for source_hw, intrinsics in pairs])


def _read_coverage(path: Path, frame: Frame) -> NDArray[np.uint8]:
    """Read a mask as a grey image of the frame's size."""
    mask = read_mask(path, upright=frame.stored.upright)
    height, width = mask.shape
    smaller_hw, larger_hw = sorted([(height, width), frame.size_hw])
    if not same_aspect(larger_hw, smaller_hw):
        raise InputError(
            f"{path} is {width}×{height}, which is another shape than the {frame.size_hw[1]}×{frame.size_hw[0]} of "
            f"{frame.name}. A motion mask may be scaled, but not cropped or turned."
        )
    return resample(mask.astype(np.uint8) * 255, frame.size_hw, (0, 0, width, height))


def _undistorted(pixels: NDArray[np.uint8], frame: Frame) -> NDArray[np.uint8]:
    return frame.distortion.undistort(pixels, frame.intrinsics_px) if frame.distortion else pixels


def _fit(pixels: NDArray[np.uint8], frame: Frame, size_hw: tuple[int, int]) -> NDArray[np.uint8]:
    return resample(pixels, size_hw, centre_crop(frame.size_hw, size_hw).source_box(frame.size_hw, size_hw))
