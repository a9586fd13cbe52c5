"""Stereo4D: a NumPy archive of cameras for each clip, and the rectified videos that its authors' script makes.

The archives and the videos are separate downloads, with over 100,000 clips. They are paired by listing a few
folders, and no clip is opened until it is read.
"""

import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.data.captures import fields
from vision.data.captures.assembly import Images, ListedFrame, assemble
from vision.data.captures.npz import holds_array, read_matrices
from vision.data.captures.record import Capture, CaptureSource, Intrinsics
from vision.data.captures.videos import probe_posed_frames
from vision.io.folders import visible_entries

FORMAT = "stereo4d"
_CLIP_FILE = re.compile(r"([\w-]{11})_[0-9]+\.npz")  # YouTube's name for the video, and the clip's start
_VIDEO_FILE = re.compile(r"(.+)-(?:left|right)_rectified\.mp4")
_EYE_COLLECTION = re.compile(r".*(left|right)eye-perspective")
_POSE_KEY = "camera2world"
_SCRIPT_FOLDER = "processed"  # Where rectify.py makes a folder for each clip
_CLIP_FOLDERS = (".", "npz", "npz/train", "npz/test", "train", "test")
_EYE_OFFSETS_M = {"left": 0.0, "right": 0.063}
_FIELD_OF_VIEW_DEGREES = 60
_PROBED_FILES = 8
_WHERE_VIDEOS_GO = (
    f"Make them with Stereo4D's rectify.py, and keep its folder {_SCRIPT_FOLDER}/ beside that of the archives, "
    "or put them beside the archives."
)


def sources(path: Path) -> list[CaptureSource]:
    """Find the clips at `path`, which may be an archive, a folder of them, or the folder that holds `processed/`."""
    if _CLIP_FILE.fullmatch(path.name) and path.is_file():
        return [_source(path, _video_folders(path.parent)[path.stem])]
    # Claiming the whole data set here saves a search for other formats in each of the script's folders.
    folders = [path / name for name in _CLIP_FOLDERS] if (path / _SCRIPT_FOLDER).is_dir() else [path]
    return [source for folder in folders for source in _sources_in(folder)]


def read(path: Path, video_folders: tuple[Path, ...]) -> Capture:
    """Read the eyes whose videos are there. The poses are the left eye's, camera-to-world with OpenCV's axes."""
    matrices = read_matrices(path, _POSE_KEY, ((3, 4), (4, 4)))
    with fields.reading(path, _POSE_KEY):
        left_poses = [fields.pose_matrix(matrix) for matrix in matrices]
    listed: list[ListedFrame] = []
    images: Images = []
    for eye, offset_m in _EYE_OFFSETS_M.items():
        candidates = (folder / f"{path.stem}-{eye}_rectified.mp4" for folder in video_folders)
        video = next(filter(Path.is_file, candidates), None)
        if video is None:
            continue
        images += probe_posed_frames(video, len(left_poses), path)
        for time, left_pose in enumerate(left_poses):
            pose = fields.shift_right(left_pose, offset_m)
            listed.append(ListedFrame(f"{eye} eye at time {time}", pose, _intrinsics_px, time=time))
    if not listed:
        raise InputError(f"{path} has no videos, such as {path.stem}-left_rectified.mp4. {_WHERE_VIDEOS_GO}")
    return assemble(path, FORMAT, listed, images, dynamic=True)


def _sources_in(folder: Path) -> list[CaptureSource]:
    """Find the clips in one folder that have videos. Few people have all: some have left YouTube."""
    files = [entry for entry in visible_entries(folder) if _CLIP_FILE.fullmatch(entry.name)]
    if not any(holds_array(file, _POSE_KEY) for file in files[:_PROBED_FILES]):
        return []
    video_folders = _video_folders(folder)
    lost = [file.stem for file in files if file.stem not in video_folders]
    if lost:
        count = f"{len(lost)} of {len(files)}"
        log_warnings([f"{folder}: skipped {count} clips without videos: {name_some(lost, 3)}. {_WHERE_VIDEOS_GO}"])
    return [_source(file, video_folders[file.stem]) for file in files if file.stem in video_folders]


def _source(file: Path, video_folders: list[Path]) -> CaptureSource:
    youtube_name = file.stem.rpartition("_")[0]
    return CaptureSource(file, FORMAT, partial(read, file, tuple(video_folders)), scene=youtube_name)


def _video_folders(folder: Path) -> defaultdict[str, list[Path]]:
    """Map each clip to the folders that hold its videos, looking in and near the `folder` of its archive."""
    folder = folder.absolute()
    nearby = [folder, *folder.parents[:2]]
    flat_folders = [folder]
    for entry in (entry for above in nearby[1:] for entry in visible_entries(above)):
        if _EYE_COLLECTION.fullmatch(entry.name):  # As the rectified videos are shared on Hugging Face
            flat_folders += [entry, entry / folder.name, entry / f"{folder.name}_mp4s"]
    found = defaultdict(list)
    for flat_folder in flat_folders:
        matches = (_VIDEO_FILE.fullmatch(entry.name) for entry in visible_entries(flat_folder))
        for clip in {match[1] for match in matches if match}:
            found[clip].append(flat_folder)
    for clip_folder in (entry for above in nearby for entry in visible_entries(above / _SCRIPT_FOLDER)):
        found[clip_folder.name].append(clip_folder)
    return found


def _intrinsics_px(height: float, width: float) -> Intrinsics:
    """No file records the field of view. This is the default of rectify.py, across the image's width."""
    focal_px = width / 2 / math.tan(math.radians(_FIELD_OF_VIEW_DEGREES / 2))
    return focal_px, focal_px, width / 2, height / 2
