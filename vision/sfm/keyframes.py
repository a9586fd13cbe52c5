"""Keyframes: sharp images from a video or a folder of photographs, upright and shrunk for feature matching."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from vision.core.console import progress
from vision.core.errors import InputError, name_some
from vision.geometry.cameras import limit_long_side
from vision.io.frame_source import FramePixels
from vision.io.images import Pixels, read_image
from vision.io.video_source import VideoFile
from vision.sfm.photographs import list_photographs

MAX_KEYFRAMES = 100
_LONG_SIDE = 1024
_SHARPNESS_LONG_SIDE = 480


class Keyframe(NamedTuple):
    """An image, its sharpness, and its time: in seconds for a video, and else its index in the folder."""

    pixels: Pixels
    sharpness: float
    time: float
    name: str


def select_keyframes(path: Path, warnings: list[str]) -> list[Keyframe]:
    """Divide a video or a folder into at most `MAX_KEYFRAMES` equal segments, and return the sharpest image of each."""
    total = len(list_photographs(path)) if path.is_dir() else None
    if total and total > MAX_KEYFRAMES:
        warnings.append(f"Of the {total} photographs, the sharpest of each of {MAX_KEYFRAMES} segments is used.")
    candidates = _read_photographs(path, warnings) if total else _read_video(path, warnings)
    length = max(total or 0, MAX_KEYFRAMES)
    best: dict[int, Keyframe] = {}
    for index, candidate in enumerate(progress(candidates, "Choosing keyframes", total)):
        if index >= length:  # A video's length may be unknown, so join segments in pairs. The sharper image wins.
            length *= 2
            best = {segment // 2: best[segment] for segment in sorted(best, key=lambda key: best[key].sharpness)}
        segment = index * MAX_KEYFRAMES // length
        if segment not in best or candidate.sharpness > best[segment].sharpness:
            best[segment] = candidate
    return [best[segment] for segment in sorted(best)]


def _read_video(path: Path, warnings: list[str]) -> Iterator[Keyframe]:
    video = VideoFile(path)
    for index, frame in enumerate(video):
        yield _make_keyframe(frame.pixels, frame.time_s, f"{path.stem}_{index:05d}")
    warnings += video.warnings if video.damaged else []


def _read_photographs(folder: Path, warnings: list[str]) -> Iterator[Keyframe]:
    files = list_photographs(folder)
    unreadable = []
    for index, file in enumerate(files):
        try:
            yield _make_keyframe(read_image(file, upright=True), index, file.name)
        except InputError:
            unreadable.append(file.name)
    if len(unreadable) == len(files):
        raise InputError(f"No photograph of {folder} can be decoded: {name_some(unreadable)}. Convert them to JPEG.")
    if unreadable:
        warnings.append(f"Skipped {len(unreadable)} photographs that cannot be decoded: {name_some(unreadable)}.")


def _make_keyframe(image: FramePixels, time: float, name: str) -> Keyframe:
    pixels = _shrink(image, _LONG_SIDE)
    grey = cv2.cvtColor(_shrink(pixels, _SHARPNESS_LONG_SIDE), cv2.COLOR_RGB2GRAY)
    return Keyframe(pixels, float(cv2.Laplacian(grey, cv2.CV_32F).var()), time, name)


def _shrink(image: FramePixels, long_side: int) -> Pixels:
    height, width = limit_long_side((image.shape[0], image.shape[1]), long_side)
    small = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(small if small.dtype == np.uint8 else small // 257, np.uint8)  # 257 takes 16 bits to 8.
