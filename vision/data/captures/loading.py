"""Decoding a capture's frames as pinhole images of a chosen size."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from vision.core.console import progress
from vision.core.errors import InputError
from vision.data.captures.assembly import same_aspect
from vision.data.captures.record import Frame
from vision.geometry.cameras import centre_crop
from vision.io.images import Pixels, read_filled_image, read_image, resample
from vision.io.masks import read_mask
from vision.io.video import VideoReader

_QUIET_S = 5  # Training decodes a few frames for every sample, which should show no progress bar.


def decode_frames(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Pixels]]:
    """Yield each frame with its full-size, undistorted image. One image is in memory at a time."""
    frames = list(frames)
    return zip(frames, _read_in_any_order(frames, lambda pixels, _: pixels), strict=True)


def fitted_images(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Iterator[Pixels]:
    """Yield each frame's image, scaled to cover `size_hw` and cropped to it."""
    return _read_in_any_order(list(frames), partial(_fit, size_hw=size_hw))


def fitted_motion_masks(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Iterator[NDArray[np.bool_] | None]:
    """Yield which pixels of each of `fitted_images` move, or None for a frame without a motion mask."""
    return (_fitted_mask(frame.motion_mask, frame, size_hw) for frame in frames)


def fitted_covisibility_masks(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Iterator[NDArray[np.bool_] | None]:
    """Yield which pixels of each of `fitted_images` are to be scored, or None for a frame whose pixels all are."""
    return (_fitted_mask(frame.covisibility_mask, frame, size_hw) for frame in frames)


def fitted_intrinsics(frames: Iterable[Frame], size_hw: tuple[int, int]) -> Float[Tensor, "frames 4"]:
    """Return the intrinsics (fx, fy, cx, cy) that go with `fitted_images`."""
    pairs = [(frame.size_hw, torch.tensor(frame.intrinsics_px, dtype=torch.float64)) for frame in frames]
    return torch.stack([centre_crop(source_hw, size_hw).intrinsics(intrinsics) for source_hw, intrinsics in pairs])


def _read_in_any_order(frames: Sequence[Frame], convert: Callable[[Pixels, Frame], Pixels]) -> Iterator[Pixels]:
    """Yield the converted images, and decode each video once, whatever the order of `frames`.

    A rig's frames are listed by time, and so alternate between its videos. Keeping a decoder open for each would take
    memory in proportion to their number, so the videos are read one after another into a temporary file.
    """
    in_videos = [frame for frame in frames if frame.stored.video_index is not None]
    as_stored = sorted(in_videos, key=lambda frame: (frame.stored.path, frame.stored.video_index))
    if as_stored == in_videos:
        yield from map(convert, _read_in_turn(frames), frames)
        return
    in_turn = as_stored + [frame for frame in frames if frame.stored.video_index is None]
    with tempfile.TemporaryFile() as file:
        offsets = {}
        images = progress(_read_in_turn(in_turn), "Decoding", len(in_turn), delay_s=_QUIET_S)
        for frame, pixels in zip(in_turn, images, strict=True):
            offsets[frame] = file.tell()
            np.save(file, convert(pixels, frame))
        for frame in frames:
            file.seek(offsets[frame])
            yield np.load(file)


def _read_in_turn(frames: Iterable[Frame]) -> Iterator[Pixels]:
    """Yield each frame's undistorted image, with at most one video open."""
    with ExitStack() as open_video:
        reader = None
        for frame in frames:
            stored = frame.stored
            if stored.video_index is not None:
                if reader is None or reader.path != stored.path:
                    open_video.close()
                    reader = open_video.enter_context(VideoReader(stored.path))
                pixels = reader.read(stored.video_index, upright=stored.upright)
            elif stored.has_holes:
                pixels = read_filled_image(stored.path, upright=stored.upright)
            else:
                pixels = read_image(stored.encoded or stored.path, upright=stored.upright)
            yield _undistorted(pixels, frame)


def _fitted_mask(path: Path | None, frame: Frame, size_hw: tuple[int, int]) -> NDArray[np.bool_] | None:
    if path is None:
        return None
    coverage = _undistorted(_read_coverage(path, frame), frame)
    return _fit(coverage, frame, size_hw) > 127


def _read_coverage(path: Path, frame: Frame) -> NDArray[np.uint8]:
    """Read a mask as a grey image of the frame's size."""
    mask = read_mask(path, upright=frame.stored.upright)
    height, width = mask.shape
    smaller_hw, larger_hw = sorted([(height, width), frame.size_hw])
    if not same_aspect(larger_hw, smaller_hw):
        raise InputError(
            f"{path} is {width}×{height}, which is another shape than the {frame.size_hw[1]}×{frame.size_hw[0]} of "
            f"{frame.name}. A mask may be scaled, but not cropped or turned."
        )
    return resample(mask.astype(np.uint8) * 255, frame.size_hw, (0, 0, width, height))


def _undistorted(pixels: NDArray[np.uint8], frame: Frame) -> NDArray[np.uint8]:
    return frame.distortion.undistort(pixels, frame.intrinsics_px) if frame.distortion else pixels


def _fit(pixels: NDArray[np.uint8], frame: Frame, size_hw: tuple[int, int]) -> NDArray[np.uint8]:
    return resample(pixels, size_hw, centre_crop(frame.size_hw, size_hw).source_box(frame.size_hw, size_hw))
