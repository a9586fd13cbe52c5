"""A video that was written at a fixed rate, with the true times of its frames in another file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from vision.core.errors import InputError
from vision.geometry.quads import Floats
from vision.io.frame_source import FrameSource, TimedFrame
from vision.io.video_source import open_frame_source

_SPARE_FRAMES = 10  # A recorder that is stopped may write a few frames more than times.


class RetimedVideo(FrameSource):
    """Yields the frames of `video` at the times in seconds that `read_times_s` finds in the file `stamps`."""

    def __init__(self, video: Path, stamps: Path, read_times_s: Callable[[Path], Floats]) -> None:
        super().__init__(str(video), None)
        self._video = open_frame_source(video, fps=30)
        self._stamps = stamps
        self._read_times_s = read_times_s
        self.files = [video, stamps]

    def _frames(self) -> Iterator[TimedFrame]:
        times_s = self._read_times_s(self._stamps)
        count = 0
        for count, frame in enumerate(self._video, start=1):
            if count <= len(times_s):
                yield frame._replace(time_s=float(times_s[count - 1]))
            elif count > len(times_s) + _SPARE_FRAMES:
                raise InputError(f"{self._stamps} has fewer rows than {self.name} has frames.")
        if count > len(times_s):
            self.warnings.append(f"Left out the last frames of {self.name}, for which {self._stamps} has no times.")
        self.bits_per_pixel = self._video.bits_per_pixel
        self.damaged = self._video.damaged
        self.warnings += self._video.warnings
