"""The layout of Nerfies, which HyperNeRF and DyCheck extend: an image and a camera file for each item of a list.

Cameras keep the coordinates of their files. scene.json holds only the normalisation that the authors' networks use.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vision.core.errors import InputError
from vision.data.captures import fields, llff
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.motion_masks import attach_own_masks
from vision.data.captures.nerfies_items import DATASET_FILE, read_items
from vision.data.captures.record import Capture, CaptureSource, Frame
from vision.data.finders import FileFinder
from vision.geometry.distortion import distortion_from
from vision.io.folders import find_entry, visible_entries
from vision.io.text import read_json

FORMAT = "nerfies"
_SCALE_FOLDER = re.compile(r"([0-9]{1,4})x", re.IGNORECASE)
_DYCHECK_ENTRIES = ("extra.json", "splits")
# DyCheck's own captures have the first. It adds the second to the others, for the split in their dataset.json.
_COVISIBILITY_SPLITS = ("val", "val_intl")


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder or dataset.json is `path`."""
    file = path if path.name.lower() == DATASET_FILE and path.is_file() else find_entry(path, DATASET_FILE)
    cameras = file and find_entry(file.parent, "camera")
    return [CaptureSource(file, FORMAT, partial(read, file, cameras))] if file and cameras else []


def read(path: Path, camera_folder: Path) -> Capture:
    """Read the items that dataset.json lists, with their largest images."""
    items = read_items(path)
    image_folder = _fullest_folder(_scale_folders(path.parent, "rgb"), [item.name for item in items])
    if image_folder is None:
        raise InputError(f"{path} has no images beside it. Put them in {path.parent / 'rgb' / '1x'}.")
    prefix = image_folder.relative_to(path.parent).as_posix()
    camera_files = FileFinder([camera_folder], (".json",)).find([f"{item.name}.json" for item in items])
    listed = []
    for item, camera_file in zip(items, camera_files, strict=True):
        if camera_file is None:
            missing = camera_folder / f"{item.name}.json"
            raise InputError(f"{missing} is missing, though {path.name} lists it. Restore it, or remove the item.")
        frame = _listed_frame(f"{prefix}/{item.name}.png", camera_file)
        listed.append(frame._replace(time=item.time, split=item.split))
    dynamic = len({item.time for item in items}) > 1
    capture = assemble(path, FORMAT, listed, find_images(listed, [path.parent]), dynamic=dynamic)
    # DyCheck's images come from coloured point clouds, and are transparent where the sensor gave no point.
    is_dycheck = any(find_entry(path.parent, name) for name in _DYCHECK_ENTRIES)
    frames = [replace(frame, stored=replace(frame.stored, has_holes=is_dycheck)) for frame in capture.frames]
    masks = _covisibility_masks(path.parent, [frame for frame in frames if frame.split == "test"])
    frames = [replace(frame, covisibility_mask=masks.get(frame)) for frame in frames]
    return attach_own_masks(replace(capture, frames=tuple(frames)), llff.MASK_FOLDER)


def _listed_frame(name: str, camera_file: Path) -> ListedFrame:
    """The file has OpenCV's axes and lens model, and describes the image at the scale 1x."""
    camera = read_json(camera_file)
    with fields.reading(camera_file, "the camera"):
        camera_from_world = np.array(camera["orientation"], np.float64).reshape(3, 3)
        position = np.array(camera["position"], np.float64).reshape(3)
        fx = fields.number(camera, "focal_length")
        fy = fx * fields.number(camera, "pixel_aspect_ratio", 1)
        cx, cy = fields.finite_numbers(camera["principal_point"], "principal_point", 2)
        width, height = fields.finite_numbers(camera["image_size"], "image_size", 2)
        fields.require_no_skew(fields.number(camera, "skew", 0), fy, (height, width))
        k1, k2, k3 = fields.finite_numbers(camera.get("radial_distortion") or [0, 0, 0], "radial_distortion", 3)
        tangential = camera.get("tangential") or camera.get("tangential_distortion") or [0, 0]  # The first is older.
        p1, p2 = fields.finite_numbers(tangential, "tangential_distortion", 2)
    pose = fields.pose_matrix(np.column_stack([camera_from_world.T, position]))
    return ListedFrame(name, pose, (fx, fy, cx, cy), (height, width), distortion_from([k1, k2, p1, p2, k3]))


def _covisibility_masks(root: Path, test_frames: Sequence[Frame]) -> Mapping[Frame, Path | None]:
    names = [frame.stored.path.stem for frame in test_frames]
    scales = _scale_folders(root, "covisible")
    candidates = [find_entry(scale, split) for scale in scales for split in _COVISIBILITY_SPLITS]
    folder = _fullest_folder([candidate for candidate in candidates if candidate], names)
    if folder is None:
        return {}
    files = FileFinder([folder]).find(names)
    for name, file in zip(names, files, strict=True):
        if file is None:
            raise InputError(f"{folder / name}.png is missing. Give every test frame a covisibility mask, or none.")
    return dict(zip(test_frames, files, strict=True))


def _scale_folders(root: Path, name: str) -> list[Path]:
    """Return folders such as `rgb/1x` and `rgb/2x`, with the largest images first."""
    parent = find_entry(root, name)
    folders = [entry for entry in visible_entries(parent) if _SCALE_FOLDER.fullmatch(entry.name)] if parent else []
    return sorted(folders, key=lambda folder: int(folder.name[:-1]))


def _fullest_folder(folders: Sequence[Path], names: Sequence[str]) -> Path | None:
    """Return the first of the folders that have an image for most of `names`, or None if none has any."""
    counts = {folder: sum(map(bool, FileFinder([folder]).find(names))) for folder in folders}
    return max((folder for folder in folders if counts[folder]), key=counts.__getitem__, default=None)
