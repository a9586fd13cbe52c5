"""The CMU Panoptic studio as Dynamic 3D Gaussians stores it: tables of cameras and images, by time and by camera."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from vision.core.errors import InputError
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.motion_masks import attach_own_masks
from vision.data.captures.record import Capture, CaptureSource, Split
from vision.data.finders import listed_path
from vision.io.folders import find_entry
from vision.io.text import read_json

FORMAT = "panoptic"
_TRAIN_FILE = "train_meta.json"
_TEST_FILE = "test_meta.json"
_IMAGE_FOLDER = "ims"
_MASK_FOLDER = "seg"


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder is `path`, or that the file `path` belongs to."""
    is_table = path.name.lower() in (_TRAIN_FILE, _TEST_FILE)
    folder = path.parent if is_table else path
    file = find_entry(folder, _TRAIN_FILE)
    is_capture = file and (is_table or find_entry(folder, _IMAGE_FOLDER))  # Other data sets use the file's name too.
    return [CaptureSource(file, FORMAT, partial(read, file))] if file and is_capture else []


def read(path: Path) -> Capture:
    """Read the training cameras in `path`, and the test cameras beside it if there are any."""
    test_path = find_entry(path.parent, _TEST_FILE)
    moments = _read_moments(path, "train" if test_path else None)
    if test_path:
        test_moments = _read_moments(test_path, "test")
        if len(test_moments) != len(moments):
            raise InputError(
                f"{test_path} has {len(test_moments)} times, but {path.name} has {len(moments)}. "
                "List the same times in both."
            )
        training_images = {listed_path(frame.name) for moment in moments for frame in moment}
        for frame in (frame for moment in test_moments for frame in moment):
            if listed_path(frame.name) in training_images:
                raise InputError(f"{test_path} and {path.name} both list {frame.name}. Keep each camera in one.")
        moments += test_moments
    listed = [frame for moment in moments for frame in moment]
    capture = assemble(path, FORMAT, listed, find_images(listed, [path.parent]), dynamic=True)
    return attach_own_masks(capture, _MASK_FOLDER)


def _read_moments(path: Path, split: Split | None) -> list[list[ListedFrame]]:
    """Return the frames of each time. A time is its position in the tables."""
    content = read_json(path)
    with fields.reading(path, "the top level"):
        size_hw = (fields.number(content, "h"), fields.number(content, "w"))
        VIEWS.check(sum(map(len, content["fn"])), path)
        rows = list(_side_by_side(path, {key: content[key] for key in ("fn", "k", "w2c")}, "times"))
    moments: list[list[ListedFrame]] = []
    times: dict[object, int] = {}
    for time, row in enumerate(rows):
        moments.append([])
        with fields.reading(path, f"time {time}"):
            for camera in _side_by_side(path, row, f"cameras at time {time}"):
                frame = _listed_frame(camera, size_hw)._replace(time=time, split=split)
                if times.setdefault(frame.name, time) != time:
                    raise InputError(f"{path} lists {frame.name} at times {times[frame.name]} and {time}. Correct one.")
                moments[-1].append(frame)
    return moments


def _side_by_side(path: Path, tables: Mapping[str, Any], unit: str) -> Iterator[dict[str, Any]]:
    """Yield the tables' first entries, then their second, and so on. `unit` says in an error what an entry is."""
    for key, table in tables.items():
        if not isinstance(table, list):
            raise TypeError(f"{key} is not a list")
        if len(table) != len(tables["fn"]):
            raise InputError(
                f'{path}: "fn" has {len(tables["fn"])} {unit}, but "{key}" has {len(table)}. Export the file again.'
            )
    return (dict(zip(tables, entries, strict=True)) for entries in zip(*tables.values(), strict=True))


def _listed_frame(camera: Mapping[str, Any], size_hw: tuple[float, float]) -> ListedFrame:
    """The conventions are ours: OpenCV's axes, and pixel centres at half-integers."""
    intrinsics_px = fields.intrinsics_from_matrix(camera["k"], "k", size_hw)
    name = f"{_IMAGE_FOLDER}/{fields.file_name(camera['fn'], 'fn')}"
    return ListedFrame(name, fields.invert_pose(fields.pose_matrix(camera["w2c"])), intrinsics_px, size_hw)
