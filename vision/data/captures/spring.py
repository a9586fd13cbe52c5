"""Spring: stereo frames of a Blender film, with a line of text for each frame's left camera."""

from functools import partial
from pathlib import Path

from vision.core.errors import InputError
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.numbered import require_pose_for_each
from vision.data.captures.record import Capture, CaptureSource
from vision.io.folders import find_entry
from vision.io.text import read_text

FORMAT = "spring"
_CAMERA_FOLDER = "cam_data"
_POSE_FILE = "extrinsics.txt"
_INTRINSICS_FILE = "intrinsics.txt"
_SIZE_HW = (1080, 1920)
_EYE_OFFSETS_M = {"frame_left": 0.0, "frame_right": 0.065}  # By the folder of the eye's frames


def sources(path: Path) -> list[CaptureSource]:
    """Find the sequence whose folder or camera file is `path`. The test sequences have no poses, and are not found."""
    is_camera_file = path.name.lower() in (_POSE_FILE, _INTRINSICS_FILE)
    sequence = path.absolute().parent.parent if is_camera_file else path
    cameras = find_entry(sequence, _CAMERA_FOLDER)
    file = cameras and find_entry(cameras, _POSE_FILE)
    return [CaptureSource(file, FORMAT, partial(read, file))] if file and _eye_folders(sequence) else []


def read(path: Path) -> Capture:
    """Read the eyes that are there. Extrinsics are world-to-camera with OpenCV's axes, and frames count from 1."""
    sequence = path.parent.parent
    intrinsics_file = find_entry(path.parent, _INTRINSICS_FILE) or path.with_name(_INTRINSICS_FILE)
    extrinsics = _read_rows(path, 16)
    intrinsics = _read_rows(intrinsics_file, 4)
    if len(intrinsics) != len(extrinsics):
        raise InputError(
            f"{path} has {len(extrinsics)} rows, but {intrinsics_file.name} has {len(intrinsics)}. Copy both again."
        )
    numbers = range(1, len(extrinsics) + 1)
    listed = []
    for eye, folder in _eye_folders(sequence).items():
        require_pose_for_each(folder, eye, numbers, path)
        for number, row, (fx, fy, cx, cy) in zip(numbers, extrinsics, intrinsics, strict=True):
            with fields.reading(path, f"frame {number}"):
                left_pose = fields.invert_pose(fields.pose_matrix(row))
            pose = fields.shift_right(left_pose, _EYE_OFFSETS_M[eye])
            name = f"{eye}/{eye}_{number:04d}.png"
            listed.append(ListedFrame(name, pose, (fx, fy, cx, cy), _SIZE_HW, time=number - 1))
    return assemble(path, FORMAT, listed, find_images(listed, [sequence]), dynamic=True)


def _eye_folders(sequence: Path) -> dict[str, Path]:
    """Return the folders of the eyes that were downloaded. Each is an archive of its own."""
    folders = {eye: find_entry(sequence, eye) for eye in _EYE_OFFSETS_M}
    return {eye: folder for eye, folder in folders.items() if folder}


def _read_rows(path: Path, length: int) -> list[list[float]]:
    rows = []
    for place, line in fields.numbered_lines(read_text(path)):
        values = fields.split_values(line)
        if not values:
            continue
        with fields.reading(path, place):
            if len(values) != length:
                raise ValueError(f"it has {len(values)} values, not {length}")
            rows.append([float(value) for value in values])
        VIEWS.check(len(rows), path)
    if not rows:
        raise InputError(f"{path} is empty. Copy it again.")
    return rows
