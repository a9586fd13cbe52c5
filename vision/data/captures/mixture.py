"""A mixture: a JSON file that says where several data sets are, and what share of the training samples each gives."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

from vision.core.errors import InputError, name_some
from vision.core.limits import SETTINGS_BYTES
from vision.data.captures import fields
from vision.data.captures.formats import FORMATS
from vision.data.captures.record import Split
from vision.data.finders import listed_path
from vision.io.text import parse_json, read_start, read_text

_SETS_KEY = re.compile(r'"sets"\s*:')
_FRAMES_KEY = re.compile(r'"frames"\s*:')
_DEFAULT_VAL_FRACTION = 0.1


class DataSet(NamedTuple):
    """One entry of a mixture. The fields are its keys."""

    name: str
    path: Path  # A folder of captures, an index of manifests, or one capture
    weight: float | None  # Relative to the other sets' weights, whatever their sizes
    format: str | None
    split: Split | None  # Puts all its captures in this split, whatever their folders are named
    val_fraction: float  # Of the scenes that are held out, if it has no validation folder

    @property
    def is_trained_on(self) -> bool:
        """Tell whether the set can give training samples."""
        return self.split in (None, "train")


def is_mixture(path: Path) -> bool:
    """Tell a mixture from a manifest or an index of manifests, by the start of the file."""
    head = read_start(path, 65536) if path.suffix.lower() == ".json" and path.is_file() else ""
    return bool(_SETS_KEY.search(head)) and not _FRAMES_KEY.search(head)


def read_mixture(path: Path) -> list[DataSet]:
    """Return the sets of a mixture, without those of weight 0. None of them is searched yet."""
    content = parse_json(read_text(path, SETTINGS_BYTES), path)
    entries = content.get("sets") if isinstance(content, dict) else None
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} has no list of "sets". See docs/captures.md for the format.')
    data_sets = []
    for number, entry in enumerate(entries, start=1):
        with fields.reading(path, f"set {number}"):
            data_sets.append(_data_set(entry, path.parent))
    data_sets = [data_set for data_set in data_sets if data_set.weight != 0]
    if not data_sets:
        raise InputError(f"{path} gives every set the weight 0. Give at least one a larger weight.")
    trained_on = [data_set for data_set in data_sets if data_set.is_trained_on]
    unweighted = [data_set.name for data_set in trained_on if data_set.weight is None]
    if 0 < len(unweighted) < len(trained_on):
        raise InputError(f"{path} gives a weight to some sets but not to {name_some(unweighted)}. Weight all or none.")
    return data_sets


def _data_set(entry: Any, folder: Path) -> DataSet:
    if not isinstance(entry, dict):
        raise TypeError(f'it is {entry!r}, not an object such as {{"path": "spring", "weight": 1}}')
    for key in entry:
        if key not in DataSet._fields:
            raise ValueError(f'its key "{key}" is none of {", ".join(DataSet._fields)}')
    path = folder / os.path.expanduser(listed_path(fields.file_name(entry["path"], "path")))  # noqa: PTH111
    weight = fields.optional_number(entry, "weight")
    if weight is not None and weight < 0:
        raise ValueError(f"weight is {weight:g}, and must not be negative")
    val_fraction = fields.number(entry, "val_fraction", _DEFAULT_VAL_FRACTION)
    if not 0 <= val_fraction < 1:
        raise ValueError(f"val_fraction is {val_fraction:g}, and must be at least 0 and below 1")
    name = str(entry.get("name") or path.stem)
    format = _choice(entry, "format", FORMATS)
    return DataSet(name, path, weight, format, _choice(entry, "split", get_args(Split)), val_fraction)


def _choice(entry: dict[str, Any], key: str, choices: tuple[str, ...]) -> Any:
    value = entry.get(key)
    if value is not None and value not in choices:
        raise ValueError(f"{key} is {value!r}, not one of {', '.join(choices)}")
    return value
