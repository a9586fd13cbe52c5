"""A capture from a video or photographs alone. Its cameras are found once, and cached with its frames."""

import hashlib
import logging
import os
from functools import partial
from pathlib import Path

from vision.core.console import progress
from vision.core.errors import InputError
from vision.data.captures.discovery import NoPosesError, find_captures, only_capture
from vision.data.captures.record import Capture, CaptureSource, Frame, StoredPixels
from vision.io.atomic import atomic_file
from vision.io.cache import cache_folder, cached, discard, is_intact, locked, write_checksum
from vision.io.images import encode_png, read_header
from vision.sfm.footage import find_footage, read_again, shot_names
from vision.sfm.photos.listing import list_photographs
from vision.sfm.solution import Solution

logger = logging.getLogger(__name__)
FORMAT = "unposed"
_CACHE_VERSION = 3
_MIN_LONG_SIDE = 1024  # Frames are cached at no less, so that the usual sizes share them.


def find_with_footage(
    path: str | os.PathLike[str], format: str | None = None, *, size: int = 0, dynamic: bool | None = None
) -> list[CaptureSource]:
    """Return the captures at `path`. If it has none, its video or photographs are one, whose poses loading finds.

    The frames of that one have a long side of `size` or more. `dynamic` overrules what is found out about its motion.
    """
    try:
        return find_captures(path, format)
    except NoPosesError:
        footage = None if format is not None else find_footage(Path(path).expanduser())
        if footage is None:
            raise
    return [CaptureSource(footage, FORMAT, partial(_load, footage, max(size, _MIN_LONG_SIDE), dynamic))]


def load_or_estimate_poses(
    path: str | os.PathLike[str], format: str | None = None, *, size: int = 0, dynamic: bool | None = None
) -> Capture:
    """Load the one capture that `find_with_footage` finds."""
    return only_capture(find_with_footage(path, format, size=size, dynamic=dynamic), path).load()


def find_cameras(footage: Path) -> Solution:
    """Return the cameras of a video or a folder of photographs, from the cache if they were found before."""
    file = _cache_folder(footage) / "cameras.npz"
    return Solution.load(cached(file, lambda: _solve(footage).save(file)))


def _solve(footage: Path) -> Solution:
    # Numba and SciPy's solvers are slow to import, and posed captures need neither.
    from vision.sfm.photos.cameras import find_photo_cameras
    from vision.sfm.video.cameras import find_video_cameras

    logger.info("Finding the cameras of %s.", footage)
    return find_photo_cameras(footage) if footage.is_dir() else find_video_cameras(footage)


def _load(footage: Path, long_side: int, dynamic: bool | None) -> Capture:
    solution = find_cameras(footage)
    logger.info(solution.describe_reach())
    if dynamic is None:
        logger.info(solution.describe_motion())
        dynamic = bool(solution.moves)
    numbers = solution.numbers.tolist()
    files = _cached_frames(footage, numbers, long_side)
    frames = []
    for image, (name, file) in enumerate(zip(shot_names(footage, numbers), files, strict=True)):
        size_hw = read_header(file).size_hw
        camera = solution.intrinsics_px(image, size_hw), solution.world_from_camera[image]
        time = float(solution.times[image])
        frames.append(Frame(name, StoredPixels(file), size_hw, *camera, time, solution.distortion(image)))
    return Capture(
        footage, FORMAT, tuple(frames), timed=True, dynamic=dynamic, warnings=solution.warnings, motion_seen=dynamic
    )


def _cached_frames(footage: Path, numbers: list[int], long_side: int) -> list[Path]:
    folder = _cache_folder(footage) / str(long_side)
    files = {number: folder / f"{number:08d}.png" for number in numbers}
    with locked(folder):
        missing = [number for number, file in files.items() if not is_intact(file)]
        images = progress(read_again(footage, long_side, missing), "Keeping frames", len(missing)) if missing else ()
        for number, pixels in zip(missing, images, strict=False):
            discard(files[number])
            with atomic_file(files[number]) as temporary:
                temporary.write_bytes(encode_png(pixels))
            write_checksum(files[number])
    if not all(map(Path.exists, files.values())):
        raise InputError(f"{footage} no longer has the frames that it had. Copy it again.")
    return list(files.values())


def _cache_folder(footage: Path) -> Path:
    files = list_photographs(footage) if footage.is_dir() else [footage]
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    key = repr((_CACHE_VERSION, stamps)).encode(errors="backslashreplace")
    return cache_folder("poses") / hashlib.sha256(key).hexdigest()[:32]
