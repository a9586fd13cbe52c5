"""Which items a Nerfies, HyperNeRF or DyCheck capture has, at what times, and which of them the authors test on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vision.core.errors import InputError, name_some
from vision.core.limits import VIEWS
from vision.data.captures import fields
from vision.data.captures.record import Split
from vision.io.folders import find_entry
from vision.io.text import read_json

DATASET_FILE = "dataset.json"
_METADATA_FILE = "metadata.json"
_INTERPOLATION_INTERVAL = 4


class Item(NamedTuple):
    """One view. Its image and its camera file are named after it."""

    name: str
    time: float
    split: Split | None


class _NameList(NamedTuple):
    path: Path
    names: list[str]


def read_items(path: Path) -> list[Item]:
    """Read dataset.json, with the times in metadata.json and any splits of DyCheck's beside it."""
    dataset = read_json(path)
    with fields.reading(path, "the top level"):
        train = _NameList(path, _names(dataset.get("train_ids") or []))
        test = _NameList(path, _names(dataset.get("val_ids") or []))
        names = list(dict.fromkeys(_names(dataset.get("ids") or []) or train.names + test.names))
    if not names:
        raise InputError(f'{path} lists no "ids". Export it again once the cameras have been solved.')
    VIEWS.check(len(names), path)
    metadata_path = find_entry(path.parent, _METADATA_FILE) or path.with_name(_METADATA_FILE)
    metadata = _read_metadata(metadata_path, names)
    times = _times(metadata_path, metadata)
    dycheck_train = _read_dycheck_split(path.parent, "train.json", metadata)
    dycheck_test = _read_dycheck_split(path.parent, "val.json", metadata)
    if dycheck_train and dycheck_test:
        train = dycheck_train
        test = dycheck_test
    if test.names:
        splits = _given_splits(names, train, test)
    elif all("time_id" in entry for entry in metadata.values()):  # Only HyperNeRF's captures have this field.
        splits = _interpolation_splits(names, times)
    else:
        splits = {}
    return [Item(name, times[name], splits.get(name)) for name in names]


def _names(values: Any) -> list[str]:
    if not isinstance(values, list):
        raise TypeError(f"{values!r} is not a list of ids")
    return [fields.file_name(str(value) if type(value) is int else value, "an id") for value in values]


def _read_metadata(path: Path, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """Return each item's numbers, of those that say when and by which camera it was taken."""
    content = read_json(path)
    metadata = {}
    with fields.reading(path, "the top level"):
        missing = [name for name in names if content.get(name) is None]
    if missing:
        raise InputError(f"{path} has no time for {name_some(missing)}, which {DATASET_FILE} lists. Correct one.")
    for name in names:
        with fields.reading(path, name):
            present = [key for key in ("time_id", "warp_id", "camera_id") if content[name].get(key) is not None]
            metadata[name] = {key: fields.number(content[name], key) for key in present}
    return metadata


def _times(path: Path, metadata: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """Nerfies has no `time_id`, but its frames of one moment share a deformation, whose number is `warp_id`."""
    key = "time_id" if any("time_id" in entry for entry in metadata.values()) else "warp_id"
    untimed = [name for name, entry in metadata.items() if key not in entry]
    if untimed:
        raise InputError(f"{path} has no {key} for {name_some(untimed)}. Give every item one.")
    times = {name: entry[key] for name, entry in metadata.items()}
    if len(set(times.values())) > 1:
        first_names: dict[tuple[float, float], str] = {}
        for name, entry in metadata.items():
            first = first_names.setdefault((entry["camera_id"], entry[key]), name) if "camera_id" in entry else name
            if first != name:
                raise InputError(
                    f"{path} gives {first} and {name} the same camera_id and {key}, but a camera takes one image at a "
                    "time. Correct one of them."
                )
    return times


def _read_dycheck_split(root: Path, name: str, metadata: Mapping[str, Mapping[str, float]]) -> _NameList | None:
    """Read a file in `splits`. It repeats each item's time and camera, which must be those of metadata.json."""
    path = find_entry(find_entry(root, "splits") or root / "splits", name)
    if path is None:
        return None
    content = read_json(path)
    with fields.reading(path, "the split"):
        names = _names(content["frame_names"])
        for column, key in (("time_ids", "warp_id"), ("camera_ids", "camera_id")):
            values = fields.finite_numbers(content[column], column, len(names))
            for item, value in zip(names, values, strict=True):
                stated = metadata.get(item, {}).get(key, value)
                if stated != value:
                    raise InputError(
                        f"{path} has {value:g} for {item} in {column}, but its {key} in {_METADATA_FILE} is "
                        f"{stated:g}. Correct one of them."
                    )
    return _NameList(path, names)


def _given_splits(names: Sequence[str], train: _NameList, test: _NameList) -> dict[str, Split]:
    """What the layout calls validation is what papers score, so it is our test split."""
    for path, listed in (train, test):
        unknown = sorted(set(listed) - set(names))
        if unknown:
            raise InputError(f'{path} has {name_some(unknown)} in a split, but "ids" in {DATASET_FILE} does not.')
    both = sorted(set(train.names) & set(test.names))
    if both:
        raise InputError(f"{test.path} has {name_some(both)} for training and for validation. Keep each in one.")
    # Items in neither list may come from a test camera, so they are no inputs.
    splits: dict[str, Split] = dict.fromkeys(names, "val" if train.names else "train")
    splits.update(dict.fromkeys(train.names, "train"))
    splits.update(dict.fromkeys(test.names, "test"))
    return splits


def _interpolation_splits(names: Sequence[str], times: Mapping[str, float]) -> dict[str, Split]:
    """HyperNeRF trains on every fourth frame of a single video, and tests on those halfway between."""
    if len(names) <= _INTERPOLATION_INTERVAL or len(set(times.values())) < len(names):
        return {}
    train = names[::_INTERPOLATION_INTERVAL]
    test = names[_INTERPOLATION_INTERVAL // 2 :: _INTERPOLATION_INTERVAL][: len(train) - 1]
    splits: dict[str, Split] = dict.fromkeys(train, "train")
    splits.update(dict.fromkeys(test, "test"))
    return splits
