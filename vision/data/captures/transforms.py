"""transforms.json, as instant-ngp, nerfstudio, DL3DV, Blender and D-NeRF write it."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch

from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.colmap_layout import model_folders
from vision.data.captures.ignore_masks import attach_listed_masks, attach_mask_folder
from vision.data.captures.manifest import read_entries
from vision.data.captures.record import Capture, CaptureSource, Intrinsics, Split
from vision.data.captures.transforms_lens import read_lens
from vision.data.captures.unplaced import unplaced_warnings
from vision.data.finders import listed_path
from vision.geometry.poses import flip_axes
from vision.io.folders import find_entry, natural_key
from vision.io.text import read_start

FORMAT = "transforms"


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder or JSON file is `path`."""
    if path.is_file() and path.suffix.lower() == ".json":
        is_transforms = path.name.lower().startswith("transforms") or '"transform_matrix"' in read_start(path, 65536)
        return [CaptureSource(path, FORMAT, partial(read, {None: path}))] if is_transforms else []
    for folder in filter(None, (path, find_entry(path, "nerfstudio"))):
        candidates = {split: find_entry(folder, f"transforms_{split}.json") for split in get_args(Split)}
        if not candidates["train"]:  # The whole file adds the frames that no split's file lists.
            candidates[None] = find_entry(folder, "transforms.json")
        files = {split: file for split, file in candidates.items() if file}
        if files:
            return [CaptureSource(next(iter(files.values())), FORMAT, partial(read, files))]
    return []


def read(files: Mapping[Split | None, Path]) -> Capture:
    """Read the file of each split, or under the key None the file of the whole capture."""
    listed: list[ListedFrame] = []
    for split, path in files.items():
        content, entries = read_entries(path)
        with fields.reading(path, "a list of file names"):
            lists = {key: content.get(f"{key}_filenames") or [] for key in get_args(Split)}
            split_of = {listed_path(name): key for key, names in lists.items() for name in names}
        taken = {frame.name for frame in listed} if split is None else set()
        for position, entry in enumerate(entries):
            with fields.reading(path, f"frame {position}"):
                frame = _listed_frame(fields.file_name(entry["file_path"]), content | entry)
            if frame.name not in taken:
                listed.append(frame._replace(split=split or split_of.get(listed_path(frame.name))))
    # Converters list frames in the order in which they were registered.
    listed.sort(key=lambda frame: natural_key(listed_path(frame.name).as_posix()))
    first = next(iter(files.values()))
    roots = [first.parent, *([first.parent.parent] if first.parent.name.lower() == "nerfstudio" else [])]
    dynamic = any(frame.time is not None for frame in listed)
    images = find_images(listed, roots)
    warnings = unplaced_warnings(first, images)
    if warnings and len(model_folders(first.parent)) > 1:  # nerfstudio converts the first, whatever its size.
        warnings.append("There are several COLMAP models beside it. `--format colmap` reads the largest.")
    capture = assemble(first, FORMAT, listed, images, dynamic=dynamic, warnings=warnings)
    if any(frame.ignore_mask for frame in listed):
        return attach_listed_masks(capture, roots)
    return attach_mask_folder(capture)


def _listed_frame(name: str, entry: Mapping[str, Any]) -> ListedFrame:
    """`entry` holds the frame's own fields over the file's. Its matrix is world from camera, with OpenGL axes."""
    _intrinsics(entry, 1, 1)  # Any missing field fails here, where its frame is known.
    return ListedFrame(
        name=name,
        world_from_camera=flip_axes(torch.from_numpy(fields.pose_matrix(entry["transform_matrix"]))).numpy(),
        intrinsics=partial(_intrinsics, entry),
        size_hw=fields.stated_size(entry),
        time=fields.optional_number(entry, "time", "frame_time"),
        distortion=read_lens(entry),
        ignore_mask=fields.optional_path(entry, "mask_path"),
    )


def _intrinsics(entry: Mapping[str, Any], height: float, width: float) -> Intrinsics:
    fx = _focal_length(entry, "x", width)
    fy = _focal_length(entry, "y", height)
    fx = fy if fx is None else fx
    if fx is None:
        raise KeyError("fl_x or camera_angle_x")
    return fx, fx if fy is None else fy, fields.number(entry, "cx", width / 2), fields.number(entry, "cy", height / 2)


def _focal_length(entry: Mapping[str, Any], axis: str, side: float) -> float | None:
    if entry.get(f"fl_{axis}") is not None:
        return fields.number(entry, f"fl_{axis}")
    angle = fields.optional_number(entry, f"camera_angle_{axis}")
    if angle is not None and not 1e-6 < angle < math.pi:
        raise ValueError(f"camera_angle_{axis} is {angle:g}; give it in radians, between 0 and π")
    return None if angle is None else side / (2 * math.tan(angle / 2))
