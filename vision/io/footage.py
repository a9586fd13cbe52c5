"""Frames with their true times, one at a time, from a video, a folder of images or an array."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from vision.errors import InputError, first_line, name_some
from vision.io.images import IMAGE_SUFFIXES, read_image
from vision.io.names import natural_key
from vision.io.tables import read_table

Picture: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16]
"""RGB of shape (height, width, 3). Video of more than 8 bits keeps its precision in 16."""

TIMESTAMP_FILE = "frames_timestamp.csv"
_RESTART_S = 1.0


class TimedFrame(NamedTuple):
    pixels: Picture
    time_s: float
    """Since the first frame."""
    keyframe: bool = False
    """Coded without reference to other frames."""


class Footage(ABC):
    """Each pass over it gives frames whose times rise, and leaves that pass's `warnings`."""

    def __init__(self, name: str, fps: float | None) -> None:
        if fps is not None and not 0 < fps <= 10_000:
            raise InputError(f"The frame rate must lie between 0 and 10000, not {fps:g}.")
        self.name, self._fps = name, fps
        self.duration_s: float | None = None
        """What the source claims, for a progress bar."""
        self.files: list[Path] = []
        """What it reads, images apart."""
        self.bits_per_pixel: float | None = None
        """Of a video, as far as it has been read."""
        self.warnings: list[str] = []

    @abstractmethod
    def _frames(self) -> Iterator[TimedFrame]: ...

    def __iter__(self) -> Iterator[TimedFrame]:
        self.warnings = []
        origin, last, repeats = None, -np.inf, 0
        for frame in self._frames():
            origin = frame.time_s if origin is None else origin
            if frame.time_s - origin < last - _RESTART_S:
                self.warnings.append(f"The clock of {self.name} restarts after {last:.1f} s, as in joined clips.")
                origin = frame.time_s - last - _RESTART_S
            if frame.time_s - origin <= last:
                repeats += 1
                continue
            last = frame.time_s - origin
            yield frame._replace(time_s=last)
        if origin is None:
            raise InputError(f"{self.name} has no frame that can be decoded. Copy or record it again.")
        if repeats:
            self.warnings.append(f"Skipped {repeats} frames of {self.name} whose timestamps do not advance.")


