"""COLMAP captures. Of several models, the one that places most of the photographs is read."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vision.core.errors import InputError, name_some
from vision.data.captures.assembly import FoundImage, Images, ListedFrame, assemble, find_images, same_aspect
from vision.data.captures.colmap_files import is_model_file, listed_frames
from vision.data.captures.colmap_layout import image_roots, model_folders
from vision.data.captures.ignore_masks import attach_mask_folder
from vision.data.captures.record import Capture, CaptureSource
from vision.data.captures.unplaced import unplaced_warnings

FORMAT = "colmap"


class _Model(NamedTuple):
    folder: Path
    listed: list[ListedFrame]
    images: Images


def sources(path: Path) -> list[CaptureSource]:
    """Find the capture whose folder is `path`, or whose model holds the file `path`."""
    folders = [path.parent] if is_model_file(path) else model_folders(path)
    return [CaptureSource(folders[0], FORMAT, partial(read, folders, path))] if folders else []


def read(folders: Sequence[Path], root: Path) -> Capture:
    """Read the best of the models below `root`. COLMAP writes several when it cannot join all the photographs."""
    models = []
    errors = []
    for folder in folders:
        try:
            listed = listed_frames(folder)
        except InputError as error:
            errors.append(error)
            continue
        models.append(_Model(folder, listed, find_images(listed, image_roots(folder, root))))
    if not models:
        raise errors[0]
    best = max(models, key=_fit)
    warnings = [f"Left out a COLMAP model that cannot be read. {error}" for error in errors]
    if len(models) > 1:
        others = [f"{model.folder} ({_fit(model)[0]})" for model in models if model is not best]
        warnings.append(
            f"There are {len(models)} COLMAP models; using the largest that fits the images, {best.folder} "
            f"({_fit(best)[0]} views), and not {name_some(others, 3)}. To use another, name its images file."
        )
    warnings += unplaced_warnings(best.folder, best.images)
    return attach_mask_folder(assemble(best.folder, FORMAT, best.listed, best.images, dynamic=False, warnings=warnings))


def _fit(model: _Model) -> tuple[int, int]:
    """Count the images that are there in the shape that the model states, and then all that are there."""
    rows = zip(model.listed, model.images, strict=True)
    sizes = [(frame.size_hw, image.header) for frame, image in rows if isinstance(image, FoundImage)]
    fitting = 0
    for stated_hw, header in sizes:
        shapes = [header.size_hw, header.size_hw[::-1]] if header.rotated_90 else [header.size_hw]
        if stated_hw and min(stated_hw) > 0:
            fitting += any(same_aspect(stated_hw, shape) for shape in shapes)
    return fitting, len(sizes)
