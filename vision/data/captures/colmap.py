"""COLMAP sparse models, binary and text. Only the cameras are read."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vision.data.captures.assembly import assemble, find_images
from vision.data.captures.colmap_files import is_model_file, listed_frames, model_files
from vision.data.captures.record import Capture, CaptureSource
from vision.data.finders import image_folders
from vision.io.folders import visible_entries

FORMAT = "colmap"
_MODEL_FOLDERS = (".", "sparse", "colmap/sparse", "dense/sparse", "dense/0/sparse")


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder is `path`, or whose model holds the file `path`."""
    models = [path.parent] if is_model_file(path) else model_folders(path)
    return [CaptureSource(models[0], FORMAT, partial(read, models))] if models else []


def model_folders(root: Path) -> list[Path]:
    """Return the folders that hold a model: `root` itself, its `sparse` folder, or the numbered ones in that."""
    for folder in (root / name for name in _MODEL_FOLDERS):
        numbered = [entry for entry in visible_entries(folder) if entry.name.isdecimal() and folder.name == "sparse"]
        models = list(filter(model_files, numbered))
        if models or model_files(folder):
            return models or [folder]
    return []


def read(models: Sequence[Path]) -> Capture:
    """Read the largest of `models`. COLMAP writes several when it cannot join all the photographs."""
    listings = {folder: listed_frames(folder) for folder in models}
    folder, listed = max(listings.items(), key=lambda listing: len(listing[1]))
    warnings = [f"There are {len(models)} COLMAP models; using the largest, {folder}."] if len(models) > 1 else []
    ancestors = [folder, *folder.absolute().parents[:3]]
    nearest = next(filter(image_folders, ancestors), None)
    images = find_images(listed, [nearest] if nearest else ancestors[::-1])
    return assemble(folder, FORMAT, listed, images, dynamic=False, warnings=warnings)
