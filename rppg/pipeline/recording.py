"""Reducing a stream of crops to a few numbers a frame, so that a long video needs little memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rppg.faces.canonical.crops import BACKDROP_CELLS, Crop
from rppg.faces.canonical.lambertian import lambertian_weights
from rppg.faces.canonical.template import FPS, SIDE, Patch
from rppg.model.chunks import ChunkedBvp, NetworkThread
from rppg.signal.segment import MIN_FRAMES, Segment, patch_reliability

_FIELDS = [("anchors", "f4", (4, 2)), ("yaw", "f4"), ("backdrop", "f4", (BACKDROP_CELLS, 3)), ("flags", "f4", 2)]
_YAWS_DEG = np.linspace(-90, 90, 37)  # The patches' Lambertian weights are tabulated at these.


@dataclass
class _OpenSegment:
    bvp: ChunkedBvp | None
    rows: bytearray = field(default_factory=bytearray)  # a packed record for each frame
    count: int = 0
    end_s: float = 0

    @property
    def start_s(self) -> float:
        return (round(self.end_s * FPS) - self.count + 1) / FPS


class Recording:
    """Collects crops into segments, and passes them on to the network if there is one."""

    def __init__(self, patches: Sequence[Patch], network: NetworkThread | None) -> None:
        masks = np.zeros((len(patches), SIDE, SIDE), np.float32)
        for mask, patch in zip(masks, patches, strict=True):
            mask[patch.top : patch.bottom, patch.left : patch.right] = 1
        self._patch_means = masks.reshape(len(patches), -1) / masks.sum(axis=(1, 2))[:, None]
        self._lambertian = self._patch_means @ lambertian_weights(_YAWS_DEG).reshape(len(_YAWS_DEG), -1).T
        self._row = np.dtype([("patches", "f4", (len(patches), 3)), *_FIELDS])
        self._network = network
        self.parts: list[_OpenSegment] = []

    def add(self, crop: Crop) -> None:
        """Append a crop to the last segment, or start a new one after a gap."""
        last = self.parts[-1] if self.parts else None
        if last is None or crop.time_s - last.end_s > 1.5 / FPS:
            if last and last.count < MIN_FRAMES:
                last.bvp = None
            elif last and last.bvp:
                last.bvp.finish()
            last = _OpenSegment(ChunkedBvp(self._network) if self._network else None)
            self.parts.append(last)
        patches = self._patch_means @ crop.face.reshape(-1, 3)
        row = patches, crop.anchors, crop.yaw_deg, crop.backdrop, (crop.keyframe, crop.seen)
        last.rows += np.array(row, self._row).tobytes()
        last.count += 1
        last.end_s = crop.time_s
        if last.bvp:
            last.bvp.add(crop)

    def forget_before(self, time_s: float) -> None:
        """Drop what is older than that time, so that a live stream needs no growing memory."""
        self.parts = [part for part in self.parts if part.end_s > time_s]
        for part in self.parts:
            part.count = min(part.count, 1 + round((part.end_s - time_s) * FPS))
            del part.rows[: -part.count * self._row.itemsize]
            if part.bvp:
                part.bvp.keep_last(part.count)

    def segments(self, min_frames: int = MIN_FRAMES) -> list[Segment]:
        """Return the segments that are long enough to measure."""
        return [self._segment(part) for part in self.parts if part.count >= min_frames]

    def _segment(self, part: _OpenSegment) -> Segment:
        rows = np.frombuffer(part.rows, self._row)
        patches, anchors, yaws_deg = (rows[name].astype(float) for name in ("patches", "anchors", "yaw"))
        lambertian = np.stack([np.interp(yaws_deg, _YAWS_DEG, table) for table in self._lambertian], axis=1)
        weights = np.nan_to_num(lambertian, nan=1) * patch_reliability(patches)
        backdrop = rows["backdrop"][:, np.isfinite(rows["backdrop"]).all(axis=(0, 2))]
        bvp, confidence = part.bvp.last(part.count) if part.bvp else (None, None)
        keyframes, seen = rows["flags"].T > 0
        return Segment(part.start_s, patches, weights, anchors, yaws_deg, backdrop, keyframes, seen, bvp, confidence)
