"""The interface of a frame source, which yields frames with their timestamps, and one that wraps an array."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError
from vision.core.limits import VIDEO_FRAMES

FramePixels: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16]  # RGB (height, width, 3); 16 bits for video of over 8.
_RESTART_S = 1.0  # A larger step back in time means that the clock has restarted.


class TimedFrame(NamedTuple):
    """One frame of a video."""

    pixels: FramePixels
    time_s: float  # Since the first frame.
    keyframe: bool = False  # Coded without reference to other frames.
    number: int | None = None  # Its position in a video file, from 0.


class FrameSource(ABC):
    """An iterable of frames whose times rise strictly. After each pass, `warnings` holds that pass's warnings."""

    def __init__(self, name: str, fps: float | None) -> None:
        if fps is not None and not 0 < fps <= 10_000:
            raise InputError(f"The frame rate must lie between 0 and 10000, not {fps:g}.")
        self.name = name
        self._fps = fps
        self.duration_s: float | None = None  # What the source claims, for a progress bar.
        self.files: list[Path] = []  # The files that it reads, apart from images.
        self.bits_per_pixel: float | None = None  # The bit rate of a video, as far as it has been read.
        self.damaged = False  # Whether frames are known to be lost.
        self.warnings: list[str] = []

    @abstractmethod
    def _frames(self) -> Iterator[TimedFrame]: ...

    def __iter__(self) -> Iterator[TimedFrame]:
        self.warnings = []
        origin_s = None
        last_s = -np.inf
        repeats = 0
        for count, frame in enumerate(self._frames(), start=1):
            VIDEO_FRAMES.check(count, self.name)
            origin_s = frame.time_s if origin_s is None else origin_s
            if frame.time_s - origin_s < last_s - _RESTART_S:
                self.warnings.append(f"The clock of {self.name} restarts after {last_s:.1f} s, as in joined clips.")
                origin_s = frame.time_s - last_s - _RESTART_S
            if frame.time_s - origin_s <= last_s:
                repeats += 1
                continue
            last_s = frame.time_s - origin_s
            yield frame._replace(time_s=last_s)
        if origin_s is None:
            raise InputError(f"{self.name} has no frame that can be decoded. Copy it again, or export it as MP4.")
        if repeats:
            self.warnings.append(f"Skipped {repeats} frames of {self.name} whose timestamps do not advance.")


def to_255_scale(pixels: NDArray[np.generic], frame: FramePixels) -> NDArray[np.float32]:
    """Scale values that were sampled from the 8-bit or 16-bit image `frame` to floats from 0 to 255."""
    values = pixels.astype(np.float32, copy=False)
    return values if frame.dtype == np.uint8 else values / np.float32(257)


class FrameArray(FrameSource):
    """RGB frames of shape (time, height, width, 3): uint8, uint16, or floats up to 1 or up to 255."""

    def __init__(self, frames: NDArray[np.generic], fps: float | None, times_s: NDArray[np.float64] | None) -> None:
        super().__init__("The array", fps)
        if frames.ndim != 4 or frames.shape[3] != 3 or frames.size == 0:
            raise InputError(f"Frames must have the shape (time, height, width, 3), not {frames.shape}.")
        if (fps is None) == (times_s is None):
            raise InputError("An array of frames needs either fps or times_s.")
        self._times_s = np.arange(len(frames)) / (fps or 1) if times_s is None else times_s
        if self._times_s.shape != (len(frames),) or not np.isfinite(self._times_s).all():
            raise InputError(f"times_s must hold one finite time for each of the {len(frames)} frames.")
        step_s = np.median(np.diff(times_s)) if times_s is not None and len(times_s) > 1 else 0
        if step_s > 2:
            raise InputError(f"times_s must be in seconds, and puts frames {step_s:g} apart.")
        self._array = frames
        self._gain = None  # The factor from floats to 16 bits.
        if frames.dtype not in (np.uint8, np.uint16):
            low = float(np.min(frames))
            high = float(np.max(frames))
            if not (low >= -0.5 and high <= 300):
                raise InputError(f"Frames must lie between 0 and 1 or 255, and run from {low:g} to {high:g}.")
            self._gain = 65535.0 if high <= 2 else 257.0
        self.duration_s = float(self._times_s[-1] - self._times_s[0])

    def _frames(self) -> Iterator[TimedFrame]:
        for pixels, time_s in zip(self._array, self._times_s, strict=True):
            if self._gain:
                pixels = np.rint(pixels.astype(np.float32) * self._gain).clip(0, 65535).astype(np.uint16)
            yield TimedFrame(np.ascontiguousarray(pixels), float(time_s))
