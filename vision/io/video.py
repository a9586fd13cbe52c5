"""Opening a video with PyAV, and reading its frames by number."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np

from vision.core.errors import InputError, first_line
from vision.core.limits import VIDEO_FRAMES, VIDEO_PIXELS
from vision.io.images import ImageHeader, Pixels
from vision.io.video_frames import FrameConverter, Orientation

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".mkv",
    ".avi",
    ".webm",
    ".m4v",
    ".mts",
    ".m2ts",
    ".ts",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".3gp",
)
_SEEK_BEYOND_FRAMES = 48
_UNKNOWN_FRAMES = 2**30  # What FFmpeg declares in an AVI that it writes to a pipe.


def open_video(path: Path) -> av.container.InputContainer:
    """Open a video within the size limits. It may name only local files, as a playlist could name the network."""
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy or record it again.")
    bounded = {"max_pixels": str(VIDEO_PIXELS.maximum)}
    with _as_input_error(path), ExitStack() as on_failure:
        container = on_failure.enter_context(_open(path, bounded))
        if not container.streams.video or container.format.name == "tty":
            raise InputError(f"{path} is not a video: it has no frames.")
        for stream in (stream for stream in container.streams.video if stream.codec_context):
            VIDEO_PIXELS.check(stream.width * stream.height or _stated_pixels(path, stream.index), path)
            VIDEO_FRAMES.check(stream.frames if stream.frames < _UNKNOWN_FRAMES else 0, path)
            stream.codec_context.options = dict(bounded)  # The size may change later.
        on_failure.pop_all()
    return container


def _open(path: Path, options: dict[str, str]) -> av.container.InputContainer:
    return av.open(str(path.absolute()), options={"protocol_whitelist": "file", **options}, metadata_errors="replace")


def _stated_pixels(path: Path, index: int) -> int:
    """Read a stream's size without `max_pixels`, because FFmpeg erases a size that is beyond it."""
    with _open(path, {"skip_frame": "all"}) as container:
        return sum(stream.width * stream.height for stream in container.streams.video if stream.index == index)


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        cause = error.strerror or first_line(error)
        raise InputError(f"{path} is not a video, or is damaged ({cause}). Copy it again.") from error


class VideoReader(AbstractContextManager["VideoReader"]):
    """Random access to a video's frames. Reading in rising order decodes no frame twice.

    Non-square pixels are stretched only if `square_pixels`, because the tools that find poses extract them as stored.
    """

    def __init__(self, path: Path, *, square_pixels: bool = False) -> None:
        self.path = path
        self._rewind()
        self._converter = FrameConverter(path, self._container.streams.video[0], square_pixels=square_pixels)

    def _rewind(self) -> None:
        self._container = open_video(self.path)
        self._frames = self._container.decode(video=0)
        self._position = 0

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def header(self) -> ImageHeader:
        """Return the size of the first frame before it is turned upright, and its orientation."""
        frame = self._frame(0)
        return ImageHeader(self._converter.size_hw(frame), Orientation.of(frame).transpose)

    def read(self, index: int, *, upright: bool = True) -> Pixels:
        """Return frame number `index` in display order, turned and mirrored as a player would if `upright`."""
        return np.asarray(self._converter.convert(self._frame(index), upright=upright), np.uint8)

    def _frame(self, index: int) -> av.VideoFrame:
        with _as_input_error(self.path):
            found = None if self._is_ahead(index) else self._seek(index)
            if found is not None:
                return found
            for frame in self._frames:
                self._position += 1
                if self._position > index:
                    return frame
        raise InputError(f"{self.path} ends before frame {index}. It may have been cut short; copy it again.")

    def _seek(self, index: int) -> av.VideoFrame | None:
        """Jump to a frame by its timestamp. If the container cannot, rewind and return None."""
        wanted = self.timestamps[index] if index < len(self.timestamps) else None
        if wanted is not None:
            self._container.seek(wanted, stream=self._container.streams.video[0])
            self._frames = self._container.decode(video=0)
            frame = next((frame for frame in self._frames if frame.pts is None or frame.pts >= wanted), None)
            if frame is not None and frame.pts == wanted:
                self._position = index + 1
                return frame
        self._container.close()
        self._rewind()
        return None

    def _is_ahead(self, index: int) -> bool:
        """Tell whether decoding on reaches a frame sooner than seeking, which starts from the keyframe before it."""
        if index - self._position <= _SEEK_BEYOND_FRAMES:
            return index >= self._position
        _, keyframes = self._scan
        return not any(stamp in keyframes for stamp in self.timestamps[self._position + 1 : index + 1])

    def span_s(self) -> float | None:
        """Return the seconds from the first frame to the last, or None if the frames have no timestamps."""
        stamps = [stamp for stamp in self.timestamps if stamp is not None]
        time_base = self._container.streams.video[0].time_base
        return float((stamps[-1] - stamps[0]) * time_base) if stamps and time_base else None

    @property
    def timestamps(self) -> list[int | None]:
        """One for each frame that the file really holds, in display order. All are None unless they are distinct."""
        return self._scan[0]

    @cached_property
    def _scan(self) -> tuple[list[int | None], set[int]]:
        """Read the timestamps of all frames and of the keyframes, without decoding."""
        stamps = []
        keyframes = set()
        with _as_input_error(self.path), open_video(self.path) as container:
            for packet in islice(container.demux(video=0), 2 * VIDEO_FRAMES.maximum):
                if packet.size and not (packet.is_discard or packet.is_corrupt):
                    stamps.append(packet.pts)
                    if packet.is_keyframe and packet.pts is not None:
                        keyframes.add(packet.pts)
        VIDEO_FRAMES.check(len(stamps), self.path)
        distinct = sorted({stamp for stamp in stamps if stamp is not None})
        return [*distinct] if len(distinct) == len(stamps) else [None] * len(stamps), keyframes
