"""Cameras that a solver put far from all the others. One such camera would set the scale of the whole scene."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from vision.data.captures.record import Frame, stack_poses
from vision.geometry.poses import is_stationary
from vision.geometry.trajectories import subject_point

_GAP_RATIO = 3  # Strays lie at least this many times as far out as the last of the other cameras,
_STRAY_RATIO = 8  # and this many times as far as the scene of those reaches,
_AVERTED_RATIO = 2  # or this many if they do not even see what those converge on.
_FIXED_CAMERA_ALLOWANCE = 10  # A camera that took several frames from one place was put there, as in a rig.
_MIN_KEPT = 3
_MIN_KEPT_SHARE = 2 / 3
_GROUP_SIZES = (4, 8)  # So many far cameras together are a second site, in a small capture and in a large one.
_GROUP_LINK = 0.8  # Two are together if they are apart by this fraction of their distance from the rest.
_MAX_COMPARED = 2000


def find_strays(frames: Sequence[Frame]) -> list[Frame]:
    """Return the few frames whose cameras lie beyond a wide gap around all the others."""
    centres = np.stack([frame.world_from_camera[:3, 3] for frame in frames])
    offsets = centres - np.median(centres, axis=0)
    radii = np.hypot.reduce(offsets, axis=1)
    order = radii.argsort(kind="stable")
    gaps = 1 + np.flatnonzero(radii[order[1:]] / _GAP_RATIO > radii[order[:-1]])
    min_kept = max(_MIN_KEPT, _MIN_KEPT_SHARE * len(frames))
    for count in gaps[gaps >= min_kept]:  # The innermost gap comes first, or one stray could shield a farther one.
        near, far = order[:count], np.sort(order[count:])
        if is_stationary(torch.from_numpy(centres[near])) or _has_group(offsets[far], len(frames)):
            continue
        far_frames = [frames[index] for index in far]
        limits = _plausible_radii(far_frames, [frames[index] for index in near], radii[near[-1]])
        if (radii[far] > limits).all():  # Otherwise the scene reaches as far as the camera that stays.
            return far_frames
    return []


def _plausible_radii(far: Sequence[Frame], near: Sequence[Frame], near_radius: float) -> list[float]:
    """Return how far from the middle of the `near` cameras each of the `far` ones may stand."""
    poses = stack_poses(near)
    subject = subject_point(poses)
    if subject is None:
        reach = 2 * near_radius
    else:
        reach = max(near_radius, float((poses[:, :3, 3] - subject).norm(dim=1).median()))
    typical_zoom = float(np.median([_zoom(frame) for frame in near]))
    places = [frame.world_from_camera[:3, 3].tobytes() for frame in far]
    frames_at = Counter(places)
    radii = []
    for frame, place in zip(far, places, strict=True):
        if subject is None or _faces(frame, subject.numpy()):
            ratio = _STRAY_RATIO * max(1, _zoom(frame) / typical_zoom)
        else:
            ratio = _AVERTED_RATIO
        if frames_at[place] > 1:
            ratio = max(ratio, _STRAY_RATIO * _FIXED_CAMERA_ALLOWANCE)
        radii.append(ratio * reach)
    return radii


def _zoom(frame: Frame) -> float:
    return frame.intrinsics_px[0] / max(frame.size_hw)


def _faces(frame: Frame, point: NDArray[np.float64]) -> bool:
    """Tell whether `point` lies in the cone through the corners of a frame."""
    x, y, depth = (point - frame.world_from_camera[:3, 3]) @ frame.world_from_camera[:3, :3]
    return bool(math.hypot(x, y) < depth * (math.hypot(*frame.size_hw) / 2 / frame.intrinsics_px[0]))


def _has_group(offsets: NDArray[np.float64], frame_count: int) -> bool:
    """Tell whether enough of the far cameras lie together to be a second site."""
    from scipy.sparse.csgraph import connected_components  # Imported late: few captures get here.

    places = np.unique(offsets, axis=0)
    if len(places) > _MAX_COMPARED:
        return True
    radii = np.hypot.reduce(places, axis=1)
    linked = np.hypot.reduce(places[:, None] - places, axis=2) < _GROUP_LINK * np.maximum.outer(radii, radii)
    _, groups = connected_components(linked, directed=False)
    return bool(np.bincount(groups).max() >= np.clip(frame_count // 10, *_GROUP_SIZES))
