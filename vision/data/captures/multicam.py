"""MultiCamVideo: synchronised videos from moving cameras in Unreal Engine, with a file of their matrices."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import Images, ListedFrame, assemble
from vision.data.captures.record import Capture, CaptureSource, Intrinsics
from vision.data.captures.videos import probe_posed_frames
from vision.data.finders import FileFinder
from vision.io.folders import find_entry
from vision.io.text import read_json
from vision.io.video import VIDEO_SUFFIXES

FORMAT = "multicamvideo"
_CAMERA_FOLDER = "cameras"
_POSE_FILE = "camera_extrinsics.json"
_VIDEO_FOLDER = "videos"
_EXAMPLE_SCENE = "10basic_trajectories"
_LENS_FOLDER = re.compile(r"f([0-9]+(?:\.[0-9]+)?)_aperture[0-9.]+", re.IGNORECASE)
_FRAME_KEY = re.compile(r"frame([0-9]{1,9})")
_SENSOR_WIDTH_MM = 23.76
_CENTIMETRES_PER_METRE = 100
_MIRROR_Y = np.array([[1.0], [-1.0], [1.0]])
_NO_LENS = "the focal length is stated only by the name of a folder above a scene, such as f24_aperture5"


def sources(path: Path) -> list[CaptureSource]:
    """Find the scene whose folder or pose file is `path`."""
    scene = path.absolute().parent.parent if path.name.lower() == _POSE_FILE else path
    cameras = find_entry(scene, _CAMERA_FOLDER)
    file = cameras and find_entry(cameras, _POSE_FILE)
    if not file or not find_entry(scene, _VIDEO_FOLDER):
        return []
    if scene.name == _EXAMPLE_SCENE and _focal_length_mm(file) is None:
        # It is the whole of the published val/ folder, so training would have nothing readable to validate on.
        log_warnings([f"Left out {scene}, whose lens is not published: {_NO_LENS}."])
        return []
    return [CaptureSource(file, FORMAT, partial(read, file))]


def read(path: Path) -> Capture:
    """Read the cameras whose videos are there, and name the others."""
    focal_mm = _focal_length_mm(path)
    if focal_mm is None:
        raise InputError(f"{path} has no intrinsics: {_NO_LENS}. Move the scene into such a folder.")
    poses = _read_poses(path)
    finder = FileFinder([path.parent.parent], VIDEO_SUFFIXES)
    names = [f"{_VIDEO_FOLDER}/{camera}.mp4" for camera in poses]
    files = dict(zip(poses, finder.find(names), strict=True))
    lost = [camera for camera, file in files.items() if file is None]
    if len(lost) == len(poses):
        raise InputError(f"{path}: its videos are missing. Tried {finder.tried(names[0])}.")
    listed: list[ListedFrame] = []
    images: Images = []
    for camera, file in files.items():
        if file is None:
            continue
        images += probe_posed_frames(file, len(poses[camera]), path)
        for time, pose in enumerate(poses[camera]):
            listed.append(ListedFrame(f"{camera} at time {time}", pose, partial(_intrinsics_px, focal_mm), time=time))
    warnings = [f"Skipped {len(lost)} of {len(poses)} cameras whose videos are missing: {name_some(lost)}."]
    return assemble(path, FORMAT, listed, images, dynamic=True, warnings=warnings if lost else ())


def world_from_camera(unreal_matrix: str) -> NDArray[np.float64]:
    """Convert Unreal's print of a transform, such as `[1 0 0 0] [0 1 0 0] [0 0 1 0] [300 0 150 1]`.

    Its rows are the camera's forward, right and up axes, and its centre in centimetres. Unreal's world is
    left-handed, so reordering the axes alone would leave a reflection. Negating the world's y gives a rotation.
    """
    values = [float(value) for value in re.findall(r"[^\s\[\],]+", unreal_matrix)]
    if len(values) != 16:
        raise ValueError(f"the matrix has {len(values)} values, not 16")
    forward, right, up, centre_cm = fields.pose_matrix(np.reshape(values, (4, 4)).T)[:3].T
    columns = np.column_stack([right, -up, forward, centre_cm / _CENTIMETRES_PER_METRE])
    return fields.pose_matrix(_MIRROR_Y * columns)


def _read_poses(path: Path) -> dict[str, list[NDArray[np.float64]]]:
    """Return each camera's poses, in order of time."""
    content = read_json(path)
    with fields.reading(path, "the top level"):
        matches = filter(None, map(_FRAME_KEY.fullmatch, content))
        count = 1 + max((int(match[1]) for match in matches), default=0)
        cameras = sorted(content["frame0"].keys())
        if not cameras:
            raise ValueError("frame0 has no cameras")
        VIEWS.check(count * len(cameras), path)
        moments = [content[f"frame{time}"] for time in range(count)]
    poses: dict[str, list[NDArray[np.float64]]] = {camera: [] for camera in cameras}
    for time, moment in enumerate(moments):
        with fields.reading(path, f"frame{time}"):
            for camera in cameras:
                poses[fields.file_name(camera, "a camera")].append(world_from_camera(moment[camera]))
    return poses


def _focal_length_mm(path: Path) -> float | None:
    """Read the focal length from the nearest folder that states one. A scene may be a link into the data set."""
    folders = (*path.absolute().parents, *path.resolve().parents)
    matches = filter(None, (_LENS_FOLDER.fullmatch(folder.name) for folder in folders))
    return next((float(match[1]) for match in matches), None)


def _intrinsics_px(focal_mm: float, height: float, width: float) -> Intrinsics:
    focal_px = focal_mm / _SENSOR_WIDTH_MM * width
    return focal_px, focal_px, width / 2, height / 2
