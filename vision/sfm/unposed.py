"""A capture from a video or photographs alone. Structure from motion runs once, and its manifest is cached."""

import hashlib
import json
import logging
import os
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from vision.core.errors import InputError, name_some
from vision.data.captures import manifest
from vision.data.captures.discovery import NoPosesError, load_capture
from vision.data.captures.record import Capture
from vision.io.atomic import atomic_folder, remove
from vision.io.cache import cache_folder, is_intact, locked, write_checksum
from vision.io.folders import visible_entries
from vision.io.images import encode_png
from vision.io.video import VIDEO_SUFFIXES
from vision.sfm.keyframes import select_keyframes
from vision.sfm.photographs import list_photographs

logger = logging.getLogger(__name__)
_CACHE_VERSION = 2
_MIN_IMAGES = 3
_MAX_THUMBNAILS = 4  # So few images beside a video are taken for its thumbnails.


def load_or_estimate_poses(path: str | os.PathLike[str], format: str | None = None) -> Capture:
    """Load a capture. If it has no pose file, find its poses by structure from motion, and take it to be static."""
    try:
        return load_capture(path, format)
    except NoPosesError:
        source = None if format is not None else _find_source(Path(path).expanduser())
        if source is None:
            raise
    files = list_photographs(source) if source.is_dir() else [source]
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = repr((_CACHE_VERSION, stamps)).encode(errors="backslashreplace")
    folder = cache_folder("poses") / hashlib.sha256(key).hexdigest()[:32]
    if not _is_cached(folder):
        if find_spec("pycolmap") is None:
            raise InputError(f"{source} has no camera poses. To have them found, run: pip install pycolmap")
        with locked(folder):
            if not _is_cached(folder):  # Another process may have held the lock.
                remove(folder)
                _write_posed_capture(source, folder)
    capture = manifest.read(folder / manifest.USUAL_NAME)
    content, _ = manifest.read_entries(folder / manifest.USUAL_NAME)
    # Frames are named after the user's photographs or frame numbers, as their motion masks are.
    frames = tuple(replace(frame, name=content["source_names"][frame.name]) for frame in capture.frames)
    return replace(capture, path=source, frames=frames, warnings=(*content["warnings"], *capture.warnings))


def _is_cached(folder: Path) -> bool:
    images = [checksum.with_suffix("") for checksum in folder.glob("*.png.*")]
    return all(map(is_intact, [folder / manifest.USUAL_NAME, *images]))


def _find_source(path: Path) -> Path | None:
    """Return the folder of photographs, or else the one video, at `path`."""
    files = visible_entries(path) if path.is_dir() else [path]
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    if path.is_dir() and len(list_photographs(path)) > (_MAX_THUMBNAILS if videos else 0):
        return path
    if len(videos) > 1:
        raise InputError(f"{path} holds {len(videos)} videos and no poses. Name one of them: {name_some(videos, 3)}.")
    return videos[0] if videos else None


def _write_posed_capture(source: Path, folder: Path) -> None:
    from vision.sfm.structure_from_motion import find_cameras  # pycolmap is optional.

    warnings: list[str] = []
    keyframes = {f"{index:05d}.png": frame for index, frame in enumerate(select_keyframes(source, warnings))}
    total = len(keyframes)
    if total < _MIN_IMAGES:
        raise InputError(f"{source} has {total} images. Finding poses takes {_MIN_IMAGES}, and better 20 or more.")
    logger.info("Finding the poses of %d images of %s.", total, source)
    with atomic_folder(folder, overwrite=False, own_names="", is_own=lambda _: False) as staging:
        for name, keyframe in keyframes.items():
            (staging / name).write_bytes(encode_png(keyframe.pixels))
        cameras = find_cameras(staging, {name: keyframe.pixels.shape for name, keyframe in keyframes.items()}, source)
        if len(cameras) < max(_MIN_IMAGES, total / 3):
            raise InputError(
                f"Only {len(cameras)} of {total} images of {source} could be registered. Film a textured scene that "
                "stands still, in good light, and move slowly, so that neighbouring images overlap by two thirds."
            )
        lost = [keyframe.name for name, keyframe in keyframes.items() if name not in cameras]
        if lost:
            warnings.append(f"Left out {len(lost)} of {total} images that could not be registered: {name_some(lost)}.")
        frames = [cameras[name] | {"frame_time": keyframes[name].time} for name in keyframes if name in cameras]
        source_names = {name: keyframe.name for name, keyframe in keyframes.items()}
        content = {"dynamic": False, "frames": frames, "warnings": warnings, "source_names": source_names}
        (staging / manifest.USUAL_NAME).write_text(json.dumps(content))
        for name in (*keyframes, manifest.USUAL_NAME):
            write_checksum(staging / name)
