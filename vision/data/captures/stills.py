"""Sharp frames from a video or a folder of photographs, upright and of a size that feature matching likes."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from vision.console import progress
from vision.data.captures.finder import natural_key, visible_entries
from vision.errors import InputError, name_some
from vision.geometry.cameras import limit_long_side
from vision.io.footage import Picture
from vision.io.images import IMAGE_SUFFIXES, Pixels, read_image
from vision.io.video_footage import VideoFile

MOST_STILLS = 100
_LONG_SIDE, _JUDGED_SIDE = 1024, 480
_PHOTO_SUFFIXES = (*IMAGE_SUFFIXES, ".heic", ".heif")


class Still(NamedTuple):
    pixels: Pixels
    time: float
    """In seconds for a video, and else the photograph's place in the folder."""
    name: str


def photographs_in(folder: Path) -> list[Path]:
    """Its own, or else those of its folder `images`."""
    for place in (folder, folder / "images"):
        entries = visible_entries(place) if place.is_dir() else []
        if found := [entry for entry in entries if entry.suffix.lower() in _PHOTO_SUFFIXES]:
            return sorted(found, key=lambda entry: natural_key(entry.name))
    return []


def choose_stills(path: Path, warnings: list[str]) -> list[Still]:
    """The sharpest of each stretch. Stretches double in length whenever there are too many, so memory is bounded."""
    best: dict[int, tuple[float, Still]] = {}
    length = 1
    for number, still in enumerate(progress(_all_stills(path, warnings), "Choosing frames")):
        if number // length >= MOST_STILLS:
            length *= 2
            best = {at // 2: best[at] for at in sorted(best, key=lambda at: best[at][0])}
        sharpness = _sharpness(still.pixels)
        if sharpness > best.get(number // length, (-math.inf,))[0]:
            best[number // length] = sharpness, still
    return [best[at][1] for at in sorted(best)]


def _all_stills(path: Path, warnings: list[str]) -> Iterable[Still]:
    return _photographs(path, warnings) if path.is_dir() else _frames(path, warnings)


def _frames(path: Path, warnings: list[str]) -> Iterator[Still]:
    video = VideoFile(path)
    for frame in video:
        yield Still(_shrunk(frame.pixels, _LONG_SIDE), frame.time_s, f"{frame.time_s:.2f} s")
    warnings += video.warnings if video.damaged else []


def _photographs(folder: Path, warnings: list[str]) -> Iterator[Still]:
    files, unread = photographs_in(folder), []
    for number, file in enumerate(files):
        try:
            yield Still(_shrunk(read_image(file, upright=True), _LONG_SIDE), number, file.name)
        except InputError:
            unread.append(file.name)
    if len(unread) == len(files):
        raise InputError(f"No photograph of {folder} can be decoded: {name_some(unread)}. Convert them to JPEG.")
    if unread:
        warnings.append(f"Skipped {len(unread)} photographs that cannot be decoded: {name_some(unread)}.")


def _shrunk(picture: Picture, long_side: int) -> Pixels:
    height, width = limit_long_side((picture.shape[0], picture.shape[1]), long_side)
    small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(small if small.dtype == np.uint8 else small // 257, np.uint8)


def _sharpness(pixels: Pixels) -> float:
    return float(cv2.Laplacian(cv2.cvtColor(_shrunk(pixels, _JUDGED_SIDE), cv2.COLOR_RGB2GRAY), cv2.CV_32F).var())
