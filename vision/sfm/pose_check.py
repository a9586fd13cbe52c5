"""The pose check: do a capture's poses explain its images, and if not, would another convention?

Good poses range from 0.1 to over 2 pixels of epipolar error, and wrong ones from under 1 to over 100, so no
threshold separates them. The poses as given are compared with the same poses after undoing each usual mistake.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
import torch

from vision.data.captures import transforms
from vision.data.captures.loading import decode_frames
from vision.data.captures.record import Capture, Frame, stack_poses
from vision.data.splits import group_by_camera, moments
from vision.geometry.epipolar import Matches, epipolar_errors_px, rotation_errors_px, triangulate
from vision.geometry.poses import Poses, flip_axes, is_stationary, pose_from
from vision.sfm.matching import DETAILED_LONG_SIDE, detect_features, verified_matches

_MatchedPair = tuple[tuple[Frame, Frame], Matches]
_PAIRS = 10
_QUICK_PAIRS = 5
_QUICK_LONG_SIDE = 256
_CLEAR_GAIN = 2  # One convention fits clearly better than another if its error is this many times smaller.
_MIN_PARALLAX_RAD = math.radians(0.5)
_NOISE_FLOOR = 3e-4  # As a fraction of the image diagonal. Smaller errors are all equally good,
_MAX_ERROR = 0.008  # and larger ones than this are all bad.

_FLIPPED = "the camera axes look flipped between OpenGL (y up, z back) and OpenCV (y down, z forward)"
_INVERTED = "the matrices look inverted: camera-to-world and world-to-camera are swapped"
_INVERT = f"{_INVERTED}. Invert each matrix"
_INVERT_AND_FLIP = f"{_INVERTED}, and {_FLIPPED}. Invert each matrix, then flip y and z"
_TRANSPOSE = "the rotations look inverted, though the positions are right. Transpose each rotation"
_CORRECTIONS: dict[str, Callable[[Poses], Poses]] = (
    {  # By their advice, with the commonest mistake first
        f"{_FLIPPED}. Negate the second and third columns of each camera-to-world matrix": flip_axes,
        _INVERT: torch.linalg.inv,
        _INVERT_AND_FLIP: lambda poses: flip_axes(poses.inverse()),
        _TRANSPOSE: lambda poses: pose_from(poses[:, :3, :3].mT, poses[:, :3, 3]),
    }
    | {
        f"the camera axes look flipped. Negate the camera's {' and '.join(axes)}": partial(flip_axes, axes=axes)
        for axes in ("xy", "xz", "x", "y", "z", "xyz")
    }
)


class PoseCheck(NamedTuple):
    """The result of the check. Its first two fields are None if the images share too little to tell."""

    consistent: bool | None
    epipolar_error_px: float | None  # The median over pairs of frames of the median over their matches
    warnings: tuple[str, ...] = ()


class _Score(NamedTuple):
    error_px: float
    in_front: float  # The fraction of matches in front of both cameras, among those with the parallax to tell


def check_poses(capture: Capture, *, quick: bool = False) -> PoseCheck:
    """Check a capture's poses against feature matches between some of its images, in pixels as they are stored.

    With `quick`, a few small images are tried first, and poses that clearly fit those pass with a coarser error.
    Warnings always come from the detailed check.
    """
    frames = _telling_frames(capture.frames)
    if quick and max(max(frame.size_hw) for frame in frames) > _QUICK_LONG_SIDE:
        error_px = _error_if_clearly_right(_match_neighbours(frames, _QUICK_PAIRS, _QUICK_LONG_SIDE))
        if error_px is not None:
            return PoseCheck(True, error_px)
    return _judge(_match_neighbours(frames, _PAIRS, DETAILED_LONG_SIDE), capture.format)


def _error_if_clearly_right(pairs: Sequence[_MatchedPair]) -> float | None:
    """Return the poses' error if they fit well and no other convention comes near, and otherwise None."""
    if len(pairs) < _QUICK_PAIRS - 1:
        return None
    given = _score(pairs, lambda poses: poses)
    if given.in_front < 0.75 or _CLEAR_GAIN * given.error_px > _MAX_ERROR * _diagonal_px(pairs):
        return None
    others = (_score(pairs, correct) for correct in _CORRECTIONS.values())
    has_rival = any(other.in_front >= 0.25 and other.error_px < _CLEAR_GAIN * given.error_px for other in others)
    return None if has_rival else given.error_px


