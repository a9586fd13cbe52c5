"""Holding data out: by scene in a set of captures, by view in a single one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from vision.data.captures.record import CaptureSource, Frame

Item = TypeVar("Item")
_FOLDER_SPLITS = {"val": "val", "valid": "val", "validation": "val", "test": "test"}
_VALIDATION_SHARE = 0.1


class Splits(NamedTuple, Generic[Item]):
    train: list[Item]
    val: list[Item]
    test: list[Item]


def split_views(frames: Sequence[Frame]) -> Splits[Frame]:
    """Keep the splits that a capture gives. Otherwise every 8th view is for testing and every 16th for validation.

    Training and evaluation both split with this, so a test view is never trained on.
    """
    given = {name: [frame for frame in frames if frame.split == name] for name in Splits._fields}
    rest = [frame for frame in frames if frame.split in (None, "train")]
    test = given["test"] or _every(rest, 8, 4)
    val = given["val"] or _every(_without(rest, test), 14, 7)
    return Splits(_without(rest, test + val), val, test)


def split_scenes(sources: Sequence[CaptureSource], root: Path) -> Splits[CaptureSource]:
    """Keep splits that folders below `root` name. Without a validation folder, a tenth is held out by name."""
    named: dict[str, list[CaptureSource]] = {name: [] for name in Splits._fields}
    for source in sources:
        folders = _relative(source.path, root).parts[:-1]
        named[next(filter(None, (_FOLDER_SPLITS.get(folder.lower()) for folder in folders)), "train")].append(source)
    train, val, test = named.values()
    if not val and len(train) > 1:
        # By a hash of the name, so that neither moving the set nor the order of its files changes the split.
        by_hash = sorted(train, key=lambda source: hashlib.sha256(bytes(_relative(source.path, root))).digest())
        count = max(1, round(_VALIDATION_SHARE * len(train)))
        val, train = by_hash[:count], by_hash[count:]
    return Splits(train, val, test)


def spread(items: Sequence[Item], count: int | None) -> list[Item]:
    """At most `count` items, evenly spaced and in order. None keeps all."""
    if count is None or count >= len(items):
        return list(items)
    positions = np.linspace(0, len(items) - 1, count) if count > 1 else [len(items) // 2]
    return [items[round(position)] for position in positions]


def _every(items: list[Item], step: int, start: int) -> list[Item]:
    """In a short list, the middle item. The first and last are kept, so that held-out views lie between others."""
    return items[start:-1:step] or items[1:-1][(len(items) - 2) // 2 :][:1]


def _without(frames: list[Frame], others: list[Frame]) -> list[Frame]:
    excluded = set(others)
    return [frame for frame in frames if frame not in excluded]


def _relative(path: Path, root: Path) -> Path:
    base = root if root.is_dir() else root.parent
    return path.relative_to(base) if path.is_relative_to(base) else Path(*path.parts[-2:])
