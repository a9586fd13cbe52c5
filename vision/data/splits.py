"""Holding data out: by scene in a set of captures, by view or by camera in a single one."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median_low
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vision.data.captures.mixture import DataSet
from vision.data.captures.record import CaptureSource, Frame

logger = logging.getLogger(__name__)
Item = TypeVar("Item")
_FOLDER_SPLITS = {"val": "val", "valid": "val", "validation": "val", "test": "test"}
_VALIDATION_FRACTION = 0.1
_MIN_RIG_CAMERAS = 3  # So that two are left for stereo when one is held out.


class Splits(NamedTuple, Generic[Item]):
    """The training, validation and test parts of a data set."""

    train: list[Item]
    val: list[Item]
    test: list[Item]


def split_views(frames: Sequence[Frame]) -> Splits[Frame]:
    """Keep the splits that a capture gives. Otherwise every 8th view is for testing and every 16th for validation.

    A rig gives up whole cameras instead, because a fixed camera's other frames would show nearly the held-out image.
    Training and evaluation both split with this, so a test view is never trained on.
    """
    given = {name: [frame for frame in frames if frame.split == name] for name in Splits._fields}
    rest = [frame for frame in frames if frame.split in (None, "train")]
    test = given["test"] or _hold_out_views(rest, step=8)
    held_out = set(test)
    val = given["val"] or _hold_out_views([frame for frame in rest if frame not in held_out], step=14)
    held_out.update(val)
    return Splits([frame for frame in rest if frame not in held_out], val, test)


def group_by_camera(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group the frames that have the very same pose and intrinsics, as those of a fixed camera do."""
    cameras = defaultdict(list)
    for frame in frames:
        cameras[(*frame.world_from_camera.flat, *frame.intrinsics_px)].append(frame)
    return list(cameras.values())


def is_rig(frames: Sequence[Frame]) -> bool:
    """Tell whether the frames come from three or more fixed cameras, most of which took several."""
    cameras = group_by_camera(frames)
    return len(cameras) >= _MIN_RIG_CAMERAS and median_low(map(len, cameras)) > 1


def split_scenes(sources: Sequence[CaptureSource], root: Path) -> Splits[CaptureSource]:
    """Keep splits that folders below `root` name. Without a validation folder, a tenth is held out by name."""
    train, val, test = _split_by_folder(sources, root)
    if not val and len(train) > 1:
        by_hash = sorted(train, key=partial(_scene_hash, base=_base(root)))
        count = max(1, round(_VALIDATION_FRACTION * len(train)))
        return Splits(by_hash[count:], by_hash[:count], test)
    return Splits(train, val, test)


def split_data_set(sources: Sequence[CaptureSource], data_set: DataSet) -> Splits[CaptureSource]:
    """Split one set of a mixture, by the split that it is given, else by its folders, else by its scenes' names.

    A scene's name alone decides whether it is held out, so it keeps its split while the set grows or shrinks.
    """
    if data_set.split:
        return Splits(*(list(sources) if name == data_set.split else [] for name in Splits._fields))
    train, val, test = _split_by_folder(sources, data_set.path)
    if val:
        return Splits(train, val, test)
    base = _base(data_set.path)
    hashes = [_scene_hash(source, base) for source in train]
    held_out = {value for value in hashes if value < data_set.val_fraction}
    if data_set.val_fraction and hashes and not held_out:  # A small set still gives one scene to validation,
        held_out = {min(hashes)}
    if held_out and held_out == set(hashes):  # and keeps one for training.
        held_out.remove(max(hashes))
    kept = [source for source, value in zip(train, hashes, strict=True) if value not in held_out]
    val = [source for source, value in zip(train, hashes, strict=True) if value in held_out]
    return Splits(kept, val, test)


def evenly_spaced(items: Sequence[Item], count: int | None) -> list[Item]:
    """Return at most `count` items, evenly spaced and in order. None keeps all."""
    if count is None or count >= len(items):
        return list(items)
    positions = np.linspace(0, len(items) - 1, count) if count > 1 else [len(items) // 2]
    return [items[round(position)] for position in positions]


def moments(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group frames that are in order of time by their time. A rig has several in a group."""
    return [list(group) for _, group in groupby(frames, key=lambda frame: frame.time)]


def thin_views(frames: Sequence[Frame], count: int | None, *, dynamic: bool) -> list[Frame]:
    """Return at most `count` evenly spaced frames. None keeps all.

    What moves can be placed only by views of one time, so a dynamic capture keeps all cameras of the times it keeps.
    """
    groups = moments(frames)
    if count is None or count >= len(frames) or not dynamic or len(groups) == 1:
        return evenly_spaced(frames, count)
    for kept_moments in range(max(2, count * len(groups) // len(frames)), 1, -1):
        kept = [frame for group in evenly_spaced(groups, kept_moments) for frame in group]
        if len(kept) <= count:
            return kept
    (middle,) = evenly_spaced(groups, 1)
    if len(middle) > 1:
        logger.warning(
            "%d views are too few for two moments of %d cameras, so nothing will move. Allow at least %d.",
            count,
            len(middle),
            2 * max(map(len, groups)),
        )
    return evenly_spaced(middle, count)


def _hold_out_views(frames: list[Frame], step: int) -> list[Frame]:
    """Take every `step`th frame, or of a rig all the frames of every `step`th camera."""
    if not is_rig(frames):
        return _hold_out(frames, step)
    held_out = {frame for camera in _hold_out(group_by_camera(frames), step) for frame in camera}
    return [frame for frame in frames if frame in held_out]


def _hold_out(items: list[Item], step: int) -> list[Item]:
    """Take every `step`th item, or the middle one of a short list. Never an end, so that views lie on both sides."""
    middle = (len(items) - 2) // 2
    return items[step // 2 : -1 : step] or items[1:-1][middle : middle + 1]


def _split_by_folder(sources: Sequence[CaptureSource], root: Path) -> Splits[CaptureSource]:
    named: dict[str, list[CaptureSource]] = {name: [] for name in Splits._fields}
    base = _base(root)
    for source in sources:
        splits = (_FOLDER_SPLITS.get(folder.lower()) for folder in _relative(source.path, base).parts[:-1])
        named[next(filter(None, splits), "train")].append(source)
    return Splits(**named)


def _scene_hash(source: CaptureSource, base: Path) -> float:
    """Map a scene's name evenly to [0, 1], so that neither moving the set nor the order of its files matters."""
    name = source.scene or _relative(source.path, base).as_posix()
    digest = hashlib.sha256(os.fsencode(name)).digest()
    return int.from_bytes(digest) / 2**256


def _base(root: Path) -> Path:
    return root if root.is_dir() else root.parent


def _relative(path: Path, base: Path) -> Path:
    return path.relative_to(base) if path.is_relative_to(base) else Path(*path.parts[-2:])
