"""Tracking a whole video, which cuts and lost stretches divide into parts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vision.sfm.footage import Shot, sharpness
from vision.sfm.video.tracker import Tracker
from vision.sfm.video.tracks import Sightings

_MAX_GAP_S = 0.5  # A part goes on after blurred or covered frames, if they last no longer.
_PATIENCE = 10  # After so many lost frames in a row,
_FRAMES_PER_TRY = 10  # only a pair of frames in so many is tried.
_JUMP_SURVIVAL = 0.65  # A video is jumpy if so few tracks outlast a typical frame,
_JUMP_LENGTH = 0.025  # and they move by so much of the image's long side.
_FROZEN_SURVIVAL = 0.95
_FROZEN_PX = 4  # Compression makes a few tracks wander.
_DARK_LEVEL = 30  # Of 255


class TrackedFrame(NamedTuple):
    """A frame's place in the video, and its features."""

    number: int
    time_s: float
    sharpness: float
    sightings: Sightings


@dataclass
class Part:
    """Frames that follow from each other."""

    size_hw: tuple[int, int]
    frames: list[TrackedFrame] = field(default_factory=list)

    @property
    def duration_s(self) -> float:
        return self.frames[-1].time_s - self.frames[0].time_s

    @property
    def is_frozen(self) -> bool:
        """Whether it shows one unchanging picture, as a title does."""
        shifts_px = _shifts_px(self.frames[0], self.frames[-1])
        return len(shifts_px) > _FROZEN_SURVIVAL * len(self.frames[0].sightings.ids) and shifts_px.max() < _FROZEN_PX


@dataclass
class TrackedVideo:
    """The parts of a video, and what is needed to say why they are short."""

    parts: list[Part] = field(default_factory=list)
    frame_count: int = 0
    duration_s: float = 0
    textured: list[bool] = field(default_factory=list)  # For each frame that was tried
    levels: list[float] = field(default_factory=list)  # The mean brightness of each frame in which the tracks were lost
    jumps: list[bool] = field(default_factory=list)  # For each textured frame

    @property
    def is_plain(self) -> bool:
        """Whether most frames have too few corners to track."""
        return bool(np.mean(self.textured) < 0.5)

    @property
    def is_dark(self) -> bool:
        """Whether it is too dark to track. Its noise then passes for corners."""
        return bool(np.median(self.levels) < _DARK_LEVEL)

    @property
    def is_jumpy(self) -> bool:
        """Whether its frames are as far apart as photographs."""
        return not self.is_plain and bool(np.mean(self.jumps) > 0.5)


class _Follower:
    """A tracker, and the part that it has followed."""

    def __init__(self, shot: Shot) -> None:
        self.part = Part((shot.pixels.shape[0], shot.pixels.shape[1]))
        self._tracker = Tracker()

    def follow(self, shot: Shot) -> bool:
        sightings = self._tracker.advance(shot.pixels)
        if sightings is not None:
            self.part.frames.append(TrackedFrame(shot.number, shot.time, sharpness(shot.pixels), sightings))
        return sightings is not None

    def has_jumped(self) -> bool:
        earlier, later = self.part.frames[-2:]
        shifts_px = _shifts_px(earlier, later)
        is_far = bool(np.median(shifts_px) > _JUMP_LENGTH * max(self.part.size_hw))
        return is_far and len(shifts_px) < _JUMP_SURVIVAL * len(earlier.sightings.ids)


def track_video(shots: Iterable[Shot]) -> TrackedVideo:
    """Track every frame. When the features are lost, a new part begins, but the old one may yet go on in its place."""
    video = TrackedVideo()
    followers: list[_Follower] = []  # The oldest comes first.
    lost_frames = 0
    for shot in shots:
        video.frame_count += 1
        video.duration_s = shot.time
        lost_frames += 1
        if lost_frames > _PATIENCE and lost_frames % _FRAMES_PER_TRY > 1:
            continue
        while len(followers) > 1 and shot.time - followers[0].part.frames[-1].time_s > _MAX_GAP_S:
            followers.pop(0)
        successor = next((follower for follower in followers if follower.follow(shot)), None)
        if successor:
            del followers[followers.index(successor) + 1 :]
            video.textured.append(True)
            video.jumps.append(successor.has_jumped())
            lost_frames = 0
            continue
        video.levels.append(float(shot.pixels.mean()))
        newcomer = _Follower(shot)
        video.textured.append(newcomer.follow(shot))
        if video.textured[-1]:
            video.jumps.append(True)
            followers = [*followers[:1], newcomer]
            video.parts.append(newcomer.part)
    return video


def _shifts_px(earlier: TrackedFrame, later: TrackedFrame) -> NDArray[np.float32]:
    """Return how far each feature that both frames have has moved."""
    first, second = earlier.sightings, later.sightings
    _, before, after = np.intersect1d(first.ids, second.ids, assume_unique=True, return_indices=True)
    return np.asarray(np.linalg.norm(second.points_px[after] - first.points_px[before], axis=1))
