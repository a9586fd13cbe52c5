"""A tracked stretch of video, which is what training and evaluation read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rppg.faces.canonical.template import FPS
from vision.geometry.quads import Floats

WINDOW_SIDE = 112  # of the square around the face, which is wide enough for every warp


@dataclass(frozen=True)
class TrackedClip:
    """Frames cut to the face, with its track. Each array has `FPS` rows a second, and points are in source pixels."""

    start_s: float
    frames: NDArray[np.uint8]  # (time, side, side, 3): windows that follow the face, or the crops of a `FixedBox`
    windows: Floats  # each frame's left and top in the source, and how many source pixels one spans along x and y
    landmarks: Floats  # (time, landmark, 2): those of `TRACKED_INDICES`
    boxes: Floats  # (time, 4, 2): the points that give the box crop in the anchors' place
    yaws_deg: Floats
    rotations: Floats  # (time, 3, 3): of the head, with x right, y up and z towards the camera
    valid: NDArray[np.bool_]  # False where no face was seen, and the track is filled in
    backdrop: NDArray[np.float32] | None = None  # (time, cell, 3): the background's colours
    keyframes: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def anchors(self) -> Floats:
        """The outer corners of the eyes and mouth, of shape (time, 4, 2)."""
        return self.landmarks[:, :4]

    def in_window(self, points: Floats) -> Floats:
        """Convert points from the source's pixels to those of `frames`."""
        return (points - self.windows[:, None, :2]) / self.windows[:, None, 2:]

    def part(self, start: int, count: int) -> Self:
        """Return `count` frames from `start` on."""
        cut = {name: rows[start : start + count] for name, rows in vars(self).items() if isinstance(rows, np.ndarray)}
        return replace(self, start_s=self.start_s + start / FPS, **cut)


class Example(NamedTuple):
    """A stretch of one video without gaps, with its labels. Its frames are read when they are needed."""

    name: str
    subject: str
    length: int
    read: Callable[[int, int], TrackedClip]  # takes the first frame and a count
    pulse: Floats | None  # the contact PPG at each frame; NaN where it is missing or marked as bad
    skin_tone: int | None = None
    fingerprint: str = ""  # of the video's content
