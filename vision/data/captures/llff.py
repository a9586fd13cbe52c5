"""LLFF's poses_bounds.npy, and the NVIDIA dynamic scenes that are distributed in that form."""

import re
import tokenize
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line
from vision.core.limits import VIEWS
from vision.data.captures import colmap_files, colmap_layout, fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.motion_masks import attach_own_masks
from vision.data.captures.record import Capture, CaptureSource
from vision.data.finders import image_folders, listed_path
from vision.io.folders import find_entry, visible_entries
from vision.io.images import IMAGE_SUFFIXES

FORMAT = "llff"
_POSE_FILE = "poses_bounds.npy"
_RIG_FOLDER = "mv_images"  # NVIDIA's scenes keep the views of their camera rig in it.
_RIG_CAMERAS = 12
MASK_FOLDER = "motion_masks"  # NSFF and DynamicNeRF keep a mask of each frame of a video in it. White moves.


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder or pose file is `path`."""
    is_pose_file = path.is_file() and path.suffix.lower() == ".npy"
    file = path if is_pose_file else find_entry(path, _POSE_FILE) or find_entry(path / "dense", _POSE_FILE)
    return [CaptureSource(file, FORMAT, partial(_read_capture, file))] if file else []


def nvidia_sources(path: Path) -> list[CaptureSource]:
    """Find the capture at `path` only if it is a dynamic scene, as NSFF and DynamicNeRF store NVIDIA's."""
    return [source for source in sources(path) if _is_dynamic(source.path.parent)]


def _is_dynamic(folder: Path) -> bool:
    return any(find_entry(folder, name) for name in (_RIG_FOLDER, MASK_FOLDER))


def _read_capture(path: Path) -> Capture:
    rows = read_rows(path)
    names, warnings = _image_names(path, len(rows))
    listed = [listed_frame(name, row) for name, row in zip(names, rows, strict=True)]
    rig = find_entry(path.parent, _RIG_FOLDER)
    dynamic = _is_dynamic(path.parent)
    if dynamic:
        listed = [frame._replace(time=index, split="train" if rig else None) for index, frame in enumerate(listed)]
    if rig:
        listed += _rig_frames(rig, listed)
    capture = assemble(path, FORMAT, listed, find_images(listed, [path.parent]), dynamic=dynamic, warnings=warnings)
    return attach_own_masks(capture, MASK_FOLDER)


def read_rows(path: Path) -> NDArray[np.float64]:
    """Read a pose file, which has a row for each camera."""
    try:
        mapped = np.lib.format.open_memmap(path, "r")
        VIEWS.check(mapped.size / 17, path)
        rows = np.array(mapped, dtype=np.float64)
    except (ValueError, OSError, EOFError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({first_line(error)}). Copy it again.") from error
    if rows.ndim != 2 or rows.shape[1] != 17:
        raise InputError(f"{path} has the shape {rows.shape}, and LLFF poses have 17 columns.")
    return rows


def listed_frame(name: str, row: NDArray[np.float64]) -> ListedFrame:
    """A row starts with a 3×5 matrix. Its columns are the camera's axes, its centre, and its size and focal length."""
    down, right, back, centre, (height, width, focal) = row[:15].reshape(3, 5).T
    opencv_columns = np.stack([right, down, -back, centre], axis=1)
    pose = fields.pose_matrix(opencv_columns if np.isfinite(row[:15]).all() else np.zeros(12))
    return ListedFrame(name, pose, (float(focal), float(focal), width / 2, height / 2), (float(height), float(width)))


def _image_names(path: Path, count: int) -> tuple[list[str], list[str]]:
    """Return each row's image, and warnings. Rows carry no names, so a folder with extra images needs COLMAP's."""
    root = path.parent
    folders = {folder: _images_in(folder) for folder in image_folders(root)}
    for folder, images in folders.items():
        if len(images) == count:
            return [f"{folder.name}/{image.name}" for image in images], []
    for model in colmap_layout.model_folders(root):
        registered = sorted(listed_path(frame.name).as_posix() for frame in colmap_files.listed_frames(model))
        if len(registered) == count:
            return registered, [f"{path.name} has {count} poses for another number of images; matched through {model}."]
    if not folders:
        raise InputError(f"{path} has no images beside it. Put them in {root / 'images'}.")
    counts = " and ".join(f"{folder} has {len(images)} images" for folder, images in folders.items())
    advice = "Keep only the images that were registered, or add the COLMAP model as sparse/0."
    raise InputError(f"{path} has {count} poses, but {counts}, and the poses carry no names. {advice}")


def _images_in(folder: Path) -> list[Path]:
    return [entry for entry in visible_entries(folder) if entry.suffix.lower() in IMAGE_SUFFIXES]


def _rig_frames(rig: Path, video: list[ListedFrame]) -> list[ListedFrame]:
    """List the other cameras' views at each time, for testing. Frame i of the video is camera i mod 12 at time i."""
    frames = []
    folders = [folder for folder in visible_entries(rig) if folder.name.isdecimal()]
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        time = int(folder.name)
        for image in _images_in(folder):
            match = re.fullmatch(r"cam(\d+)", image.stem.lower())
            camera = int(match[1]) - 1 if match else -1
            if 0 <= camera < min(_RIG_CAMERAS, len(video)) and camera != time % _RIG_CAMERAS:
                name = f"{rig.name}/{folder.name}/{image.name}"
                frames.append(video[camera]._replace(name=name, time=time, split="test"))
    return frames
