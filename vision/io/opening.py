"""Choosing the reader for a path."""

from pathlib import Path

from vision.errors import InputError
from vision.io.folder_footage import FrameFolder
from vision.io.footage import Footage
from vision.io.video_footage import VideoFile


def open_footage(path: Path, fps: float | None = None) -> Footage:
    """A video or a folder of frames. `fps` replaces its own times."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return FrameFolder(path, fps) if path.is_dir() else VideoFile(path, fps)
