"""Folders of images that are numbered by their frames."""

import re
from pathlib import Path

from vision.core.errors import InputError, name_some
from vision.io.folders import visible_entries
from vision.io.images import IMAGE_SUFFIXES

_FRAME_NAME = re.compile(r"(?:.*[^0-9])?([0-9]{1,9})")


def frame_number(stem: str) -> int | None:
    """Return the number that ends a file's name without its suffix, or None."""
    match = _FRAME_NAME.fullmatch(stem)
    return int(match[1]) if match else None


def numbered_images(folder: Path) -> list[tuple[int, Path]]:
    """List the images in a folder whose names end in a number, each after that number."""
    images = [file for file in visible_entries(folder) if file.suffix.lower() in IMAGE_SUFFIXES]
    numbered = ((frame_number(file.stem), file) for file in images)
    return [(number, file) for number, file in numbered if number is not None]


def require_pose_for_each(folder: Path, prefix: str, numbers: range, pose_file: Path) -> None:
    """Refuse frames numbered outside `numbers`. Poses carry no names, so the rest may be paired with wrong ones."""
    frames = [(number, file) for number, file in numbered_images(folder) if file.name.lower().startswith(prefix)]
    unposed = [file.name for number, file in frames if number not in numbers]
    if unposed:
        raise InputError(
            f"{pose_file} has poses for frames {numbers[0]} to {numbers[-1]}, but {folder} also holds "
            f"{name_some(unposed)}. Copy the poses again if they were cut short, or restore the frames' numbers."
        )
