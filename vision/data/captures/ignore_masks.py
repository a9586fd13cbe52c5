"""Finding a capture's masks of pixels to ignore, which are black there, as nerfstudio and COLMAP have them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from vision.core.console import log_warnings
from vision.core.errors import InputError, name_some
from vision.data.captures.loading import read_frame_mask
from vision.data.captures.record import Capture, Frame
from vision.data.finders import FileFinder, enclosing_image_folder
from vision.data.splits import evenly_spaced
from vision.io.folders import find_entry, fold_name, natural_key, visible_entries

_MASK_FOLDER = re.compile(r"masks(_[0-9]+)?", re.IGNORECASE)
_OTHER_MASK_FOLDER = re.compile(r"(?!.*motion).*mask.*", re.IGNORECASE)  # COLMAP's option takes any name.
_CAMERA_MASKS = ("camera_mask", "mask")  # One for all frames: after COLMAP's option, and as nerfstudio's crop writes it
_SAMPLED_MASKS = 8
_MAX_IGNORED_SHARE = 0.5  # Masks that hide more may well mark a subject instead.


def attach_listed_masks(capture: Capture, roots: Sequence[Path]) -> Capture:
    """Return `capture` with the mask that its pose file names for each frame replaced by that file under `roots`."""
    by_folder: dict[Path, dict[Frame, str]] = defaultdict(dict)
    for frame in capture.frames:
        if frame.ignore_mask:
            by_folder[frame.ignore_mask.parent][frame] = frame.ignore_mask.name
    if not by_folder:
        return capture
    masks: dict[Frame, Path] = {}
    for listed, names in by_folder.items():
        searches = (_find(folder, names) for folder in _candidate_folders(listed, roots))
        fullest = max(searches, key=len, default={})
        masks.update(fullest)
    lost = [frame.ignore_mask for frame in capture.frames if frame.ignore_mask and frame not in masks]
    warnings = [f"{len(lost)} masks are missing, so their frames are used whole: {name_some(lost, 3)}."] if lost else []
    share = _ignored_share(masks)
    if share == 1:
        warnings.append("The masks are all black, which would leave nothing to use, so they are not used.")
        masks = {}
    elif share > _MAX_IGNORED_SHARE:
        warnings.append(
            f"The masks hide {share:.0%} of their frames. Black is ignored: if white should be, invert them."
        )
    return _with_masks(capture, masks, warnings)


def attach_mask_folder(capture: Capture) -> Capture:
    """Return `capture` with the masks that lie beside its images, though no file names them, and say how they count."""
    image_folder = _image_folder(capture)
    root = image_folder if _mask_folders(image_folder) else image_folder.parent
    masks = _find_beside_images(capture.frames, image_folder, root)
    camera_mask = _find_camera_mask(root)
    if camera_mask:
        masks = dict.fromkeys(capture.frames, camera_mask) | masks
    if not masks:
        unused = [f"{folder} is not used: no image in it is named after a frame." for folder in _mask_folders(root)[:1]]
        return _with_masks(capture, {}, unused)

    source = os.path.commonpath([mask.absolute() for mask in masks.values()])
    try:
        share = _ignored_share(masks)
    except InputError as error:
        return _with_masks(capture, {}, [f"The masks in {source} are not used. {error}"])
    has_colmap_names = all(_has_colmap_name(frame, mask) or mask == camera_mask for frame, mask in masks.items())
    if share == 1 or (share > _MAX_IGNORED_SHARE and not has_colmap_names):
        warning = (
            f"The masks in {source} are {share:.0%} black, so they seem to mark a subject, and are not used. If black "
            "is to be ignored, name them as COLMAP does (a.jpg.png). If white moves, pass them as --motion-masks."
        )
        return _with_masks(capture, {}, [warning])
    note = (
        f"Took {source} for masks of pixels to ignore, in {len(masks)} of {len(capture.frames)} frames. "
        f"Their black parts, about {share:.0%}, are not used. If they mean something else, rename them."
    )
    return _with_masks(capture, masks, [note])


def without_hidden_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Leave out and name the frames whose masks are all black. This decodes every mask, so the readers do not."""
    shown = [frame for frame in frames if not _is_hidden(frame, frame.ignore_mask)]
    if not shown:
        raise InputError(f"The masks of all input frames, such as {frames[0].ignore_mask}, are black. Remove them.")
    kept = set(shown)
    hidden = [frame.name for frame in frames if frame not in kept]
    if hidden:
        log_warnings([f"Left out {len(hidden)} frames whose masks are all black: {name_some(hidden)}."])
    return shown


