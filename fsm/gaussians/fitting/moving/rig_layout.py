"""Recognising a rig: several fixed cameras that record at the same times."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch

from fsm.gaussians.model import View
from vision.data.splits import evenly_spaced

MIN_CAMERAS = 4
_SAME_POSE = 1e-3  # In radians, and as a fraction of the rig's extent.


class Rig(NamedTuple):
    """The views of a rig. `views[knot][camera]` is the index of the view that a camera took at `times[knot]`."""

    times: list[float]
    views: list[dict[int, int]]

    @property
    def canonical(self) -> int:
        """The knot with the most cameras, and of those the one nearest the middle."""
        return max(range(len(self.times)), key=lambda knot: (len(self.views[knot]), -abs(knot - len(self.times) // 2)))


def find_rig(views: Sequence[View], max_times: int) -> Rig | None:
    """Return at most `max_times` of a rig's times, evenly spaced, or None unless most views come from a rig.

    If each of those times lacks a camera that another has, a time with all the cameras is added.
    """
    poses = torch.stack([view.world_from_camera[:3] for view in views])
    centres = poses[..., 3] - poses[0, :, 3]
    features = torch.cat([poses[..., :3].flatten(1), centres / centres.abs().max().clamp(min=1e-12)], dim=1)
    by_time: dict[float, dict[int, int]] = defaultdict(dict)
    for index, view in enumerate(views):
        first_alike = int(((features - features[index]).abs().amax(dim=1) < _SAME_POSE).byte().argmax())
        by_time[view.time][first_alike] = index
    cameras = max(by_time.values(), key=len).keys()
    shared = {time: {camera: by_time[time][camera] for camera in cameras & by_time[time].keys()} for time in by_time}
    times = sorted(time for time in shared if len(shared[time]) >= MIN_CAMERAS)
    if len(times) < 2 or 2 * sum(len(shared[time]) for time in times) < len(views):
        return None
    kept = evenly_spaced(times, max(2, max_times))
    kept_cameras = {camera for time in kept for camera in shared[time]}
    if all(shared[time].keys() != kept_cameras for time in kept):  # The fit finds every camera at the canonical time.
        kept = sorted([*kept, max(times, key=lambda time: len(shared[time]))])
    return Rig(kept, [shared[time] for time in kept])