def _judge(pairs: Sequence[_MatchedPair], capture_format: str) -> PoseCheck:
    if not pairs:
        return PoseCheck(None, None, ("The poses were not checked: no two frames share enough texture.",))
    given = _score(pairs, lambda poses: poses)
    diagonal = _diagonal_px(pairs)
    floor_px = _NOISE_FLOOR * diagonal
    max_px = _MAX_ERROR * diagonal
    behind = given.in_front < 0.25
    scores = {advice: _score(pairs, correct) for advice, correct in _CORRECTIONS.items()}
    errors = {advice: error for advice, (error, in_front) in scores.items() if in_front >= 0.5 and error < max_px}
    if errors:
        # Simple motions fit several conventions equally. Among those, name the commonest mistake.
        tie_px = 1.2 * (min(errors.values()) + floor_px)
        advice, corrected_px = next((advice, error) for advice, error in errors.items() if error + floor_px <= tie_px)
        if capture_format == transforms.FORMAT:  # Its reader has flipped the axes already, which swaps two remedies.
            advice = {_INVERT: _INVERT_AND_FLIP, _INVERT_AND_FLIP: _INVERT}.get(advice, advice)
        gain = (given.error_px + floor_px) / (corrected_px + floor_px)
        if gain > _CLEAR_GAIN or (behind and gain > 0.67):
            symptom = f"epipolar error {given.error_px:.2f} px"
            if gain <= _CLEAR_GAIN:
                symptom = "the scene is behind the cameras"
            warning = f"The poses do not fit the images ({symptom}): {advice}, which gives {corrected_px:.2f} px."
            return PoseCheck(False, given.error_px, (warning,))
    if given.error_px > max_px or behind:
        warning = (
            f"The poses do not fit the images (epipolar error {given.error_px:.1f} px), and no other convention "
            "does. Check that each pose belongs to its image, and that the focal length is right."
        )
        return PoseCheck(False, given.error_px, (warning,))
    return PoseCheck(True, given.error_px)


def _diagonal_px(pairs: Sequence[_MatchedPair]) -> float:
    return median(math.hypot(*frames[0].size_hw) for frames, _ in pairs)


def _telling_frames(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Return one moment of a fixed rig, or else all frames. Two images from one fixed camera fit any pose."""
    fullest = max(moments(frames), key=len)
    if len(fullest) == 1:  # A video is no rig, and grouping its frames would take a kilobyte for each.
        return frames
    return fullest if 1 < len(group_by_camera(frames)) <= len(fullest) else frames


def _match_neighbours(frames: Sequence[Frame], count: int, long_side: int) -> list[_MatchedPair]:
    """Match neighbours in time, some way apart in a dense video. Unordered photos fall back on neighbours in space."""
    centres = stack_poses(frames)[:, :3, 3]
    starts = np.unique(np.linspace(0, len(frames) - 1, count, endpoint=False).astype(int)).tolist()
    gap = min(max(1, len(frames) // 30), 8)
    nearest = [int((centres - centres[start]).norm(dim=-1).argsort()[min(1, len(frames) - 1)]) for start in starts]
    matched: list[_MatchedPair] = []
    tried: set[tuple[int, int]] = set()
    for partners in ([start + gap for start in starts], [start + 1 for start in starts], nearest):
        pairs = {(min(a, b), max(a, b)) for a, b in zip(starts, partners, strict=True) if a != b and b < len(frames)}
        matched += _match_pairs(frames, sorted(pairs - tried), long_side)
        tried |= pairs
        if len(matched) >= count // 2:
            break
    return matched


def _match_pairs(frames: Sequence[Frame], pairs: Sequence[tuple[int, int]], long_side: int) -> Iterator[_MatchedPair]:
    needed = sorted({index for pair in pairs for index in pair})
    decoded = decode_frames(frames[index] for index in needed)
    detected = (detect_features(pixels, long_side=long_side) for _, pixels in decoded)
    features = dict(zip(needed, detected, strict=True))
    for first, second in pairs:
        matches_px = verified_matches(features[first], features[second])
        if matches_px is not None:
            yield (frames[first], frames[second]), matches_px


def _score(pairs: Sequence[_MatchedPair], correct: Callable[[Poses], Poses]) -> _Score:
    errors = []
    in_front = []
    for frames, matches_px in pairs:
        poses = correct(stack_poses(frames))
        intrinsics_px = torch.tensor([frame.intrinsics_px for frame in frames], dtype=torch.float64)
        if is_stationary(poses[:, :3, 3]):  # With no baseline there are no epipolar lines, only a rotation.
            errors.append(float(rotation_errors_px(matches_px, poses, intrinsics_px).median()))
            continue
        errors.append(float(epipolar_errors_px(matches_px, poses, intrinsics_px).median()))
        depths, parallax = triangulate(matches_px, poses, intrinsics_px)
        in_front += (depths > 0).all(dim=0)[parallax > _MIN_PARALLAX_RAD].tolist()
    return _Score(median(errors), float(np.mean(in_front)) if len(in_front) >= 20 else 0.5)
