"""From what a pose file states to a `Capture`: find the images, fit the intrinsics to them, report what is skipped."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vision.core.errors import InputError, name_some
from vision.data.captures.record import Capture, Frame, Intrinsics, Split, StoredPixels
from vision.data.captures.strays import find_strays
from vision.data.finders import FileFinder, downscale_factor, listed_path
from vision.geometry.distortion import Distortion
from vision.geometry.poses import nearest_orthogonal
from vision.io.images import ImageHeader, read_header
from vision.io.report import ReadReport

_MIN_FOV_DEGREES = 0.2
_MAX_FOV_DEGREES = 170
_TIMED_EVEN_IF_STILL = ("fsm", "transforms")  # The other formats have times only if the scene moves.


class ListedFrame(NamedTuple):
    """One frame as its pose file states it, converted to OpenCV camera axes."""

    name: str
    world_from_camera: NDArray[np.float64]
    intrinsics: Intrinsics | Callable[[float, float], Intrinsics]  # For `size_hw`, or from the height and width.
    size_hw: tuple[float, float] | None = None
    distortion: Distortion | None = None
    time: float | None = None
    split: Split | None = None
    motion_mask: Path | None = None
    ignore_mask: Path | None = None


class FoundImage(NamedTuple):
    """The image of a listed frame."""

    name: str
    stored: StoredPixels
    header: ImageHeader
    downscale: float = 1  # What the folder's name says, for pose files that state no size.


class Unusable(NamedTuple):
    """Why a listed frame is skipped. `cause` completes the sentence "Skipped 3 frames …"."""

    cause: str
    hint: str = ""
    file: Path | None = None


Images = list[FoundImage | Unusable]  # One for each listed frame.


def find_images(listed: Sequence[ListedFrame], roots: Sequence[Path]) -> Images:
    """Find each frame's image file under `roots`, and read its header."""
    finder = FileFinder(roots)
    images: Images = []
    for frame, file in zip(listed, finder.find([frame.name for frame in listed]), strict=True):
        if file is None:
            hint = "" if images else f"Tried {finder.tried(frame.name)}, with any image ending."
            images.append(Unusable("whose images are missing", hint))
            continue
        name = file.relative_to(roots[0]) if file.is_relative_to(roots[0]) else file
        downscale = downscale_factor(file.parent) / downscale_factor(listed_path(frame.name).parent)
        images.append(probe_image(name.as_posix(), StoredPixels(file), downscale))
    return images


def probe_image(name: str, stored: StoredPixels, downscale: float = 1) -> FoundImage | Unusable:
    """Read the header of an image, or say that it is damaged."""
    try:
        header = read_header(stored.path if stored.encoded is None else stored.encoded)
    except InputError as error:
        return Unusable("whose images are damaged", str(error), stored.path)
    return FoundImage(name, stored, header, downscale)


def assemble(
    path: Path, format: str, listed: list[ListedFrame], images: Images, *, dynamic: bool, warnings: Sequence[str] = ()
) -> Capture:
    """Pair each listed frame with its image. Without times, the order of `listed` becomes the order of time."""
    if not listed:
        raise InputError(f"{path} lists no frames. Export it again once the cameras have been solved.")
    untimed = [frame.name for frame in listed if frame.time is None]
    if 0 < len(untimed) < len(listed):
        raise InputError(f"{path} gives times to some frames but not to {name_some(untimed)}. Give all or none a time.")
    frames: dict[object, Frame] = {}
    report = ReadReport()
    stretched = []
    for position, (entry, image) in enumerate(zip(listed, images, strict=True)):
        frame = image if isinstance(image, Unusable) else _build_frame(path, entry, image, position)
        if isinstance(frame, Unusable):
            report.skip(entry.name, frame.cause)
        elif frames.setdefault((frame.stored.path, frame.stored.video_index, frame.name), frame) is not frame:
            report.skip(entry.name, "listed a second time")
        elif entry.size_hw and not same_aspect(entry.size_hw, frame.size_hw):
            stretched.append(frame.name)
    usable = list(frames.values())
    strays = find_strays(usable) if usable else []
    for frame in strays:
        report.skip(frame.name, "whose cameras lie far from all the others")
    notes = report.sentences(f"Skipped {{count}} of {len(listed)} frames {{reason}}: {{names}}.", max_names=5)
    if not frames:
        hint = next((image.hint for image in images if isinstance(image, Unusable) and image.hint), "")
        raise InputError(f"{path} has no usable frame. {' '.join(notes)} {hint}".strip())
    if stretched:
        notes.append(
            f"{len(stretched)} images have another shape than the pose file states, and are taken to be stretched. "
            f"If they were cropped, their intrinsics are wrong: {name_some(stretched)}."
        )
    in_order = tuple(sorted((frame for frame in usable if frame not in strays), key=lambda frame: frame.time))
    motion_seen = dynamic and format not in _TIMED_EVEN_IF_STILL
    return Capture(path, format, in_order, not untimed, dynamic, (*warnings, *notes), motion_seen)


