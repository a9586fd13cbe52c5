"""Dynamic Replica: a folder for each eye of a sequence, and one file of PyTorch3D cameras for a whole split."""

import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vision.core.errors import InputError, first_line, name_some
from vision.core.limits import TEXT_BYTES, VIEWS
from vision.data.captures import fields
from vision.data.captures.assembly import ListedFrame, assemble, find_images
from vision.data.captures.motion_masks import with_motion_masks
from vision.data.captures.numbered import frame_number
from vision.data.captures.record import Capture, CaptureSource, Intrinsics
from vision.data.finders import listed_path
from vision.io.folders import find_entry, visible_entries

FORMAT = "dynamicreplica"
_ANNOTATION_FILE = re.compile(r"frame_annotations_\w+\.(jgz|json)", re.IGNORECASE)
_EYE_FOLDER = re.compile(r"(.+)_source_(left|right)")
_FLIP_X_AND_Y = np.array([[-1.0], [-1.0], [1.0]])  # PyTorch3D's x points left, and its y up.
_CHUNK_BYTES = 2**24


def sources(path: Path) -> list[CaptureSource]:
    """Find the sequences of a split, given its folder or its annotations, or one sequence, given an eye's folder.

    They are found by their folders, because the annotations of the training split take long to parse.
    """
    named = _EYE_FOLDER.fullmatch(path.absolute().name)
    folder = path.absolute().parent if named or _ANNOTATION_FILE.fullmatch(path.name) else path
    entries = visible_entries(folder)
    files = tuple(entry for entry in entries if _ANNOTATION_FILE.fullmatch(entry.name))
    first_eyes: dict[str, Path] = {}
    for entry in entries if files else ():
        match = _EYE_FOLDER.fullmatch(entry.name)
        if match and (not named or named[1] == match[1]) and entry.is_dir():
            first_eyes.setdefault(match[1], entry)
    return [CaptureSource(eye, FORMAT, partial(read, eye, name, files)) for name, eye in first_eyes.items()]


def read(path: Path, sequence: str, files: tuple[Path, ...]) -> Capture:
    """Read a sequence from the first of `files` that lists it. `path` is the folder of one of its eyes."""
    file, annotations = _annotations_of(sequence, files)
    VIEWS.check(len(annotations), file)
    folder = path.parent
    missing_eyes = [eye for eye in ("left", "right") if not (folder / f"{sequence}_source_{eye}").is_dir()]
    listed = []
    for position, annotation in enumerate(map(json.loads, annotations)):
        if annotation.get("camera_name") not in missing_eyes:
            with fields.reading(file, f"entry {position} of {sequence}"):
                listed.append(_listed_frame(annotation, folder))
    capture = assemble(path, FORMAT, listed, find_images(listed, [folder]), dynamic=True)
    masks = [frame.motion_mask for frame in capture.frames]
    found = [mask and find_entry(mask.parent, mask.name) for mask in masks]
    masked = with_motion_masks(capture, found, path)
    return masked if any(found) else replace(masked, warnings=capture.warnings)  # Copies often leave all masks out.


def _listed_frame(annotation: Mapping[str, Any], folder: Path) -> ListedFrame:
    name = fields.file_name(annotation["image"]["path"], "the image's path")
    time = frame_number(listed_path(name).stem)
    if time is None:
        raise ValueError(f"the name {name} does not end in the number of its frame")
    height, width = fields.finite_numbers(annotation["image"]["size"], "the image's size", 2)
    mask_name = (annotation.get("mask") or {}).get("path")
    return ListedFrame(
        name=name,
        world_from_camera=_world_from_camera(annotation["viewpoint"]),
        intrinsics=_intrinsics_px(annotation["viewpoint"], height, width),
        size_hw=(height, width),
        time=time,
        motion_mask=folder / listed_path(fields.file_name(mask_name, "the mask's path")) if mask_name else None,
    )


def _world_from_camera(viewpoint: Mapping[str, Any]) -> NDArray[np.float64]:
    """PyTorch3D takes a point to the camera as a row, by x·R + T."""
    rotation = np.asarray(viewpoint["R"], dtype=np.float64).reshape(3, 3).T
    translation = np.asarray(viewpoint["T"], dtype=np.float64).reshape(3)
    camera_from_world = _FLIP_X_AND_Y * np.column_stack([rotation, translation])
    return fields.invert_pose(fields.pose_matrix(camera_from_world))


def _intrinsics_px(viewpoint: Mapping[str, Any], height: float, width: float) -> Intrinsics:
    """Convert from normalised device coordinates, which start at the image's centre and grow leftward and upward."""
    half_short_side = min(height, width) / 2
    units_px = {"ndc_isotropic": (half_short_side, half_short_side), "ndc_norm_image_bounds": (width / 2, height / 2)}
    convention = viewpoint["intrinsics_format"].lower()
    if convention not in units_px:
        raise ValueError(f"intrinsics_format is {convention}, not {' or '.join(units_px)}")
    unit_x, unit_y = units_px[convention]
    fx, fy = fields.finite_numbers(viewpoint["focal_length"], "focal_length", 2)
    px, py = fields.finite_numbers(viewpoint["principal_point"], "principal_point", 2)
    return fx * unit_x, fy * unit_y, width / 2 - px * unit_x, height / 2 - py * unit_y


def _annotations_of(sequence: str, files: tuple[Path, ...]) -> tuple[Path, list[str]]:
    for file in files:
        sequences = _read_split(file, file.stat().st_mtime_ns)
        if sequence in sequences:
            return file, sequences[sequence]
    raise InputError(
        f"{name_some(files)} has no frames of the sequence {sequence}. Move its folders to the split that lists it."
    )


@lru_cache(maxsize=4)
def _read_split(path: Path, _modified: int) -> dict[str, list[str]]:
    """Return each sequence's annotations, as JSON.

    The training split has about 300,000, and every loader process holds them. So each is cut down to the fields
    that are used as soon as it has been parsed, and kept as text, which is far smaller than Python's objects.
    """
    sequences = defaultdict(list)

    def set_aside(entry: dict[str, Any]) -> dict[str, Any] | None:
        if "sequence_name" not in entry:
            return entry
        used = {key: entry[key] for key in ("camera_name", "image", "mask", "viewpoint") if key in entry}
        sequences[str(entry["sequence_name"])].append(json.dumps(used, separators=(",", ":")))
        return None

    try:
        json.loads(_read_unpacked(path), object_hook=set_aside)
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not JSON ({first_line(error)}). Copy it again.") from error
    return dict(sequences)


def _read_unpacked(path: Path) -> bytearray:
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".jgz" else path.open("rb") as file:
        for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
            content += chunk
            TEXT_BYTES.check(len(content), path)
    return content
