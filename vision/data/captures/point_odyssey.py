"""PointOdyssey: a folder of frames for each sequence, and a NumPy archive of its cameras and point tracks."""

from functools import partial
from pathlib import Path

from vision.core.errors import InputError
from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.npz import read_matrices
from vision.data.captures.numbered import require_pose_for_each
from vision.data.captures.record import Capture, CaptureSource
from vision.io.folders import find_entry

FORMAT = "pointodyssey"
_POSE_FILE = "anno.npz"
_EARLY_POSE_FILES = ("annot.npz", "annotations.npz")
_IMAGE_FOLDER = "rgbs"


def sources(path: Path) -> list[CaptureSource]:
    """Find the sequence whose folder or annotation file is `path`."""
    names = (_POSE_FILE, *_EARLY_POSE_FILES)
    folder = path.parent if path.name.lower() in names else path
    if not find_entry(folder, _IMAGE_FOLDER):
        return []
    file = next(filter(None, (find_entry(folder, name) for name in names)), None)
    return [CaptureSource(file, FORMAT, partial(read, file))] if file else []


def read(path: Path) -> Capture:
    """Read a sequence. Its extrinsics are world-to-camera with OpenCV's axes, and its frames count from 0."""
    if path.name.lower() in _EARLY_POSE_FILES:
        raise InputError(
            f"{path} is from an early release of PointOdyssey, whose camera axes may differ. "
            f"Download the release in which the file is named {_POSE_FILE}."
        )
    extrinsics = read_matrices(path, "extrinsics", ((4, 4), (3, 4)))
    intrinsics = read_matrices(path, "intrinsics", ((3, 3),))
    if len(intrinsics) != len(extrinsics):
        raise InputError(f"{path} has {len(extrinsics)} extrinsics and {len(intrinsics)} intrinsics. Copy it again.")
    image_folder = find_entry(path.parent, _IMAGE_FOLDER) or path.parent / _IMAGE_FOLDER
    require_pose_for_each(image_folder, "rgb_", range(len(extrinsics)), path)
    listed = []
    for time, (camera_from_world, matrix) in enumerate(zip(extrinsics, intrinsics, strict=True)):
        with fields.reading(path, f"frame {time}"):
            # The file states no size. The principal point of a render is its centre, which gives the size away.
            size_hw = (2 * float(matrix[1, 2]), 2 * float(matrix[0, 2]))
            intrinsics_px = fields.intrinsics_from_matrix(matrix, "intrinsics", size_hw)
            pose = fields.invert_pose(fields.pose_matrix(camera_from_world))
        listed.append(ListedFrame(f"{_IMAGE_FOLDER}/rgb_{time:05d}.jpg", pose, intrinsics_px, size_hw, time=time))
    return assemble(path, FORMAT, listed, find_images(listed, [path.parent]), dynamic=True)
