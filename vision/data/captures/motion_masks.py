"""Pairing a capture's frames with a folder of masks of what moves. A mask that could be another frame's is not used."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vision.core.errors import InputError, name_some
from vision.data.captures.record import Capture, Frame
from vision.data.finders import listed_path
from vision.io.folders import find_entry, fold_name, search_tree, visible_entries
from vision.io.images import IMAGE_SUFFIXES
from vision.io.video import VIDEO_SUFFIXES, VideoReader

Key = tuple[str, ...]  # The folders and the stem by which a frame and its mask are paired.
_NUMBERED = re.compile(r"(.*?)[-_ .]?([0-9]{1,9})")


def attach_motion_masks(capture: Capture, folder: str | os.PathLike[str]) -> Capture:
    """Return `capture` with the masks in `folder` in place of any of its own, and a warning if some inputs have none.

    The mask of `images/left/a.jpg` is `a.png` or `a.jpg.png`, below as many of the image's folders as tell it from the
    other images. That of a video's frame is numbered from 0, as `00012.png`, or as `cam01/00012.png` in a rig.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder that holds the motion masks.")
    masks = _match_masks(capture, folder)
    if not any(masks):
        example = "/".join(_frame_keys(capture, capture.frames[0])[0])
        raise InputError(
            f"No image in {folder} is named as the mask of one frame of {capture.path}. "
            f"The mask of {capture.frames[0].name} would be {folder / example}.png."
        )
    return with_motion_masks(capture, masks, folder)


def attach_own_masks(capture: Capture, folder_name: str) -> Capture:
    """Return `capture` with the masks in the folder that its layout keeps beside the pose file, if there is one."""
    folder = find_entry(capture.path.parent, folder_name)
    return with_motion_masks(capture, _match_masks(capture, folder), folder) if folder else capture


def with_motion_masks(capture: Capture, masks: Sequence[Path | None], source: Path) -> Capture:
    """Give each frame its mask, and warn about the input frames for which `source` has none."""
    frames = tuple(replace(frame, motion_mask=mask) for frame, mask in zip(capture.frames, masks, strict=True))
    inputs = [frame for frame in frames if frame.split in (None, "train")]
    bare = [frame.name for frame in inputs if frame.motion_mask is None]
    warning = f"{source} has no motion mask for {len(bare)} of {len(inputs)} input frames: {name_some(bare)}."
    return replace(capture, frames=frames, warnings=(*capture.warnings, warning) if bare else capture.warnings)


def _match_masks(capture: Capture, folder: Path) -> list[Path | None]:
    videos = {_video_of(capture, frame) for frame in capture.frames}
    own_images = {frame.stored.path.resolve() for frame in capture.frames}
    files: dict[Key, list[Path]] = defaultdict(list)
    for file in search_tree(folder, _visit):
        if file.resolve() not in own_images:
            key = _name_key(file.relative_to(folder).as_posix())
            files[key if None in videos else _numbered_key(key, videos)].append(file)
    for video in filter(None, videos):
        _check_numbering(video, files, alone=len(videos) == 1)
    candidates = [_frame_keys(capture, frame) for frame in capture.frames]
    uses = Counter(key for keys in candidates for key in keys)
    masks: list[Path | None] = []
    for frame, keys in zip(capture.frames, candidates, strict=True):
        found = next((files[key] for key in keys if uses[key] == 1 and key in files), [])
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} are both named as the mask of {frame.name}. Remove one.")
        masks.append(found[0] if found else None)
    return masks


def _visit(path: Path) -> tuple[list[Path], list[Path]]:
    entries = visible_entries(path)
    images = [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
    return images, [entry for entry in entries if entry.is_dir()]


def _video_of(capture: Capture, frame: Frame) -> Path | None:
    """Return the video that a frame is in, or that it was taken from to find its pose."""
    if frame.stored.video_index is not None:
        return frame.stored.path
    return capture.path if capture.path.suffix.lower() in VIDEO_SUFFIXES else None


def _frame_keys(capture: Capture, frame: Frame) -> list[Key]:
    """List the keys that a frame's mask may have, from the most specific."""
    key = _name_key(frame.name)
    video = _video_of(capture, frame)
    if video:
        key = _numbered_key(key, {video})
    return [key[start:] for start in range(len(key))]


def _name_key(name: str) -> Key:
    *folders, stem = listed_path(fold_name(name)).parts
    while stem.endswith(IMAGE_SUFFIXES):
        stem = stem.rpartition(".")[0]
    return (*(folder for folder in folders if folder not in ("/", "images")), stem)


def _numbered_key(key: Key, videos: set[Path | None]) -> Key:
    """Reduce a stem such as `frame_012` to its number, and keep its start only if that is the name of a video."""
    match = _NUMBERED.fullmatch(key[-1])
    if not match:
        return key
    names_video = any(video and fold_name(video.stem) == match[1] for video in videos)
    folders = (match[1],) if names_video else key[:-1]
    return (*folders, f"{int(match[2]):05d}")


def _check_numbering(video: Path, files: dict[Key, list[Path]], alone: bool) -> None:
    """Refuse masks that count from 1, as FFmpeg's frames do. Each would be paired with the frame after its own."""
    folders = [(fold_name(video.stem),), *([()] if alone else [])]
    if any((*folder, "00000") in files for folder in folders):
        return
    with VideoReader(video) as reader:
        count = len(reader.timestamps)
    for folder in folders:
        for file in files.get((*folder, f"{count:05d}"), []):
            raise InputError(
                f"{file} is numbered beyond the {count} frames of {video}, so the masks seem to count from 1. "
                "Number them from 0, as FFmpeg does with `-start_number 0`."
            )