def _is_hidden(frame: Frame, mask: Path | None) -> bool:
    return mask is not None and not read_frame_mask(mask, frame).any()


def _image_folder(capture: Capture) -> Path:
    """Return the folder that holds all the images, whose subfolders those of the masks mirror."""
    parents = {frame.stored.path.parent for frame in capture.frames}
    common = Path(os.path.commonpath([parent.absolute() for parent in parents]))
    return enclosing_image_folder(common, capture.path) or common


def _find_beside_images(frames: Sequence[Frame], image_folder: Path, root: Path) -> dict[Frame, Path]:
    """Find the masks in the fullest `masks` folder of `root`, or else those with COLMAP's names in a similar one."""
    folders = [*_mask_folders(root, _OTHER_MASK_FOLDER), *_mask_folders(root / "colmap", _OTHER_MASK_FOLDER)]
    if not folders:
        return {}
    names = {frame: frame.stored.path.absolute().relative_to(image_folder).as_posix() for frame in frames}
    masks = max((_find(folder, names) for folder in _mask_folders(root)), key=len, default={})
    return masks or max((_find_by_colmap_names(folder, names) for folder in folders), key=len)


def _find_camera_mask(root: Path) -> Path | None:
    in_folders = [FileFinder([folder]).find([name])[0] for folder in _mask_folders(root) for name in _CAMERA_MASKS]
    return next(filter(None, in_folders), None) or find_entry(root, "camera_mask.png")


def _candidate_folders(listed: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield where a listed folder may be: without more and more of its start, and as `masks_2` for `masks`."""
    parts = listed.parts[1:] if listed.anchor else listed.parts
    for root in roots:
        for dropped in range(max(1, len(parts))):
            folders = [root]
            for part in parts[dropped:]:
                scaled = _mask_folders(folders[0]) if folders and _MASK_FOLDER.fullmatch(part) else []
                folders = [*filter(None, (find_entry(folder, part) for folder in folders)), *scaled]
            yield from dict.fromkeys(folders)
    if listed.anchor:  # This comes last, so that a copy of a capture uses its own masks.
        yield listed


def _mask_folders(root: Path, pattern: re.Pattern[str] = _MASK_FOLDER) -> list[Path]:
    folders = [entry for entry in visible_entries(root) if pattern.fullmatch(entry.name) and entry.is_dir()]
    return sorted(folders, key=lambda folder: natural_key(folder.name))


def _find(folder: Path, names: dict[Frame, str]) -> dict[Frame, Path]:
    """Find the files in `folder`, with any image ending or with one added. An image is never its own mask."""
    rows = zip(names, FileFinder([folder]).find(list(names.values())), strict=True)
    return {frame: file for frame, file in rows if file and not file.samefile(frame.stored.path)}


def _find_by_colmap_names(folder: Path, names: dict[Frame, str]) -> dict[Frame, Path]:
    return {frame: mask for frame, mask in _find(folder, names).items() if _has_colmap_name(frame, mask)}


def _has_colmap_name(frame: Frame, mask: Path) -> bool:
    return fold_name(mask.stem) == fold_name(frame.stored.path.name)


def _ignored_share(masks: dict[Frame, Path]) -> float:
    """Estimate how much of their frames the masks hide. It is 1 only if all are black."""
    sampled = evenly_spaced(list(masks), _SAMPLED_MASKS)
    share = fmean([1 - read_frame_mask(masks[frame], frame).mean() for frame in sampled] or [0])
    if share == 1 and not all(_is_hidden(*pair) for pair in masks.items()):  # Others may lie between the samples.
        return 1 - 1 / len(masks)
    return share


def _with_masks(capture: Capture, masks: dict[Frame, Path], warnings: list[str]) -> Capture:
    frames = tuple(replace(frame, ignore_mask=masks.get(frame)) for frame in capture.frames)
    return replace(capture, frames=frames, warnings=(*capture.warnings, *warnings))
