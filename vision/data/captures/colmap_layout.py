"""Where COLMAP, hloc, nerfstudio and the scripts of 3DGS leave their models, and which images each model describes."""

import re
from functools import partial
from itertools import takewhile
from pathlib import Path

from vision.data.captures.colmap_files import model_files
from vision.data.finders import image_folders
from vision.io.folders import find_entry, natural_key, search_tree, visible_entries
from vision.io.images import IMAGE_SUFFIXES
from vision.io.video import VIDEO_SUFFIXES

_USUAL_PLACES = (".", "sparse", "colmap/sparse", "distorted/sparse", "dense/sparse", "dense/0/sparse")
_WORKSPACE = re.compile(r"sparse|colmap|dense|(un)?distorted|models|[0-9]{1,3}", re.IGNORECASE)
_ORIGINALS = "input"  # 3DGS keeps the photographs in it, and their undistorted copies in `images`.
_UNDISTORTED = ("dense", "undistorted")
_MIN_PHOTOGRAPHS = 3  # Fewer are taken for previews.
_MAX_DEPTH = 8
_USUAL_DEPTH = 3


def model_folders(root: Path) -> list[Path]:
    """Return the folders of the models of the capture at `root`, the shallowest first. A set of captures has none."""
    if not (_has_usual_model(root) or _has_photographs(root)):
        return []
    folders = search_tree(root, partial(_visit, root=root))
    return sorted(folders, key=lambda folder: (len(folder.parts), natural_key(folder.as_posix())))


def image_roots(model: Path, root: Path) -> list[Path]:
    """Return the folders under which to look for the images of a model that was found from `root`."""
    ancestors = [model, *model.absolute().parents]
    workspace_depth = len(list(takewhile(lambda folder: _WORKSPACE.fullmatch(folder.name), ancestors)))
    usual_depth = _USUAL_DEPTH + 2 * (model.parent.name == "models")  # hloc's `models/1` looks as far as its parent.
    ancestors = ancestors[: 1 + max(usual_depth, workspace_depth, len(model.parts) - len(root.parts))]
    below = model
    for folder in ancestors:
        originals = find_entry(folder, _ORIGINALS)
        if below.name.lower() == "distorted" and (originals or find_entry(folder, "sparse")):
            return [originals or folder / _ORIGINALS]
        if image_folders(folder):
            return [folder]
        if originals and _is_folder_of_photographs(originals):
            return [originals]
        below = folder
    return ancestors[::-1]


def folder_of_originals(image_folder: Path) -> Path | None:
    """Return the folder of the photographs whose undistorted copies `image_folder` may hold."""
    workspace = image_folder.parent
    if workspace.name.isdecimal() and workspace.parent.name.lower() in _UNDISTORTED:
        workspace = workspace.parent
    if workspace.name.lower() not in _UNDISTORTED:
        return find_entry(workspace, _ORIGINALS)
    return find_entry(workspace.parent, _ORIGINALS) or next(iter(image_folders(workspace.parent)), None)


def _has_usual_model(root: Path) -> bool:
    places = [root / name for name in _USUAL_PLACES]
    numbered = [entry for place in places if place.name == "sparse" for entry in visible_entries(place)]
    return any(map(model_files, [*places, *(entry for entry in numbered if entry.name.isdecimal())]))


def _visit(folder: Path, root: Path) -> tuple[list[Path], list[Path]]:
    below = _subfolders(folder) if len(folder.parts) - len(root.parts) < _MAX_DEPTH else []
    return [folder] if model_files(folder) else [], [entry for entry in below if not _is_another_capture(entry)]


def _is_another_capture(folder: Path) -> bool:
    """Tell a folder with images or videos of its own from COLMAP's workspaces, which may hold undistorted copies."""
    name = folder.parent.name if folder.name.isdecimal() else folder.name
    if name.lower() in ("sparse", "colmap", "distorted", *_UNDISTORTED):
        return False
    if any(entry.suffix.lower() in VIDEO_SUFFIXES for entry in visible_entries(folder)):
        return True
    return _has_photographs(folder) or any(map(_is_folder_of_photographs, _subfolders(folder)))


def _has_photographs(folder: Path) -> bool:
    return bool(image_folders(folder)) or any(map(_is_folder_of_photographs, (folder, folder / _ORIGINALS)))


def _is_folder_of_photographs(folder: Path) -> bool:
    return sum(entry.suffix.lower() in IMAGE_SUFFIXES for entry in visible_entries(folder)) >= _MIN_PHOTOGRAPHS


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in visible_entries(folder) if entry.suffix.lower() not in IMAGE_SUFFIXES and entry.is_dir()]
