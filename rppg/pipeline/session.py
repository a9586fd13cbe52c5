"""The whole chain for one source of frames: tracking, canonical crops, segments, and their analysis."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

import numpy as np
from tqdm import tqdm

from rppg.faces.canonical.crops import Crop, FaceCropper, region_crop
from rppg.faces.canonical.resampling import Resampler
from rppg.faces.canonical.template import SKIN, WHOLE
from rppg.faces.models import load_face_models
from rppg.faces.tracker import ModelFinder, Tracker
from rppg.model.chunks import NetworkThread
from rppg.pipeline.analysis import VideoInfo, analyse
from rppg.pipeline.measurement import Measurement
from rppg.pipeline.recording import Recording
from rppg.pipeline.settings import Settings
from rppg.signal.estimate import Estimate
from rppg.signal.segment import MIN_SECONDS
from vision.core.background import read_ahead
from vision.core.errors import InputError
from vision.io.frame_source import FrameSource, TimedFrame

_BAR = "{l_bar}{bar}| {n:.0f}/{total:.0f} s of video [{elapsed}<{remaining}]"
_FRAMES_AHEAD = 4


class Session(ExitStack):
    """Measures the frames that it is given. As a context manager, it ends the decoder's and the network's threads."""

    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__()
        self._settings = settings
        self._name = name
        self.time_s = self._last_step_s = 0.0
        self._last_sample = b""
        self._new_frames_s = array("d")
        self._tracker = self._network = None
        method = settings.chosen
        if method.weights:
            self._network = self.enter_context(closing(NetworkThread(method, settings.device)))
        if settings.region is None:
            self._tracker = Tracker(ModelFinder(load_face_models(settings.face_models)), settings.face)
        self._cropper = FaceCropper(method.header.config.framing)
        self._resampler = Resampler()
        self._on_crop: Callable[[Crop], None] | None = None
        self.recording = Recording(SKIN if self._tracker else WHOLE, self._network)

    def measure(
        self, source: FrameSource, on_crop: Callable[[Crop], None] | None = None
    ) -> tuple[Measurement, list[Estimate]]:
        """Read a whole source and analyse it. `on_crop` is shown every crop."""
        self._on_crop = on_crop
        frames = self.enter_context(closing(read_ahead(source, _FRAMES_AHEAD)))
        counted = map(self._count, _with_progress(frames, source.duration_s))
        if self._tracker:  # Tracking takes as long as the warps do, so it has a thread of its own.
            tracked = self.enter_context(closing(read_ahead(self._tracker.track(counted), _FRAMES_AHEAD)))
            self._resample(map(self._cropper, tracked))
        else:
            self._resample(map(self._crop_region, counted))
        self._record(self._resampler.flush())
        self.wait_for_network()
        self._require_measurable(source.warnings)
        return self.analyse(source=source)

    def add(self, frame: TimedFrame) -> None:
        """Take the next frame. It enters the recording once a few later ones have come."""
        self._count(frame)
        self._resample(map(self._cropper, self._tracker.push(frame)) if self._tracker else [self._crop_region(frame)])

    def forget_before(self, time_s: float) -> None:
        """Drop what is older than that time, so that a stream needs no growing memory."""
        self.recording.forget_before(time_s)
        del self._new_frames_s[: bisect_left(self._new_frames_s, time_s)]

    def wait_for_network(self) -> None:
        """Wait until the weights are loaded, and raise the error if they could not be."""
        if self._network:
            self._network.loaded.result()

    def analyse(self, since_s: float = 0, source: FrameSource | None = None) -> tuple[Measurement, list[Estimate]]:
        """Analyse what has been recorded, and report the gaps since that time."""
        warnings = [*(source.warnings if source else ()), *self.warnings]
        bits_per_pixel = source.bits_per_pixel if source else None
        video = VideoInfo((since_s, self.time_s), np.array(self._new_frames_s), bits_per_pixel, warnings)
        return analyse(self.recording.segments(), self._settings.chosen.name, video)

    @property
    def warnings(self) -> list[str]:
        return self._tracker.warnings[:5] if self._tracker else []

    def _count(self, frame: TimedFrame) -> TimedFrame:
        stride = max(1, len(frame.pixels) // 48)
        sample = frame.pixels[::stride, ::stride].tobytes()
        if sample != self._last_sample:
            self._new_frames_s.append(frame.time_s)
        self._last_sample = sample
        self._last_step_s = frame.time_s - self.time_s
        self.time_s = frame.time_s
        return frame

    def _crop_region(self, frame: TimedFrame) -> Crop | None:
        return region_crop(frame, self._settings.region or "full", self._name)

    def _resample(self, crops: Iterable[Crop | None]) -> None:
        for crop in filter(None, crops):
            self._record(self._resampler.push(crop))

    def _record(self, crops: Iterable[Crop]) -> None:
        for crop in crops:
            self.recording.add(crop)
            if self._on_crop:
                self._on_crop(crop)

    def _require_measurable(self, source_warnings: Sequence[str]) -> None:
        name = self._name
        length_s = self.time_s + min(self._last_step_s, 1 / 6)
        if not self.time_s:
            raise InputError(f"{name} is a single image. A pulse needs a video of {MIN_SECONDS} s or more.")
        if length_s < MIN_SECONDS - 0.01:
            cause = f"{name} is too short: {length_s:.1f} s. A pulse needs {MIN_SECONDS} s, and 20 s is better."
            raise InputError(" ".join([cause, *source_warnings]))
        if self.recording.parts:
            return
        if self._tracker is None:
            raise InputError(f"The region is black throughout {name}.")
        if 0 < self._tracker.max_faces < (self._settings.face or 0):
            seen = f"at most {self._tracker.max_faces} are seen together"
            raise InputError(f"There is no face number {self._settings.face} in {name}: {seen}.")
        raise InputError(
            f"No face was found in {name}. It must be lit, and at least a fifteenth of the frame's long side across. "
            "For a smaller face or a patch of skin, give --region."
        )


def _with_progress(frames: Iterable[TimedFrame], duration_s: float | None) -> Iterator[TimedFrame]:
    bar_format = _BAR if duration_s else "{desc}: {n:.0f} s of video"
    with tqdm(desc="Measuring", total=duration_s, bar_format=bar_format, leave=False, disable=None) as bar:
        for frame in frames:
            bar.update(min(frame.time_s, duration_s or frame.time_s) - bar.n)
            yield frame
