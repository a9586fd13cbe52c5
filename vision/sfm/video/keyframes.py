"""Choosing which frames of a video get a camera."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from vision.sfm.video.parts import Part, TrackedFrame

USUAL_COUNT = 100
_MIN_RATE = 5  # In keyframes a second, which a long video needs more than the usual count for
_MIN_SHARED = 0.6


def choose_keyframes(part: Part) -> list[TrackedFrame]:
    """Return the ends of a part, the sharpest frame of each short segment, and more where the view changes fast."""
    frames = part.frames
    length = math.ceil(len(frames) / max(USUAL_COUNT, _MIN_RATE * part.duration_s))
    inner = range(1, len(frames) - 1)
    segments = (inner[start : start + length] for start in range(0, len(inner), length))
    sharpest = [max(segment, key=lambda index: frames[index].sharpness) for segment in segments]
    chosen = [0]
    for earlier, later in pairwise([0, *sharpest, len(frames) - 1]):
        chosen += _bridge(frames, earlier, later)
    return [frames[index] for index in chosen]


def _bridge(frames: Sequence[TrackedFrame], earlier: int, later: int) -> Iterator[int]:
    """Yield the frames up to `later` that are needed for neighbours to share most of their features."""
    shared = np.isin(frames[earlier].sightings.ids, frames[later].sightings.ids, assume_unique=True).mean()
    if later - earlier > 1 and shared < _MIN_SHARED:
        middle = (earlier + later) // 2
        yield from _bridge(frames, earlier, middle)
        yield from _bridge(frames, middle, later)
    else:
        yield later
