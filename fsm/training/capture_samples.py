"""Samples of real captures, decoded on demand."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fsm.pixels import from_pixels
from fsm.training.samples import RawViews, Sample, SampleMaker, ViewSampling
from vision.data.captures.loading import fitted_images, fitted_intrinsics
from vision.data.captures.record import Capture, CaptureSource, Frame, stack_poses, stack_times
from vision.data.splits import spread
from vision.errors import InputError
from vision.io.images import Pixels

logger = logging.getLogger(__name__)
_CACHED_BYTES, _CACHED_CAPTURES, _ATTEMPTS = 256 * 2**20, 32, 200


@dataclass
class FrameLoader:
    """Turns frames into samples, and keeps the most recently used images up to a fixed size."""

    maker: SampleMaker
    _images: OrderedDict[tuple[object, ...], Pixels] = field(default_factory=OrderedDict)

    def sample(self, frames: Sequence[Frame], rng: np.random.Generator, *, dynamic: bool) -> Sample:
        size_hw = self.maker.size_hw
        missing = sorted({frame for frame in frames if _key(frame) not in self._images}, key=lambda frame: frame.time)
        self._images.update(zip(map(_key, missing), fitted_images(missing, size_hw), strict=True))
        images = from_pixels(self._images[_key(frame)] for frame in frames)
        for frame in frames:
            self._images.move_to_end(_key(frame))
        while len(self._images) * 3 * size_hw[0] * size_hw[1] > _CACHED_BYTES:
            self._images.popitem(last=False)
        views = RawViews(images, stack_poses(frames), fitted_intrinsics(frames, size_hw), stack_times(frames))
        return self.maker.normalized(views, rng, dynamic=dynamic)


@dataclass(frozen=True)
class OneCapture:
    """Random windows of one capture's training frames."""

    loader: FrameLoader
    frames: Sequence[Frame]
    dynamic: bool

    def __len__(self) -> int:
        return 1

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        return self.loader.sample(random_views(self.frames, self.loader.maker.sampling, rng), rng, dynamic=self.dynamic)


@dataclass(frozen=True)
class HeldOutViews:
    """Each held-out frame as the one target, with training frames of the window around it as the inputs."""

    loader: FrameLoader
    frames: Sequence[Frame]
    targets: Sequence[Frame]
    dynamic: bool

    def __len__(self) -> int:
        return len(self.targets)

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        target, sampling = self.targets[item], self.loader.maker.sampling
        middle = sum(frame.time < target.time for frame in self.frames)
        start = max(0, min(middle - sampling.window // 2, len(self.frames) - sampling.window))
        window = spread(self.frames[start : start + sampling.window], sampling.inputs)
        inputs = [window[index] for index in np.sort(np.resize(np.arange(len(window)), sampling.inputs))]
        return self.loader.sample([*inputs, target], rng, dynamic=self.dynamic)


@dataclass
class ManyCaptures:
    """A random window of each capture. One that cannot be read is named once, and another is drawn in its place."""

    loader: FrameLoader
    sources: Sequence[CaptureSource]
    _captures: OrderedDict[CaptureSource, Capture] = field(default_factory=OrderedDict)
    _reported: set[tuple[CaptureSource, str]] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.sources)

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        for _ in range(_ATTEMPTS):
            source = self.sources[item]
            try:
                capture = self._capture(source)
                frames = [frame for frame in capture.frames if frame.split != "test"]
                if len(frames) < 2:
                    raise InputError(f"{source.path} has fewer than 2 frames to train on.")
                views = random_views(frames, self.loader.maker.sampling, rng)
                return self.loader.sample(views, rng, dynamic=capture.dynamic)
            except InputError as error:
                self._report(source, f"Skipped this capture. {error}")
                item, last_error = int(rng.integers(len(self.sources))), error
        raise InputError(f"Hardly any of the captures can be read. The last one tried: {last_error}")

    def _capture(self, source: CaptureSource) -> Capture:
        capture = self._captures.pop(source, None) or source.load()
        self._captures[source] = capture
        if len(self._captures) > _CACHED_CAPTURES:
            self._captures.popitem(last=False)
        for warning in capture.warnings:
            self._report(source, warning)
        return capture

    def _report(self, source: CaptureSource, message: str) -> None:
        if (source, message) not in self._reported:
            self._reported.add((source, message))
            logger.warning("%s: %s", source.path, message)


def random_views(frames: Sequence[Frame], sampling: ViewSampling, rng: np.random.Generator) -> list[Frame]:
    """Inputs in order of time, then targets, from one window. A short capture repeats views, but never across sides."""
    length = min(sampling.window, len(frames))
    shuffled = rng.integers(len(frames) - length + 1) + rng.permutation(length)
    targets = max(1, min(sampling.targets, length * sampling.targets // (sampling.inputs + sampling.targets)))
    inputs = np.sort(np.resize(shuffled[targets:], sampling.inputs))
    return [frames[index] for index in (*inputs, *np.resize(shuffled[:targets], sampling.targets))]


def _key(frame: Frame) -> tuple[object, ...]:
    """Outlives the frame, without holding on to any bytes that it carries."""
    return frame.stored.path, frame.name, frame.intrinsics_px, frame.distortion
