"""Samples of real captures, decoded on demand."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Bool
from torch import Tensor

from fsm.scene.coordinates import Coordinates, view_distances
from fsm.scene.depth_range import find_sweep_ranges
from fsm.scene.frame_store import Visible
from fsm.training.samples import RawSample, RawViews, Sample, SampleMaker, ViewSampling, cropped_intrinsics
from vision.core.errors import InputError
from vision.data.captures.loading import fitted_images, fitted_intrinsics, fitted_visibility
from vision.data.captures.record import Capture, CaptureSource, Frame, stack_poses, stack_times
from vision.data.splits import evenly_spaced
from vision.io.images import Pixels
from vision.io.pixels import from_pixels

logger = logging.getLogger(__name__)
_CACHED_BYTES = 256 * 2**20
_CACHED_CAPTURES = 32
_MAX_ATTEMPTS = 200


@dataclass
class FrameLoader:
    """Turns frames into samples, and caches the most recently used images up to a fixed size."""

    maker: SampleMaker
    _images: OrderedDict[tuple[object, ...], tuple[Pixels, Visible]] = field(default_factory=OrderedDict)
    _ranges: dict[Frame, Tensor] = field(default_factory=dict)

    def find_sweep_ranges(self, frames: Sequence[Frame]) -> None:
        """Find the sweep ranges of `frames` once, and not again for every sample."""
        if self.maker.uses_source_views:
            self._ranges = dict(zip(frames, self._sweep_ranges(frames), strict=True))

    def sample(self, frames: Sequence[Frame], rng: np.random.Generator, *, dynamic: bool) -> Sample:
        """Load a sample. `frames` are its inputs, then its targets."""
        input_frames = frames[: self.maker.sampling.inputs]
        inputs, inputs_visible = self._views(input_frames)
        (images, poses, intrinsics_px, times), visible = self._views(frames[self.maker.sampling.inputs :])
        corners = self.maker.crop_corners(rng, len(times))
        targets = RawViews(self._crops(images, corners), poses, cropped_intrinsics(intrinsics_px, corners), times)
        sweep_ranges = self._sweep_ranges(input_frames) if self.maker.uses_source_views else None
        raw = RawSample(inputs, targets, dynamic, sweep_ranges)
        raw = raw._replace(hidden=1 - inputs_visible[:, 0].float(), targets_visible=self._crops(visible, corners))
        return self.maker.normalize(raw, rng)

    def _crops(self, images: Tensor, corners: list[list[int]]) -> Tensor:
        height, width = self.maker.target_hw
        rows = zip(images, corners, strict=True)
        return torch.stack([image[:, y : y + height, x : x + width] for image, (x, y) in rows])

    def _views(self, frames: Sequence[Frame]) -> tuple[RawViews, Bool[Tensor, "view 1 height width"]]:
        """Return the views, and which of their pixels may be used."""
        size_hw = self.maker.size_hw
        pixels, masks = zip(*self._load(frames), strict=True)
        visible = np.stack([np.ones(size_hw, bool) if mask is None else mask for mask in masks])
        intrinsics_px = fitted_intrinsics(frames, size_hw)
        views = RawViews(from_pixels(pixels), stack_poses(frames), intrinsics_px, stack_times(frames))
        return views, torch.from_numpy(visible[:, None])

    def _sweep_ranges(self, frames: Sequence[Frame]) -> Tensor:
        if self._ranges:
            return torch.stack([self._ranges[frame] for frame in frames])
        cameras = stack_poses(frames), fitted_intrinsics(frames, self.maker.size_hw), self.maker.size_hw
        return find_sweep_ranges(lambda view: self._load([frames[view]])[0][0], *cameras)

    def _load(self, frames: Sequence[Frame]) -> list[tuple[Pixels, Visible]]:
        size_hw = self.maker.size_hw
        uncached = {frame for frame in frames if _cache_key(frame) not in self._images}
        missing = sorted(uncached, key=lambda frame: frame.time)
        loaded = zip(fitted_images(missing, size_hw), fitted_visibility(missing, size_hw), strict=True)
        self._images.update(zip(map(_cache_key, missing), loaded, strict=True))
        images = [self._images[_cache_key(frame)] for frame in frames]
        for frame in frames:
            self._images.move_to_end(_cache_key(frame))
        while len(self._images) * 3 * size_hw[0] * size_hw[1] > _CACHED_BYTES:
            self._images.popitem(last=False)
        return images


@dataclass(frozen=True)
class OneCapture:
    """Random groups of one capture's training frames."""

    loader: FrameLoader
    frames: Sequence[Frame]
    dynamic: bool

    def __len__(self) -> int:
        return 1

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        views = random_group(self.frames, self.loader.maker, rng, dynamic=self.dynamic)
        return self.loader.sample(views, rng, dynamic=self.dynamic)