def check_intrinsics(path: Path, name: str, intrinsics_px: Intrinsics, size_hw: tuple[int, int]) -> None:
    """Refuse intrinsics that no camera has, and name the usual cause."""
    fx, fy, cx, cy = intrinsics_px
    height, width = size_hw
    fovs = [math.degrees(2 * math.atan2(side / 2, focal)) for side, focal in ((width, fx), (height, fy))]
    looks_normalised = 0 < min(cx, cy) <= max(cx, cy) <= 1 and min(size_hw) > 8 and max(fx, fy) < 20
    centre_is_near = -width / 4 <= cx <= 1.25 * width and -height / 4 <= cy <= 1.25 * height
    if looks_normalised or (min(fx, fy) > 0 and max(fovs) > _MAX_FOV_DEGREES):
        cause = "They look normalised, or in millimetres: give all four in pixels"
    elif min(fx, fy) <= 0:
        cause = "Focal lengths must be positive; a negative one stands for flipped camera axes"
    elif not (min(fovs) >= _MIN_FOV_DEGREES and centre_is_near):
        cause = "They may be in pixels where the format wants them normalised, or be meant for a larger image"
    else:
        return
    raise InputError(
        f"{path}: the intrinsics of {name} come to fx={fx:.4g}, fy={fy:.4g}, cx={cx:.4g}, cy={cy:.4g} pixels, "
        f"which is implausible for a {width}×{height} image. {cause}."
    )


def rigid_pose(pose: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return `pose` with an exactly orthogonal rotation, or None if it is far from any. Scaled cameras are common."""
    if not np.isfinite(pose).all():
        return None
    singular_values = np.linalg.svd(pose[:3, :3], compute_uv=False)
    rigid = pose.copy()
    rigid[:3, :3] = nearest_orthogonal(torch.from_numpy(pose[:3, :3])).numpy()
    return rigid if singular_values[-1] > 0.8 * singular_values[0] else None


def _build_frame(path: Path, entry: ListedFrame, image: FoundImage, position: int) -> Frame | Unusable:
    pose = rigid_pose(entry.world_from_camera)
    if pose is None:
        return Unusable("whose poses are not finite rigid motions")
    if entry.size_hw and min(entry.size_hw) <= 0:
        raise InputError(f"{path}: the size stated for {entry.name} is not positive. Correct it or leave it out.")
    stored = image.stored
    height, width = image.header.size_hw
    stated_hw = entry.size_hw or (height * image.downscale, width * image.downscale)
    if entry.size_hw and not same_aspect(stated_hw, (height, width)) and same_aspect(stated_hw, (width, height)):
        if not image.header.rotated_90:
            return Unusable("whose images were turned by 90° after their poses were found")
        stored = replace(stored, upright=not stored.upright)
        height, width = width, height
    fx, fy, cx, cy = entry.intrinsics(*stated_hw) if callable(entry.intrinsics) else entry.intrinsics
    scale_y = height / stated_hw[0]
    scale_x = width / stated_hw[1]
    intrinsics_px = (fx * scale_x, fy * scale_y, cx * scale_x, cy * scale_y)
    check_intrinsics(path, entry.name, intrinsics_px, (height, width))
    time = position if entry.time is None else entry.time
    return Frame(
        name=image.name,
        stored=stored,
        size_hw=(height, width),
        intrinsics_px=intrinsics_px,
        world_from_camera=pose,
        time=time,
        distortion=entry.distortion,
        split=entry.split,
        motion_mask=entry.motion_mask,
        ignore_mask=entry.ignore_mask,
    )


def same_aspect(stated_hw: tuple[float, float], actual_hw: tuple[int, int]) -> bool:
    """Tell whether one size is the other scaled, give or take rounding."""
    return abs(math.log(stated_hw[0] / stated_hw[1] * actual_hw[1] / actual_hw[0])) < 0.005 + 1.5 / min(actual_hw)
