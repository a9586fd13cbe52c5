"""A video file as a frame source, decoded with PyAV."""

import re
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np

from vision.core.errors import InputError
from vision.io.folder_source import FrameFolder
from vision.io.frame_source import FrameSource, TimedFrame
from vision.io.video import open_video
from vision.io.video_frames import FrameConverter

_REORDERED_FRAMES = 8


def open_frame_source(path: Path, fps: float | None = None) -> FrameSource:
    """Open a video or a folder of frames. `fps` replaces its own timestamps."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return FrameFolder(path, fps) if path.is_dir() else VideoFile(path, fps)


class VideoFile(FrameSource):
    """Yields a video's frames as a player shows them, timed by their timestamps or by `fps`. Damaged ones are skipped.

    With `long_side`, frames are shrunk until no side exceeds it. Decoding is then most of the work, and uses threads.
    `wanted` is asked with each frame's number and timestamp, and the frames that it rejects are not converted.
    """

    def __init__(
        self,
        path: Path,
        fps: float | None = None,
        *,
        long_side: int | None = None,
        wanted: Callable[[int, float], bool] = lambda _number, _time_s: True,
    ) -> None:
        super().__init__(str(path), fps)
        self._path = path
        self._long_side = long_side
        self._wanted = wanted
        self.files = [path]
        with open_video(self._path) as container:
            if container.duration and fps is None:
                self.duration_s = container.duration / av.time_base
            if fps is None and av.format.Flags.no_timestamps in av.format.Flags(container.format.flags):
                raise InputError(f"{path} is a bare stream or an image, with no timestamps. Give its rate with --fps.")

    def _frames(self) -> Iterator[TimedFrame]:
        times_s = array("d")
        with open_video(self._path) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{self.name} uses a codec that cannot be decoded. Export it as H.264 or FFV1.")
            if self._long_side:  # With threads, damage among the last few frames loses those after it too.
                stream.thread_type = "AUTO"
            converter = FrameConverter(self._path, stream, long_side=self._long_side, keep_depth=True)
            header_fps = float(stream.codec_context.framerate or stream.guessed_rate or 0)
            header_s = _header_duration_s(container, stream)
            frames = self._decode(container, stream)
            for frame in _sort_timestamps(frames) if container.format.name == "avi" else frames:
                if self._fps is None and frame.time is None:
                    raise InputError(f"{self.name} has frames without timestamps. Give its rate with --fps.")
                number = len(times_s)
                times_s.append(number / self._fps if self._fps else frame.time)
                if self._wanted(number, times_s[-1]):
                    yield TimedFrame(converter.convert(frame), times_s[-1], frame.key_frame, number)
        steps_s = np.diff(times_s).clip(0)
        if self._fps is None and steps_s.any():
            fps = 1 / float(steps_s[steps_s > 0].clip(max=0.5).mean())  # A pause counts as half a second.
            self._compare_with_header(float(steps_s.sum()), fps, header_fps, header_s)

    def _decode(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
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
            self.damaged = True
            self.warnings.append(f"{self.name} is damaged: skipped {damaged} frames that cannot be decoded.")

    def _compare_with_header(self, span_s: float, fps: float, header_fps: float, header_s: float) -> None:
        # A codec that names no rate gives that of its clock, which ticks 1000 times a second or more.
        if 0 < header_fps < 1000 and abs(fps / header_fps - 1) > 0.05:
            self.warnings.append(
                f"The header of {self.name} says {header_fps:.4g} frames a second, and its timestamps {fps:.4g}. "
                "The timestamps were used; --fps overrules them."
            )
        if span_s < header_s - 1 - 2 / fps:
            self.damaged = True
            self.warnings.append(f"{self.name} ends after {span_s:.1f} of {header_s:.1f} s. It may be cut short.")


def _header_duration_s(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """Return the length of the video stream, which the audio may outlast, or 0 if the header does not tell."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))  # Matroska
    start_s = (container.start_time or 0) / av.time_base
    return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) - start_s if clock else 0


def _sort_timestamps(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """AVI stores timestamps in decoding order, which differs from display order where there are B-frames."""
    waiting: deque[av.VideoFrame] = deque()
    stamps: list[int] = []
    for frame in chain(frames, [None]):  # None marks the end, at which the rest are released.
        if frame is not None:
            waiting.append(frame)
            stamps = sorted(stamps if frame.pts is None else [*stamps, frame.pts])
        while len(waiting) > (0 if frame is None else _REORDERED_FRAMES):
            waiting[0].pts = stamps.pop(0) if stamps else None
            yield waiting.popleft()