@dataclass(frozen=True)
class HeldOutViews:
    """Each held-out frame as the one target, with training frames around it as the inputs."""

    loader: FrameLoader
    frames: Sequence[Frame]
    targets: Sequence[Frame]
    dynamic: bool

    def __len__(self) -> int:
        return len(self.targets)

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        target = self.targets[item]
        sampling = self.loader.maker.sampling
        if self.loader.maker.uses_source_views:
            window = nearest_frames(target, self.frames, sampling.inputs, dynamic=self.dynamic)
        else:
            middle = sum(frame.time < target.time for frame in self.frames)
            start = max(0, min(middle - sampling.window // 2, len(self.frames) - sampling.window))
            window = evenly_spaced(self.frames[start : start + sampling.window], sampling.inputs)
        inputs = [window[index] for index in np.sort(np.resize(np.arange(len(window)), sampling.inputs))]
        return self.loader.sample([*inputs, target], rng, dynamic=self.dynamic)


@dataclass
class ManyCaptures:
    """A random window of each capture. One that cannot be read is named once, and another is taken in its place."""

    loader: FrameLoader
    sources: Sequence[CaptureSource]
    _captures: OrderedDict[CaptureSource, Capture] = field(default_factory=OrderedDict)
    _reported: set[tuple[CaptureSource, str]] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.sources)

    def draw(self, item: int, rng: np.random.Generator) -> Sample:
        for _ in range(_MAX_ATTEMPTS):
            source = self.sources[item]
            try:
                capture = self._capture(source)
                frames = [frame for frame in capture.frames if frame.split != "test"]
                if len(frames) < 2:
                    raise InputError(f"{source.path} has fewer than 2 frames to train on.")
                views = random_group(frames, self.loader.maker, rng, dynamic=capture.dynamic)
                return self.loader.sample(views, rng, dynamic=capture.dynamic)
            except InputError as error:
                self._report(source, f"Skipped this capture. {error}")
                last_error = error
                item = int(rng.integers(len(self.sources)))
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


def random_group(frames: Sequence[Frame], maker: SampleMaker, rng: np.random.Generator, dynamic: bool) -> list[Frame]:
    """Choose the frames of one sample. Source views lie close to their target in use, so they do in training too."""
    if maker.uses_source_views:
        count = min(maker.sampling.window, maker.sampling.inputs + maker.sampling.targets)
        frames = nearest_frames(frames[int(rng.integers(len(frames)))], frames, count, dynamic=dynamic)
    return random_views(frames, maker.sampling, rng)


def nearest_frames(centre: Frame, frames: Sequence[Frame], count: int, *, dynamic: bool) -> list[Frame]:
    """Return the `count` frames nearest to `centre`, in order of time."""
    poses = stack_poses([centre, *frames])
    times = stack_times([centre, *frames])
    cameras = Coordinates.fit(poses[1:], times[1:]).normalize(poses, torch.zeros(len(poses), 4), times)
    distances = view_distances(cameras.at(0), cameras.at(slice(1, None)), dynamic=dynamic)
    return [frames[index] for index in sorted(distances.argsort(stable=True)[:count].tolist())]


def random_views(frames: Sequence[Frame], sampling: ViewSampling, rng: np.random.Generator) -> list[Frame]:
    """Choose inputs in order of time, then targets, from one window. Views may repeat, but no target is an input."""
    length = min(sampling.window, len(frames))
    shuffled = rng.integers(len(frames) - length + 1) + rng.permutation(length)
    targets = max(1, min(sampling.targets, length * sampling.targets // (sampling.inputs + sampling.targets)))
    inputs = np.sort(np.resize(shuffled[targets:], sampling.inputs))
    return [frames[index] for index in (*inputs, *np.resize(shuffled[:targets], sampling.targets))]


def _cache_key(frame: Frame) -> tuple[object, ...]:
    """Identify a frame, without holding on to any bytes that it carries."""
    return frame.stored.path, frame.name, frame.intrinsics_px, frame.distortion, frame.ignore_mask
