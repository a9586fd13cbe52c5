"""From crops at whatever times they were filmed to crops at exactly `FPS` a second."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from rppg.faces.canonical.crops import Crop
from rppg.faces.canonical.template import FPS

MAX_BRIDGED_S = 1.5  # Longer gaps are not interpolated. A hand passes within this time.
MIN_GAP_S = 0.5  # A longer time between two frames is a gap, bridged or not.
_STEP_S = 1 / FPS
_ROUNDING_S = 1e-3  # Containers round their timestamps this much.
_BLENDED = ("face", "anchors", "yaw_deg", "backdrop", "framed", "box", "landmarks", "rotation")


class Resampler:
    """Gives crops at multiples of 1 / FPS. Short gaps are interpolated, and longer ones stay gaps."""

    def __init__(self) -> None:
        self._recent: deque[Crop] = deque()
        self._tick = 0

    def push(self, crop: Crop) -> list[Crop]:
        """Take the next crop, and return those that are now known."""
        ready = []
        if self._recent and crop.time_s - self._recent[-1].time_s > MAX_BRIDGED_S:
            ready = self.flush()
        if not self._recent:
            self._tick = math.ceil((crop.time_s - _ROUNDING_S) * FPS)
        self._recent.append(crop)
        return ready + self._advance(crop.time_s - _STEP_S)

    def flush(self) -> list[Crop]:
        """Return the last crops of a stretch that has ended."""
        ready = self._advance(self._recent[-1].time_s) if self._recent else []
        self._recent.clear()
        return ready

    def _advance(self, until_s: float) -> list[Crop]:
        ready = []
        while self._tick * _STEP_S <= until_s + _ROUNDING_S:
            while len(self._recent) > 1 and self._recent[1].time_s <= (self._tick - 1) * _STEP_S:
                self._recent.popleft()
            ready.append(_interpolate(self._recent, self._tick * _STEP_S))
            self._tick += 1
        return ready


def resample(crops: Iterable[Crop]) -> Iterator[Crop]:
    """Yield the resampled crops of a whole video."""
    resampler = Resampler()
    for crop in crops:
        yield from resampler.push(crop)
    yield from resampler.flush()


def _interpolate(crops: Sequence[Crop], time_s: float) -> Crop:
    offsets_s = np.array([crop.time_s for crop in crops]) - time_s
    keyframe = any(crop.keyframe and -_STEP_S / 2 <= crop.time_s - time_s < _STEP_S / 2 for crop in crops)
    weights = np.maximum(0, 1 - np.abs(offsets_s) * FPS)
    if (weights > 0.1).sum() <= 2:  # Otherwise the video is faster, and averaging all its frames lowers the noise.
        position = np.interp(0, offsets_s, np.arange(len(crops)))
        weights = np.maximum(0, 1 - np.abs(position - np.arange(len(crops))))
    nearest = int(weights.argmax())
    if abs(offsets_s[nearest]) <= _ROUNDING_S and weights[nearest] > 0.9 * weights.sum():
        return crops[nearest]._replace(time_s=time_s, keyframe=keyframe)
    terms = [(weight, crop) for weight, crop in zip((weights / weights.sum()).tolist(), crops, strict=True) if weight]
    blended = {
        name: reduce(add, (weight * getattr(crop, name) for weight, crop in terms))
        for name in _BLENDED
        if getattr(crops[0], name) is not None
    }
    seen = terms[-1][1].time_s - terms[0][1].time_s <= MIN_GAP_S
    return crops[nearest]._replace(time_s=time_s, keyframe=keyframe, seen=seen, **blended)
