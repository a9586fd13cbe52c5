"""The photographs that lie among a capture's images, and that structure from motion never placed."""

import re
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

from vision.core.errors import name_some
from vision.data.captures.assembly import FoundImage, Images
from vision.data.captures.colmap_layout import folder_of_originals
from vision.data.finders import enclosing_image_folder
from vision.io.folders import fold_name, natural_key, search_tree, visible_entries
from vision.io.images import IMAGE_SUFFIXES

_DERIVED = re.compile(r"(?<![a-z])(mask|depth|disp|normal|alpha|seg|thumb|thumbnail|preview)s?(?![a-z])")


def unplaced_warnings(pose_file: Path, images: Images) -> list[str]:
    """Return a warning that counts and names the photographs without a pose, if there are any."""
    files = [image.stored.path if isinstance(image, FoundImage) else image.file for image in images]
    listed = {file.absolute() for file in files if file}
    tree_around = cache(partial(enclosing_image_folder, pose_file=pose_file))
    keys: dict[Path, set[str]] = defaultdict(set)
    for file in listed:
        folder = tree_around(file.parent) or file.parent
        keys[folder].add(_key(file, folder))
    unplaced = []
    for folder, listed_keys in keys.items():
        # Elsewhere than in a folder of images, subfolders hold other things.
        unplaced += _unlisted(folder, listed_keys, nested=tree_around(folder) is not None)
    if not unplaced:
        return []
    names = name_some(sorted(unplaced, key=natural_key))
    total = len(listed) + len(unplaced)
    warning = f"{len(unplaced)} of {total} photographs have no pose in {pose_file}, and are left out: {names}."
    advice = " If they belong to the scene, find the poses again, with more overlap between the photographs."
    return [warning + advice if len(unplaced) > len(listed) else warning]


def _unlisted(folder: Path, listed_keys: set[str], *, nested: bool) -> list[str]:
    """Name the other photographs in `folder`, or among the originals of which it holds undistorted copies."""
    names = _image_names(folder, nested=nested)
    originals = folder_of_originals(folder) if nested else None
    if originals:  # COLMAP undistorts only the photographs that it placed.
        original_names = _image_names(originals, nested=True)
        if listed_keys <= original_names.keys():
            names |= original_names
    usual_words = {word for key in listed_keys for word in _DERIVED.findall(key)}  # Photographs of a mask, say
    others = {key: name for key, name in names.items() if key not in listed_keys}
    return [name for key, name in others.items() if usual_words.issuperset(_DERIVED.findall(key))]


def _image_names(folder: Path, *, nested: bool) -> dict[str, str]:
    """Map the key of each image in `folder` to a name for messages."""
    files = search_tree(folder, _visit) if nested else _visit(folder)[0]
    return {_key(file, folder): file.relative_to(folder.parent).as_posix() for file in files}


def _visit(folder: Path) -> tuple[list[Path], list[Path]]:
    entries = visible_entries(folder)
    images = [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
    return images, [entry for entry in entries if entry.suffix.lower() not in IMAGE_SUFFIXES and entry.is_dir()]


def _key(file: Path, folder: Path) -> str:
    """Identify a photograph within `folder`: `a.jpg`, its copy `a.png` and its mask `a.jpg.png` are one."""
    key = fold_name(file.relative_to(folder).as_posix())
    while key.endswith(IMAGE_SUFFIXES):
        key = key.rpartition(".")[0]
    return key