def open_footage(path: Path, fps: float | None = None) -> Footage:
    """A video or a folder of frames. `fps` replaces its own times."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return FrameFolder(path, fps) if path.is_dir() else VideoFile(path, fps)


def levels(pixels: NDArray[np.generic], like: Picture) -> NDArray[np.float32]:
    """Values taken from the picture `like`, on a scale from 0 to 255."""
    values = pixels.astype(np.float32, copy=False)
    return values if like.dtype == np.uint8 else values / np.float32(257)


class VideoFile(Footage):
    def __init__(self, path: Path, fps: float | None = None) -> None:
        super().__init__(str(path), fps)
        self._path, self.files = path, [path]
        with self._open() as container:
            if container.duration and fps is None:
                self.duration_s = container.duration / av.time_base
            if fps is None and container.format.flags & av.format.Flags.no_timestamps.value:
                raise InputError(f"{path} is a bare stream or a picture, with no timestamps. Give its rate with --fps.")

    def _open(self) -> av.container.InputContainer:
        if self._path.stat().st_size == 0 and self._path.is_file():
            raise InputError(f"{self.name} is empty. Copy or record it again.")
        try:
            # A playlist could otherwise make FFmpeg fetch from the network.
            options = {"protocol_whitelist": "file"}
            container = av.open(str(self._path.absolute()), options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            cause = error.strerror or first_line(error)
            raise InputError(f"{self.name} is not a video, or is damaged ({cause}). Copy it again.") from error
        if container.streams.best("video") is None or container.format.name == "tty":
            container.close()
            raise InputError(f"{self.name} is not a video: it has no pictures.")
        return container

    def _frames(self) -> Iterator[TimedFrame]:
        converter, times_s = VideoReformatter(), []  # One converter, as setting it up costs more than a frame.
        with self._open() as container:
            stream = container.streams.best("video")
            assert isinstance(stream, av.VideoStream)
            claimed_fps = (
                float(stream.codec_context.framerate or stream.guessed_rate or 0) if stream.codec_context else 0
            )
            for index, frame in enumerate(self._decoded(container, stream)):
                if self._fps is None and frame.time is None:
                    raise InputError(f"{self.name} has frames without timestamps. Give its rate with --fps.")
                times_s = [*times_s[:1], index / self._fps if self._fps else frame.time]
                deep = frame.format.components[0].bits > 8
                pixels = converter.reformat(frame, format="rgb48le" if deep else "rgb24", threads=1).to_ndarray()
                upright = np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
                yield TimedFrame(upright, times_s[-1], frame.key_frame)
        if self._fps is None and times_s and (span_s := times_s[-1] - times_s[0]) > 0:
            self._compare_with_header(span_s, index / span_s, claimed_fps)

    def _decoded(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        if stream.codec_context is None:
            raise InputError(f"{self.name} uses a codec that cannot be decoded. Export it as H.264 or FFV1.")
        damaged = bits = 0
        try:
            for count, packet in enumerate(container.demux(stream), start=1):
                bits += 8 * packet.size
                self.bits_per_pixel = bits / count / max(1, stream.width * stream.height)
                try:
                    yield from () if packet.is_corrupt else packet.decode()
                    damaged += packet.is_corrupt
                except av.FFmpegError:
                    damaged += 1
        except av.FFmpegError:
            damaged += 1
        if damaged:
            self.warnings.append(f"{self.name} is damaged: skipped {damaged} frames that cannot be decoded.")

    def _compare_with_header(self, span_s: float, fps: float, claimed_fps: float) -> None:
        if claimed_fps and abs(fps / claimed_fps - 1) > 0.05:
            self.warnings.append(
                f"The header of {self.name} says {claimed_fps:.4g} frames a second, and its timestamps {fps:.4g}. "
                "The timestamps were used; --fps overrules them."
            )
        if self.duration_s and span_s < self.duration_s - 1 - 2 / fps:
            self.warnings.append(
                f"The pictures of {self.name} end after {span_s:.1f} of {self.duration_s:.1f} s. It may be cut short."
            )


class FrameFolder(Footage):
    """Images in the order of their numbers, timed by `fps`, by `TIMESTAMP_FILE`, or by nanoseconds in their names."""

    def __init__(self, folder: Path, fps: float | None = None) -> None:
        super().__init__(str(folder), fps)
        files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES]
        numbered = [file for file in files if re.search(r"\d", file.stem) and not file.name.startswith(".")]
        self._files = sorted(numbered, key=lambda file: natural_key(file.name))
        if not self._files:
            raise InputError(f"{folder} has no numbered images. Give a video file, or a folder of its frames.")
        self._times_s = self._find_times(folder, np.array([int(re.findall(r"\d+", f.stem)[-1]) for f in self._files]))
        self.duration_s = float(self._times_s[-1] - self._times_s[0])

    def _find_times(self, folder: Path, numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        steps = np.diff(numbers).astype(float)
        if self._fps:
            # Frames that are missing from a count still took their time.
            counted = len(steps) and steps.min() > 0 and np.median(steps) == 1
            return np.cumsum([0, *(steps if counted else np.ones_like(steps))]) / self._fps
        for file in (folder / TIMESTAMP_FILE, folder.absolute().parent / TIMESTAMP_FILE):
            if file.is_file():
                return self._listed_times(file, numbers)
        if numbers.min() > 10**17:
            return np.cumsum([0, *steps]) / 1e9
        raise InputError(f"{folder} does not say when its frames were taken. Give --fps, or add {TIMESTAMP_FILE}.")

    def _listed_times(self, file: Path, numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        table, self.files = read_table(file), [file]
        listed = dict(zip(table.column("frame"), table.column("timestamp"), strict=True))
        if unlisted := [image.name for image, number in zip(self._files, numbers, strict=True) if number not in listed]:
            raise InputError(f"{file} has no row for {name_some(unlisted)}. Add them, or give --fps.")
        times_s = np.array([listed[number] for number in numbers])
        if len(times_s) > 1 and not 1e-4 < (step := np.median(np.diff(times_s))) < 1:
            raise InputError(f"{file} puts frames {step:g} s apart. Its timestamps must be seconds, with decimals.")
        return times_s

    def _frames(self) -> Iterator[TimedFrame]:
        skipped = []
        for file, time_s in zip(self._files, self._times_s, strict=True):
            try:
                yield TimedFrame(read_image(file, upright=True), float(time_s))
            except InputError:
                skipped.append(file.name)
        if skipped:
            self.warnings.append(f"Skipped {len(skipped)} images that cannot be decoded: {name_some(skipped)}.")


class FrameArray(Footage):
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
        self._array, self._gain = frames, None
        if frames.dtype not in (np.uint8, np.uint16):
            low, high = (float(extreme) for extreme in (np.min(frames), np.max(frames)))  # type: ignore[arg-type]
            if not (low >= -0.5 and high <= 300):
                raise InputError(f"Frames must lie between 0 and 1 or 255, and run from {low:g} to {high:g}.")
            self._gain = 65535.0 if high <= 2 else 257.0
        self.duration_s = float(self._times_s[-1] - self._times_s[0])

    def _frames(self) -> Iterator[TimedFrame]:
        for pixels, time_s in zip(self._array, self._times_s, strict=True):
            if self._gain:
                pixels = np.rint(pixels.astype(np.float32) * self._gain).clip(0, 65535).astype(np.uint16)
            yield TimedFrame(np.ascontiguousarray(pixels), float(time_s))
