"""Neural 3D Video, also called DyNeRF or Plenoptic: a video for each fixed camera, and LLFF's file of their poses."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mode

from vision.core.errors import InputError, name_some
from vision.core.limits import VIEWS
from vision.data.captures import llff
from vision.data.captures.assembly import Images, ListedFrame, assemble, probe_image
from vision.data.captures.motion_masks import attach_own_masks
from vision.data.captures.numbered import numbered_images
from vision.data.captures.record import Capture, CaptureSource, Split, StoredPixels
from vision.data.captures.videos import PosedVideo, probe_video
from vision.data.finders import image_folders
from vision.io.folders import find_entry, visible_entries
from vision.io.video import VIDEO_SUFFIXES

FORMAT = "neural3d"
_TEST_CAMERA = 0
_CAMERA_NAME = re.compile(r"cam[-_]?([0-9]{1,9})", re.IGNORECASE)


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder or pose file is `path`, if the videos or frames of several cameras lie there."""
    files = [source.path for source in llff.sources(path)]
    return [CaptureSource(file, FORMAT, partial(read, file)) for file in files if _is_rig(file)]


def read(path: Path) -> Capture:
    """Pair the rows of the pose file with the cameras in order of their numbers, which may have gaps."""
    rows = llff.read_rows(path)
    videos = _cameras(path.parent, _is_video)
    folders = _cameras(path.parent, _numbered_images)
    cameras = folders if len(folders) == len(rows) or not videos else videos
    if len(cameras) != len(rows):
        names = name_some([camera.name for camera in cameras.values()], 30)
        raise InputError(
            f"{path} has {len(rows)} poses for the {len(cameras)} cameras beside it: {names}. The poses carry no "
            "names, so restore what is missing, or remove a camera together with its row."
        )
    if videos.keys() == cameras.keys():
        times, images = _from_videos(path, list(videos.values()))
        # Extracted frames are quicker to read in any order, but preprocessing scripts often extract only the first few.
        if cameras is folders and all(len(_numbered_images(folder)) == len(times) for folder in folders.values()):
            times, images = _from_folders(path, list(folders.values()))
    else:
        times, images = _from_folders(path, list(folders.values()))
    listed: list[ListedFrame] = []
    for (number, camera), row in zip(cameras.items(), rows, strict=True):
        frame = llff.listed_frame(camera.stem, row)._replace(split=_split_of(number, cameras))
        listed += [frame._replace(name=f"{camera.stem} at time {time}", time=time) for time in times]
    return attach_own_masks(assemble(path, FORMAT, listed, images, dynamic=True), llff.MASK_FOLDER)


def _split_of(number: int, cameras: Mapping[int, Path]) -> Split | None:
    if _TEST_CAMERA not in cameras:
        return None
    return "test" if number == _TEST_CAMERA else "train"


def _is_rig(pose_file: Path) -> bool:
    named = [entry for entry in visible_entries(pose_file.parent) if _CAMERA_NAME.fullmatch(entry.stem)]
    cameras = {entry.stem for entry in named if _is_video(entry) or _numbered_images(entry)}
    if len(cameras) > 1 and image_folders(pose_file.parent):  # The poses may be those of stills from the videos.
        with suppress(InputError):
            return len(llff.read_rows(pose_file)) == len(cameras)
    return len(cameras) > 1


def _cameras(folder: Path, is_camera: Callable[[Path], object]) -> dict[int, Path]:
    """Return the videos, or the folders of frames, in order of their cameras' numbers."""
    cameras: dict[int, Path] = {}
    for entry in visible_entries(folder):
        match = _CAMERA_NAME.fullmatch(entry.stem)
        if match and is_camera(entry) and cameras.setdefault(int(match[1]), entry) != entry:
            raise InputError(f"{cameras[int(match[1])]} and {entry} are both camera {match[1]}. Remove one.")
    return dict(sorted(cameras.items()))


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def _numbered_images(camera: Path) -> list[tuple[int, Path]]:
    """List the images in a camera's folder, or in its `images` folder, each after the number that ends its name."""
    return numbered_images(find_entry(camera, "images") or camera)


def _frame_files(camera: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for number, file in _numbered_images(camera):
        if files.setdefault(number, file) != file:
            raise InputError(f"{files[number]} and {file} are both frame {number}. Remove one.")
    return dict(sorted(files.items()))


def _from_videos(path: Path, files: list[Path]) -> tuple[list[int], Images]:
    """Return the times, and the images of one camera after another."""
    videos = [probe_video(file) for file in files]
    _check_synchronised(videos)
    times = range(videos[0].frame_count)
    VIEWS.check(len(times) * len(videos), path)
    return list(times), [video.image(time) for video in videos for time in times]


def _check_synchronised(videos: list[PosedVideo]) -> None:
    """Frames of one number are taken to be simultaneous, so refuse a video whose length or rate is not the others'."""
    usual = sorted(videos, key=lambda video: (video.frame_count, video.span_s or 0))[len(videos) // 2]
    for video in videos:
        if video.frame_count != usual.frame_count:
            raise InputError(
                f"{video.path} has {video.frame_count} frames, but {usual.path.name} has {usual.frame_count}, so their "
                "times disagree. Copy it again, or trim all the videos to the same moments."
            )
        if video.span_s and usual.span_s and abs(video.span_s / usual.span_s - 1) * (usual.frame_count - 1) > 0.5:
            raise InputError(
                f"{video.path} has its frames within {video.span_s:.3f} s, but {usual.path.name} within "
                f"{usual.span_s:.3f} s, so their times disagree. Convert all the videos to one frame rate."
            )


def _from_folders(path: Path, folders: list[Path]) -> tuple[list[int], Images]:
    """Return the times, which count from the first frame's number, and the images of one camera after another."""
    files = {folder: _frame_files(folder) for folder in folders}
    usual = mode(tuple(numbered) for numbered in files.values())
    for folder, numbered in files.items():
        odd = sorted(numbered.keys() ^ set(usual))
        if odd:
            raise InputError(
                f"{folder} and the other cameras disagree on whether there are frames numbered {name_some(odd)}. "
                "Extract the same frames from every video."
            )
    VIEWS.check(len(usual) * len(folders), path)
    in_order = [file for numbered in files.values() for file in numbered.values()]
    images = [probe_image(file.relative_to(path.parent).as_posix(), StoredPixels(file)) for file in in_order]
    return [number - usual[0] for number in usual], images
